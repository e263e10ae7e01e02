"""Free GPUs by partition and model, from sinfo."""

import re
from collections import Counter

from hpckit.errors import HpckitError
from hpckit.gpus import Gpus, summed

# sinfo cuts each field to its width.
QUERY = """unset "${!SINFO_@}"
within 60 sinfo -h -N -O PartitionName:100,NodeList:100,StateLong:50,Gres:600,GresUsed:600 2>&1 | tr -s ' '
((PIPESTATUS[0] == 0)) || echo @failed"""
_OPEN = re.compile(r"(idle|mixed|completing)[~#%+-]*")  # An allocated node has no core left to go with a GPU.


def parse(reply: str) -> list[Gpus]:
    if "@failed" in reply:
        raise HpckitError(f"sinfo failed: {reply.replace('@failed', '').strip()}")
    rows = []
    for columns in map(str.split, reply.splitlines()):
        if len(columns) == 5:
            partition, _, state, owned, used = columns
            taken = _counts(used) + _shared(used, _counts(owned))
            for model, total in _counts(owned).items():
                free = max(0, total - taken[model]) if _OPEN.fullmatch(state) else 0
                rows.append(Gpus(partition, model, free, total))
    return summed(rows)


def _shared(used: str, owned: Counter[str]) -> Counter[str]:
    """The cards of which a part is in use, from `shard:a100:3(2/4,1/4,0/4)` or, in 22.05, `shard:a100:3(IDX:0-1)`."""
    counts: Counter[str] = Counter()
    for model, cards in re.findall(r"\b(?:shard|mps):(?:([^:,]*):)?[1-9]\d*(?:\(([^)]*)\))?", used, re.ASCII):
        if cards.startswith("IDX:"):
            spans = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", cards, re.ASCII)
            busy = sum(int(last or first) - int(first) + 1 for first, last in spans)
        else:
            busy = len(re.findall(r"\b[1-9]\d*/", cards, re.ASCII))
        counts[model if model in owned else next(iter(owned), "")] += max(1, busy)
    return counts


def _counts(gres: str) -> Counter[str]:
    """From text such as `gpu:a100:2(IDX:0,3),gpu:(null):1,mps:100`."""
    counts: Counter[str] = Counter()
    for entry in re.sub(r"\([^)]*\)", "", gres).split(","):
        if match := re.fullmatch(r"gpu(?::([^:]*))??(?::no_consume)?:(\d{1,9})", entry, re.ASCII):
            counts[match[1] or ""] += int(match[2])
    return +counts
