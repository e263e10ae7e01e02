"""A call's name and params, by which `status` and `results` tell it from others."""

import inspect
import numbers
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import Any

from hpckit.runs.calls.pickling import Call

_LONGEST_VALUE, _MOST_PARAMS = 200, 20


def name(function: Callable[..., Any]) -> str:
    while isinstance(function, partial):
        function = function.func
    return re.sub(r"\W", "", getattr(function, "__name__", type(function).__name__))[:100] or "call"


def params(function: Callable[..., Any], call: Call, declared: Collection[str]) -> dict[str, str]:
    """Numbers, booleans and paths. Text may be a secret, so it counts only for a param that the job has `declared`."""
    args, named = call[0], dict(call[1])
    while isinstance(function, partial):
        args, named = (*function.args, *args), function.keywords | named
        function = function.func
    with suppress(TypeError, ValueError):  # It has no signature, or takes other arguments.
        named = inspect.signature(function).bind_partial(*args).arguments | named
    shown = {
        key: str(value)
        for key, value in named.items()
        if key.isidentifier() and key.isascii() and len(key) <= _LONGEST_VALUE
        if isinstance(value, numbers.Real | PurePath) or (key in declared and isinstance(value, str))
        if not (isinstance(value, int) and value.bit_length() > 256)
    }
    return {key: text(value) for key, value in list(shown.items())[:_MOST_PARAMS]}


def text(value: str) -> str:
    plain = "".join(letter if letter.isprintable() else "?" for letter in value[: _LONGEST_VALUE + 1])
    return plain if len(plain) <= _LONGEST_VALUE else plain[: _LONGEST_VALUE - 3] + "..."
