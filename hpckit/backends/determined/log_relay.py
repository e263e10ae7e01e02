"""relay.py LOG STATE COMMAND...: runs the supervisor in the container, and copies its two files into the task's log.

The task's log is all that the master serves of a command, but it alters text: it cuts off words such as INFO:,
ends a line at a carriage return, and fails on what isn't UTF-8. So each piece of LOG goes to stdout as `OFFSET| TEXT`,
escaped, and `tasklog` puts the bytes back together. The verdicts in STATE go to stderr, where they are found at once.

This runs on the Python that Determined demands of every image, which may be as old as 3.6.
"""

import re
import signal
import subprocess
import sys
import time

VERDICT = "hpckit verdict: "
_CHUNK = 1 << 20
_PIECE = re.compile(b"[^\n]{0,1499}\n|[^\n]{1,1500}")  # Escaped, it stays below the 8 KiB at which lines are cut.
_ESCAPE = re.compile(rb"\\(?:x([0-9a-f]{2})|(\\)|c\n)")


def encode(data: bytes, offset: int) -> bytes:
    lines = []
    for piece in _PIECE.findall(data):
        text = piece.replace(b"\\", b"\\\\").decode(errors="backslashreplace")
        text = text.replace("\r", "\\x0d").replace("\0", "\\x00")
        lines.append(f"{offset}| {text}" + ("" if piece.endswith(b"\n") else "\\c\n"))
        offset += len(piece)
    return "".join(lines).encode()


def decode(line: str) -> "tuple[int, bytes] | None":
    """A piece and its offset. None for a line of Determined's own."""
    match = re.match(r"([0-9]{1,18})\| ([^\n]*)", line)
    if not match:
        return None
    escaped = match.group(2).encode(errors="replace") + b"\n"
    data = _ESCAPE.sub(lambda found: bytes.fromhex((found.group(1) or b"").decode()) + (found.group(2) or b""), escaped)
    return int(match.group(1)), data


def _read(path: str, offset: int) -> bytes:
    """Opened anew each time, so that NFS shows what was added."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            file.seek(offset)
            return file.read(_CHUNK)
    except OSError:
        return b""


def main(log: str, state: str, *command: str) -> int:
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda caught, _: child.send_signal(caught))
    sent = told = 0
    caught_up = False
    while True:
        status = child.poll()
        verdicts = _read(state, told).split(b"\n")[:-1]
        data = _read(log, sent)
        sys.stdout.buffer.write(encode(data, sent))
        sys.stdout.flush()
        sent += len(data)
        # After a resume the log of earlier attempts goes first, so that a reader finds where the new one begins.
        caught_up = caught_up or len(data) < _CHUNK
        if caught_up:
            told += sum(len(line) + 1 for line in verdicts)
            sys.stderr.buffer.write(b"".join(VERDICT.encode() + line + b"\n" for line in verdicts))
            sys.stderr.flush()
        if not data and status is not None:
            return status if status >= 0 else 128 - status
        if len(data) < _CHUNK and status is None:
            time.sleep(0.25)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
