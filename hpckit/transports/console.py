"""This process's own terminal and standard streams, while a remote command has them."""

import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from hpckit import threads
from hpckit.transports.base import Process


def kind() -> str:
    return os.environ.get("TERM", "xterm")


def is_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def write(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def pass_through(process: Process) -> int:
    """Join a script to our standard input and output, byte for byte, and give its exit status."""

    def send(data: bytes) -> None:
        process.stdin.write(data)
        process.stdin.flush()

    with closing(process), forwarding_input(send, process.stdin.close):
        while data := process.stdout.read1(1 << 16):
            write(1, data)
        return process.wait()[0]


@contextmanager
def forwarding_input(send: Callable[[bytes], object], end: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def forward() -> None:
        with suppress(OSError, EOFError):
            while not done.is_set():
                # A read that outlived the command would take input that is meant for the next one.
                if os.name != "posix" or (select.select([0], [], [], 0.2)[0] and not done.is_set()):
                    if not (data := os.read(0, 1 << 15)):
                        break
                    send(data)
        with suppress(OSError, EOFError):
            end()

    threads.start(forward)
    try:
        yield
    finally:
        done.set()


@contextmanager
def handling(number: int, handler: Callable[[], object]) -> Iterator[None]:
    """Handle a signal for a while. Only the main thread can, so in any other this does nothing."""
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            cleanup.callback(signal.signal, number, signal.signal(number, lambda *_: handler()))
        yield


@contextmanager
def raw(on_resize: Callable[[], None]) -> Iterator[None]:
    """Pass every key on, Ctrl-C included."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        kernel, before = ctypes.windll.kernel32, []
        # Input: ENABLE_VIRTUAL_TERMINAL_INPUT alone. Output: processed, wrapped, with escape sequences.
        for descriptor, mode in ((0, 0x200), (1, 0x7)):
            handle, old = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor)), ctypes.c_ulong()
            kernel.GetConsoleMode(handle, ctypes.byref(old))
            kernel.SetConsoleMode(handle, mode)
            before.append((handle, old.value))
        try:
            yield
        finally:
            for handle, mode in before:
                kernel.SetConsoleMode(handle, mode)
    else:
        import termios
        import tty

        modes = termios.tcgetattr(0)
        # In a thread, since the signal may have interrupted a holder of the connection's lock.
        with handling(signal.SIGWINCH, lambda: threads.start(on_resize)):
            tty.setraw(0, termios.TCSADRAIN)
            threads.start(on_resize)  # The size may have changed since the session was opened.
            try:
                yield
            finally:
                with suppress(termios.error):  # The terminal may be gone.
                    termios.tcsetattr(0, termios.TCSADRAIN, modes)
