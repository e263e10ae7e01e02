"""How the library speaks to whoever is watching. As with logging, the application picks the listener."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]


class Listener:
    """What a script gets: warnings on stderr, and no questions."""

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        print(f"hpckit: warning: {text}", file=sys.stderr)

    def confirm(self, question: str) -> bool:
        return False

    @contextmanager
    def progress(self, label: str, total_bytes: int) -> Iterator[Advance]:
        yield lambda count: None

    @contextmanager
    def pause(self) -> Iterator[None]:
        yield


_listener = Listener()


def listen(listener: Listener) -> None:
    global _listener
    _listener = listener


def note(text: str) -> None:
    _listener.note(text)


def warn(text: str) -> None:
    _listener.warn(text)


def confirm(question: str) -> bool:
    """Ask a yes-or-no question. With nobody to ask, the answer is no."""
    return _listener.confirm(question)


def pause() -> AbstractContextManager[None]:
    """Keep the screen still while a question is asked."""
    return _listener.pause()


def progress(label: str, total_bytes: int) -> AbstractContextManager[Advance]:
    """Show a transfer. Call the yielded function with each count of bytes moved."""
    return _listener.progress(label, total_bytes)
