#!/usr/bin/python3 -IS
"""Every command of the stand-in is a link to this file, which hands the call to the daemon."""

import json
import os
import socket
import sys
import termios
import threading
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SOCKET = Path(__file__).resolve().parent.parent / "spool" / "socket"


def main() -> int:
    umask = os.umask(0)
    argv = [Path(sys.argv[0]).name, *sys.argv[1:]]
    call = {"argv": argv, "cwd": str(Path.cwd()), "env": dict(os.environ), "umask": umask}
    terminal: tuple[int, ...] = ()
    tries = int(os.environ.get("LSB_NTRIES", sys.maxsize))
    while True:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(SOCKET))
            socket.send_fds(connection, [b" "], terminal[1:])
            connection.sendall(json.dumps(call).encode() + b"\n")
            replies = map(json.loads, connection.makefile())
            reply = next(replies)
            if reply.get("needs") == "stdin":
                call["stdin"] = sys.stdin.buffer.read().decode(errors="surrogateescape")
            elif reply.get("needs") == "terminal":
                terminal = os.openpty()
            elif "down" in reply:
                if (tries := tries - 1) <= 0:
                    print("Connection refused by server", file=sys.stderr)
                    return 255
                print(reply["down"], file=sys.stderr)
                time.sleep(1)
            else:
                show(reply)
                with relay(terminal):
                    while reply.get("status") is None:
                        show(reply := next(replies))
                return int(reply["status"])


def show(reply: dict[str, list[str]]) -> None:
    for name, stream in (("stdout", sys.stdout), ("stderr", sys.stderr)):
        stream.buffer.write("".join(f"{line}\n" for line in reply.get(name, ())).encode(errors="surrogateescape"))
        stream.flush()


@contextmanager
def relay(terminal: tuple[int, ...]) -> Iterator[None]:
    """Join this process's stdin and stdout to an interactive job's terminal."""
    if not terminal:
        yield
        return
    master, slave = terminal
    os.close(slave)
    modes = termios.tcgetattr(0) if os.isatty(0) else None
    if modes:
        tty.setraw(0, termios.TCSANOW)
    threading.Thread(target=copy, args=(0, master), daemon=True).start()
    output = threading.Thread(target=copy, args=(master, 1), daemon=True)
    output.start()
    try:
        yield
        output.join(10)
    finally:
        if modes:
            termios.tcsetattr(0, termios.TCSADRAIN, modes)


def copy(source: int, sink: int) -> None:
    with suppress(OSError):
        while data := os.read(source, 4096):
            os.write(sink, data)


if __name__ == "__main__":
    sys.exit(main())
