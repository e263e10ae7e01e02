"""How the library speaks to whoever is watching. The application picks the listener, in a `Context`."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]


def harmless(text: str) -> str:
    """Names and messages can come from jobs, clusters and other users, and must not drive the terminal."""
    plain = re.sub(r"\x1b\[[0-9;]*m|\r(?=\n)", "", text)
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", "?", plain)


class Listener:
    """What a script gets: warnings on stderr, and no questions."""

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        print(f"hpckit: warning: {harmless(text)}", file=sys.stderr)

    def confirm(self, question: str) -> bool:
        return False

    def progress(self, label: str, total_bytes: int) -> AbstractContextManager[Advance]:
        return nullcontext(lambda count: None)

    def pause(self) -> AbstractContextManager[None]:
        return nullcontext()


class Muted(Listener):
    """For work that is done a second time, and has had its say."""

    def warn(self, text: str) -> None:
        pass


class Context(ExitStack):
    """Owns a listener, and the backends that are opened while it is the current one.

    `with` makes it current, also for what `threads` starts meanwhile, and closes its backends at the end.
    """

    def __init__(self, listener: Listener) -> None:
        super().__init__()
        self.listener = listener
        self.backends: dict[str, object] = {}  # By frozen profile. `backends.connect` fills it.

    def __enter__(self) -> "Context":
        self.callback(current.reset, current.set(self))
        return self


SCRIPT_CONTEXT = Context(Listener())
current = ContextVar("context", default=SCRIPT_CONTEXT)
_given: ContextVar[set[str] | None] = ContextVar("given", default=None)


def note(text: str) -> None:
    current.get().listener.note(text)


def warn(text: str) -> None:
    if (given := _given.get()) is not None:
        if text in given:
            return
        given.add(text)
    current.get().listener.warn(text)


@contextmanager
def once(given: set[str]) -> Iterator[None]:
    """For work that repeats: no warning among the `given` ones is given again, and new ones join them."""
    token = _given.set(given)
    try:
        yield
    finally:
        _given.reset(token)


def confirm(question: str) -> bool:
    """Ask a yes-or-no question. With nobody to ask, the answer is no."""
    return current.get().listener.confirm(question)


def pause() -> AbstractContextManager[None]:
    """Keep the screen still while a question is asked."""
    return current.get().listener.pause()


def progress(label: str, total_bytes: int) -> AbstractContextManager[Advance]:
    """Show a transfer. Call the yielded function with each count of bytes moved."""
    return current.get().listener.progress(label, total_bytes)
