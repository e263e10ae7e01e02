"""Reads pieces of many logs of one run in one request, with log_reads.sh."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hpckit.backends.base import LogRead

_FOLLOWED_BYTES = 1 << 18  # The shell reads no more than this by itself.

Ask = Callable[[str], bytes]


class LogPiece(NamedTuple):
    start: int
    data: bytes
    is_missing: bool = False


def read(run: str, reads: Sequence[LogRead], ask: Ask, ask_inline: Ask) -> list[LogPiece]:
    """The cheaper ways may each leave some unanswered, and the last way takes those."""
    mark = os.urandom(8).hex()
    found = _followed(
        run, {n: each for n, each in enumerate(reads) if each.follows and each.start >= 0}, mark, ask_inline
    )
    groups: dict[tuple[int, int], dict[int, LogRead]] = defaultdict(dict)
    for number, each in enumerate(reads):
        if number not in found and each.start in (0, -each.size):
            groups[each.start, each.size][number] = each
    for group in groups.values():
        found |= _ends(run, group, mark, ask) if len(group) > 1 else {}
    if rest := [number for number in range(len(reads)) if number not in found]:
        calls = (f"printf {mark}; read_log {_name(reads[n])} {reads[n].start} {reads[n].size}" for n in rest)
        replies = ask("\n".join([f"enter_steps {run}", *calls])).split(mark.encode())[1:]
        for number, reply in zip(rest, replies, strict=True):
            head, _, data = reply.partition(b"\n")
            start, _, missing = head.partition(b" ")
            found[number] = LogPiece(int(start), data, bool(missing))
    return [found[number] for number in range(len(reads))]


def _name(each: LogRead) -> str:
    return f"{each.job.step}/{each.job.key[1]}.log"


def _followed(run: str, reads: dict[int, LogRead], mark: str, ask_inline: Ask) -> dict[int, LogPiece]:
    calls = [
        f"printf {mark}; follow_log {mark} {run} {_name(each)} {each.start} {min(each.size, _FOLLOWED_BYTES)}"
        f" {int(each.job.state.active)}"
        for each in reads.values()
    ]
    parts = ask_inline("\n".join(calls)).split(mark.encode())[1:] if calls else []
    return {
        number: LogPiece(each.start, data)
        for (number, each), data, end in zip(reads.items(), parts[::2], parts[1::2], strict=True)
        # A piece that is shorter than was asked for has to be the last.
        if end == b"%d" % (each.start + len(data)) and (len(data) < _FOLLOWED_BYTES or len(data) == each.size)
    }


def _ends(run: str, reads: dict[int, LogRead], mark: str, ask: Ask) -> dict[int, LogPiece]:
    """They all ask for as many bytes, from the start or at the end."""
    start, size = next((each.start, each.size) for each in reads.values())
    names = {number: _name(each).encode() for number, each in reads.items()}
    call = f"read_ends {mark} {'tail' if start else 'head'} {size} {b' '.join(names.values()).decode()}"
    first, pieces, last = ask(f"enter_steps {run}\n{call}").split(mark.encode())
    before, after = ({name: int(n) for n, name in re.findall(rb"(\d+) (\S+)\n", text)} for text in (first, last))
    found, position = {}, 0
    for number, name in names.items():
        heading = b"\n==> %s <==\n" % name
        if name not in before and name not in after:
            found[number] = LogPiece(0, b"", is_missing=True)
        elif name in before and (at := pieces.find(heading, position)) >= 0:
            length = min(before[name], size)
            position = at + len(heading) + length
            if before[name] == after.get(name) or (not start and length == size):
                found[number] = LogPiece(before[name] - length if start else 0, pieces[position - length : position])
    return found
