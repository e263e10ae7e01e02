"""Random search. A draw follows from the seed, the param's name and the draw's number, and from nothing else.

Stored runs count on that: `resume` draws their points again. So the bits come from SHA-256 and not from `random`, and
the arithmetic is `decimal`'s, whose results are specified to the last digit, and not the C library's.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from hpckit.config.schema import did_you_mean
from hpckit.config.schema.fields import text_of
from hpckit.config.schema.yaml_reader import Mapping, Sequence
from hpckit.errors import InputError

KINDS = ("uniform", "loguniform", "randint")
# Other tools' words, which would otherwise pass for nested params.
_FOREIGN = {"choice", "choices", "distribution", "int_uniform", "log_uniform_values", "normal", "range", "values"}
_WHOLE = r"[-+]?\d{1,18}"
_REAL = r"[-+]?(\d{1,18}\.?\d{0,18}|\.\d{1,18})([eE][-+]?\d{1,2})?"
_DIGITS = 6
_BITS = 128


class Distribution(NamedTuple):
    kind: str
    low: str
    high: str


Axis = Distribution | tuple[str, ...]


def is_meant(node: Mapping) -> bool:
    """Whether a mapping under `sweep` is a distribution or a try at one, and not a group of params."""
    keys = {key.text.lower() for key, _ in node.pairs}
    spelt = {re.sub(r"[-_ ]", "", key) for key in keys}
    return bool(keys & _FOREIGN or keys >= {"min", "max"} or any(map(_resembles_a_kind, spelt)))


def _resembles_a_kind(key: str) -> bool:
    import difflib

    return bool(difflib.get_close_matches(key, KINDS, n=1, cutoff=0.85))


def distribution(node: Mapping) -> Distribution:
    kind = node.pairs[0][0].text if len(node.pairs) == 1 else ""
    if kind not in KINDS:
        fix = f"write a list, or {{KIND: [LOW, HIGH]}} with {', '.join(KINDS)}; give params with dotted keys"
        raise InputError("is no distribution that hpckit knows", did_you_mean(kind, KINDS) or fix)
    bounds = node.pairs[0][1]
    texts = [text_of(item).strip() for item in bounds.items] if isinstance(bounds, Sequence) else []
    pattern, what, example = (_WHOLE, "whole numbers", "1, 8") if kind == "randint" else (_REAL, "numbers", "1e-5, 0.1")
    if len(texts) != 2 or not all(re.fullmatch(pattern, text, re.ASCII) for text in texts):
        raise InputError(f"{kind} takes two {what}", f"write {{{kind}: [{example}]}}")
    from decimal import Decimal

    low, high = map(Decimal, texts)
    if low >= high:
        raise InputError(f"{texts[0]} is not below {texts[1]}", "give the lower bound first")
    if kind == "loguniform" and low <= 0:
        raise InputError("loguniform takes bounds above 0", "give the values and not their exponents: [1e-5, 1e-2]")
    return Distribution(kind, *texts)


@lru_cache(maxsize=8)  # The planner merges a step several times.
def draw(axes: tuple[tuple[str, Axis], ...], samples: int, seed: int) -> tuple[dict[str, str], ...]:
    """The first `samples` draws that differ from each other."""
    from hashlib import sha256

    room = math.prod(_size(axis) for _, axis in axes)
    if samples > room:
        raise InputError(f"the sweep has only {room:,} different points", "lower it, or delete it to run them all")
    pickers = [(name, _picker(axis)) for name, axis in axes]
    points: dict[tuple[str, ...], None] = {}
    for number in range(30 * samples + 1000):
        digests = ((sha256(f"{seed} {name} {number}".encode()).digest(), pick) for name, pick in pickers)
        points[tuple(pick(int.from_bytes(digest[: _BITS // 8], "big")) for digest, pick in digests)] = None
        if len(points) == samples:
            return tuple({name: value for (name, _), value in zip(axes, point, strict=True)} for point in points)
    raise InputError(f"the sweep gave only {len(points):,} different points", "lower it")


def _size(axis: Axis) -> float:
    if not isinstance(axis, Distribution):
        return len(set(axis))
    return int(axis.high) - int(axis.low) + 1 if axis.kind == "randint" else math.inf


def _picker(axis: Axis) -> Callable[[int], str]:
    """From random bits to one of its values."""
    if not isinstance(axis, Distribution):
        return lambda bits: axis[bits * len(axis) >> _BITS]
    if axis.kind == "randint":
        return lambda bits: str(int(axis.low) + (bits * int(_size(axis)) >> _BITS))
    return _Reals(axis).pick


class _Reals:
    def __init__(self, axis: Distribution) -> None:
        import decimal

        def context(digits: int) -> decimal.Context:  # Whatever is left out would come from the caller's defaults.
            return decimal.Context(digits, decimal.ROUND_HALF_EVEN, -999, 999, 0, 0, [], [])

        self._exact, self._is_log = context(60), axis.kind == "loguniform"
        self._low, self._high = low, high = decimal.Decimal(axis.low), decimal.Decimal(axis.high)
        # Between 0.999 and 0.9999, the first digits tell nothing.
        shared = max(low.copy_abs(), high.copy_abs()).adjusted() - self._exact.subtract(high, low).adjusted()
        self._short = context(_DIGITS + max(shared - 1, 0))
        self._start, end = (self._exact.ln(low), self._exact.ln(high)) if self._is_log else (low, high)
        self._step = self._exact.divide(self._exact.subtract(end, self._start), 1 << _BITS)

    def pick(self, bits: int) -> str:
        place = self._exact.fma(self._step, bits, self._start)
        value = self._short.exp(place) if self._is_log else self._short.plus(place)
        text = format(self._exact.normalize(min(max(value, self._low), self._high)), "f")
        return text if "." in text else f"{text}.0"
