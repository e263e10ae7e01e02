"""Finds what schedulers, launchers and sites print around any job that fails. It says nothing of the cause."""

import re
from collections.abc import Sequence

from hpckit.diagnosis import rules, tracebacks

_LONGEST_BLOCK = 1000  # Lines. LSF's report quotes the job's script.


def find(scheduler: str, lines: Sequence[str]) -> set[int]:
    """The numbers of those lines."""
    texts = [tracebacks.split_rank(line)[1] for line in lines]
    found: set[int] = set()
    for start, until, keep in rules.boilerplate(scheduler):
        inside = -1
        for number in (number for number, text in enumerate(texts) if re.search(start, text)):
            found.add(number)
            if until and number > inside:
                below = range(number + 1, min(number + _LONGEST_BLOCK, len(texts)))
                end = next((each for each in below if re.search(until, texts[each])), None)
                inside = below.stop if end is None else end
                # Without its end, a block can't be told from the job's own lines.
                block = () if end is None else range(number, end + 1)
                found.update(each for each in block if not (keep and re.search(keep, texts[each])))
    for traceback in tracebacks.read(lines):
        if traceback.end in found:
            found.update(traceback.numbers)
    return found
