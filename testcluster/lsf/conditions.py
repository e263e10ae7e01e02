"""The dependency expressions of `bsub -w`."""

import operator
import re
from collections.abc import Callable

from .jobs import Condition, Job
from .options import refuse

TOKEN = re.compile(r"\s*(&&|\|\||!|\w+\([^()]*\)|[()]|[\w\[\]*\"-]+)\s*")
COMPARE = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
STATES = {"done": ("DONE",), "exit": ("EXIT",), "ended": ("DONE", "EXIT"), "started": ("RUN", "DONE", "EXIT")}
BAD = "Bad dependency condition"


class Parser:
    def __init__(self, text: str, size: int, find: Callable[[str], list[Job]]) -> None:
        if TOKEN.sub("", text):
            raise refuse(BAD)
        self._tokens: list[str] = TOKEN.findall(text)
        self._size = size
        self._find = find

    def parse(self) -> Condition:
        condition = self._either()
        if self._tokens:
            raise refuse(BAD)
        return condition

    def _take(self, token: str) -> bool:
        return self._tokens[:1] == [token] and bool(self._tokens.pop(0))

    def _either(self) -> Condition:
        parts = [self._both()]
        while self._take("||"):
            parts.append(self._both())
        return lambda position: max((part(position) for part in parts), key=_rank)

    def _both(self) -> Condition:
        parts = [self._single()]
        while self._take("&&"):
            parts.append(self._single())
        return lambda position: min((part(position) for part in parts), key=_rank)

    def _single(self) -> Condition:
        if self._take("!"):
            negated = self._single()
            return lambda position: not negated(position)
        if self._take("("):
            inner = self._either()
            if not self._take(")"):
                raise refuse(BAD)
            return inner
        token = self._tokens.pop(0) if self._tokens else ""
        pattern = r'(num)?(done|exit|ended|started)\(\s*"?([^,"]+)"?\s*(?:,\s*([<>=!]*)\s*(\d+|\*))?\s*\)'
        match = re.fullmatch(pattern, token if "(" in token else f"done({token})")
        if not match or (match[4] or "==") not in COMPARE or (match[1] and not match[5]):
            raise refuse(BAD)
        return self._test(bool(match[1]), STATES[match[2]], match[3], match[4] or "==", match[5])

    def _test(self, count: bool, states: tuple[str, ...], target: str, op: str, number: str | None) -> Condition:
        parents = self._find(target.removesuffix("[*]"))
        paired = target.endswith("[*]")
        if not parents:
            raise refuse(f"{target}: No matching job found")
        if paired and len(parents) != self._size:
            raise refuse("Dependent arrays must have the same size")
        value = len(parents) if number in (None, "*") else int(number or 0)

        def holds(job: Job) -> bool | None:
            met = job.stat in states and (count or number is None or COMPARE[op](job.exit_code or 0, value))
            return True if met else None if job.finished else False

        def condition(position: int) -> bool | None:
            results = [holds(job) for job in (parents[position : position + 1] if paired else parents)]
            if count:
                return COMPARE[op](results.count(True), value) or (False if False in results else None)
            return min(results, key=_rank)

        return condition


def _rank(result: bool | None) -> int:
    return -1 if result is None else result
