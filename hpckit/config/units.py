"""Times, sizes and index ranges, as people write them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from hpckit.errors import InputError

MAX_POINTS = 100_000

_NUMBER = r"\d{1,12}(?:\.\d{1,9})?|\.\d{1,9}"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_TIME_PART = rf"({_NUMBER}) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
_SIZE_UNITS = "KMGTP"


@dataclass(frozen=True, order=True)
class Duration:
    seconds: int

    @classmethod
    def parse(cls, text: str) -> Duration:
        seconds = _seconds(" ".join(text.lower().split()))
        if seconds <= 0:
            raise InputError(f'"{text}" is no time at all', "write a time such as 30m")
        return cls(seconds)

    @property
    def minutes(self) -> int:
        return math.ceil(self.seconds / 60)

    def __str__(self) -> str:
        text, rest = "", self.seconds
        for unit, size in _SECONDS.items():
            count, rest = divmod(rest, size)
            text += f"{count}{unit}" if count else ""
        return text or "0s"


def _seconds(text: str) -> int:
    if match := re.fullmatch(r"(\d{1,6}):([0-5]?\d):([0-5]?\d)", text, re.ASCII):
        return _clock("0", *match.groups())
    if match := re.fullmatch(r"(\d{1,4})-(\d\d?)(?::([0-5]?\d))?(?::([0-5]?\d))?", text, re.ASCII):
        return _clock(*match.groups("0"))
    if re.fullmatch(f"(?:{_TIME_PART}){{1,4}}", text, re.ASCII):
        parts = re.findall(_TIME_PART, text, re.ASCII)
        return math.ceil(round(sum(float(count) * _SECONDS[unit[0]] for count, unit in parts), 3))
    if match := re.fullmatch(r"(\d{1,6}):(\d\d?)", text, re.ASCII):
        large, small = match.groups()
        in_slurm, in_lsf = Duration(_clock("0", "0", large, small)), Duration(_clock("0", large, small, "0"))
        raise InputError(f'"{text}" is {in_slurm} to Slurm and {in_lsf} to LSF', f"write {in_slurm} or {in_lsf}")
    if re.fullmatch(_NUMBER, text, re.ASCII):
        raise InputError(f'"{text}" has no unit', f"write {text}m or {text}h")
    raise InputError(f'"{text}" is not a time', "write it like 90m, 12h, 1d12h or 12:00:00")


def _clock(*fields: str) -> int:
    return sum(int(field) * size for field, size in zip(fields, _SECONDS.values(), strict=True))


@dataclass(frozen=True, order=True)
class Memory:
    """A size. G, GB and GiB all mean 1024 MiB, as they do to the schedulers."""

    mib: int

    @classmethod
    def parse(cls, text: str) -> Memory:
        match = re.fullmatch(rf"({_NUMBER}) ?(?:([KMGTP])I?B?)?", " ".join(text.upper().split()), re.ASCII)
        if not match:
            raise InputError(f'"{text}" is not a size', "write it like 512M, 1.5G or 32G")
        if not match[2]:
            raise InputError(f'"{text}" has no unit', f"write {match[1]}M or {match[1]}G")
        mib = math.ceil(float(match[1]) * 1024 ** (_SIZE_UNITS.index(match[2]) - 1))
        if mib <= 0:
            raise InputError(f'"{text}" is no memory at all', "write a size such as 4G")
        return cls(mib)

    @property
    def bytes(self) -> int:
        return self.mib << 20

    def __str__(self) -> str:
        return f"{self.mib}M" if self.mib % 1024 else f"{self.mib // 1024}G"


def parse_indices(text: str) -> tuple[int, ...]:
    """`0-4,7,10-20:5` as sorted whole numbers. `0..4` is the same as `0-4`."""
    indices: set[int] = set()
    for piece in "".join(text.split()).split(","):
        match = re.fullmatch(r"(\d{1,9})(?:(?:-|\.\.)(\d{1,9})(?::([1-9]\d{0,8}))?)?", piece, re.ASCII)
        span = range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)) if match else None
        if not span:
            raise InputError(f'"{piece}" is not an index or a range', "write it like 0-9, 1,4-6 or 0-20:5")
        if len(indices) + len(span) > MAX_POINTS:
            raise InputError(f"that is more than {MAX_POINTS:,} indices", "split the work over several runs")
        indices.update(span)
    return tuple(sorted(indices))


def format_indices(indices: Iterable[int]) -> str:
    spans: list[list[int]] = []
    for index in indices:
        if spans and spans[-1][1] == index - 1:
            spans[-1][1] = index
        else:
            spans.append([index, index])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)
