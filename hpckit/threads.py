"""Threads that see their starter's context variables. They are daemons, so Ctrl-C needn't wait for a silent server."""

import threading
from collections.abc import Callable, Iterable
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def start(function: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=copy_context().run, args=(function, *arguments), daemon=True)
    thread.start()
    return thread


def fan_out(function: Callable[[T], R], items: Iterable[T], *, limit: int | None = None) -> list[R]:
    """Call `function` on all items at once, or on `limit` at a time. The calling thread does its share.

    Results come in the items' order. The earliest item's error is raised once the calls under way have ended.
    With a `limit`, no further call starts after an error.
    """
    numbered = list(enumerate(items))
    waiting = iter(numbered)
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}

    def work(caught: type[BaseException]) -> None:
        for index, item in waiting:
            try:
                results[index] = function(item)
            except caught as error:
                errors[index] = error
            if errors and limit:
                return

    try:
        others = [start(work, BaseException) for _ in numbered[1:limit]]
        copy_context().run(work, Exception)
        for thread in others:
            thread.join()
    finally:
        numbered.clear()  # After Ctrl-C the other threads take no further item.
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in sorted(results)]
