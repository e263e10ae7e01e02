"""Ends a call that has raised, and leaves the exception for whoever asks for its result."""

from __future__ import annotations

import copy
import io
import os
import sys
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from . import running

_MOST_BYTES = 48_000  # Of the traceback, once it is escaped.


class _Rebuilt:
    """Pickles as the exception, but leaves out its `__init__`, which may take other arguments than its `args`."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild, (type(self._error), self._error.args, vars(self._error))


def rebuild(kind: type[BaseException], args: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(attributes)
    return error


def report(error: BaseException, path: str, facts: dict[str, str], *, has_peers: bool) -> NoReturn:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    summary = traceback.format_exception_only(type(error), error)[0].strip()[:1000]
    if isinstance(error, SystemExit):
        summary = f"SystemExit: the function called sys.exit({error.code!r}), and so returned nothing"[:1000]
    elif not frames and running.IMPORTING not in os.environ and not isinstance(error, OSError):
        summary = (
            f"{summary}\nhpckit: the function couldn't be called with these arguments, or its result can't be pickled"
        )
        text = summary + "\n"
    print(text, end="", file=sys.stderr)
    while len(ascii(text)) > _MOST_BYTES:
        text = f"{text[: len(text) // 4]}\n[the log has the rest]\n{text[-len(text) // 2 :]}"
    # Of several ranks the first to fail knows the cause. On a full disk, the log tells.
    with suppress(OSError):
        if not os.path.exists(path):
            running.publish(path, _portable(error), dict(facts, summary=summary, traceback=text))
    if has_peers:  # MPI's own exit would wait for the other ranks, which may be waiting for this one.
        sys.stdout.flush()
        os._exit(1)
    sys.exit(1)


def _portable(error: BaseException) -> object:
    """None if only its text can travel. SystemExit would end the program that asked, perhaps with status 0."""
    if not isinstance(error, Exception):
        return None
    candidates: list[object] = [_Rebuilt(error)]
    with suppress(Exception):
        if str(copy.copy(error)) == str(error):
            candidates.insert(0, error)
    for candidate in candidates:
        with suppress(Exception):
            running.dump(candidate, io.BytesIO())
            return candidate
    return None
