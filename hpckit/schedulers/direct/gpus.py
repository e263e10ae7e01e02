"""The cards of one machine, as gpus.sh lists them."""

import re

from hpckit.errors import HpckitError
from hpckit.gpus import Gpus

QUERY = 'echo "${HOSTNAME%%.*}"; list_cards || (($? == 1)) || echo @failed'
_CARD = re.compile(r"^(\d+)\|[^|]*\|([^|]*)\|([^|]*)\|([^|]*)\|(.*)", re.ASCII | re.MULTILINE)


def parse(reply: str) -> list[Gpus]:
    host, _, listing = reply.partition("\n")
    if listing.endswith("@failed\n"):
        raise HpckitError(listing.removesuffix("@failed\n").strip())
    rows = []
    for index, state, used, total, model in _CARD.findall(listing):
        memory = f"{used} of {total} MiB" if used.isdecimal() and total.isdecimal() else ""
        note = re.sub(r"^claimed (\w+).*", r"run \1", state).removeprefix("off: ")
        notes = ", ".join(filter(None, ("" if state == "idle" else note, memory)))
        rows.append(Gpus(host, model, int(state == "idle"), 1, int(index), notes))
    return rows
