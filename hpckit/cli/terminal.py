"""Draws for a person at a terminal, and prints plain text for a pipe."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from hpckit import feedback
from hpckit.feedback import harmless as harmless

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rich.progress import Progress


def say(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def clear() -> None:
    """Make way for the next frame of a live view."""
    print("\x1b[H\x1b[2J" if sys.stdout.isatty() else "\n", end="")


def print_json(value: object) -> None:
    import json

    # Strict parsers refuse half a surrogate pair, so it is spelled out as text.
    text = re.sub(r"[\ud800-\udfff]", lambda half: rf"\\u{ord(half[0]):04x}", json.dumps(value, ensure_ascii=False))
    print(json.dumps(json.loads(text), indent=2 if sys.stdout.isatty() else None))


def print_csv(rows: Sequence[Sequence[object]]) -> None:
    """As UTF-8, and so that a spreadsheet takes no text for a formula."""
    import csv
    import io

    for row in rows:
        line = io.StringIO()
        # The writer quotes a line end only if its own terminator holds it.
        csv.writer(line, lineterminator="\r\n").writerow(map(_csv_cell, row))
        sys.stdout.buffer.write(line.getvalue()[:-2].encode() + b"\n")


def _csv_cell(value: object) -> str:
    text = "" if value is None else str(value)
    # A pipe may end on a terminal too. Line ends and tabs are data.
    text = "\r".join(map(harmless, text.split("\r")))
    is_number = re.fullmatch(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", text, re.ASCII)
    return f"'{text}" if re.match(r"[\t\r]|\s*[=+@\uff1d\uff0b\uff0d\uff20-]", text) and not is_number else text


def width() -> int | None:
    """None for a pipe."""
    if not sys.stdout.isatty():
        return None
    import shutil

    return shutil.get_terminal_size().columns


def print_words(label: str, words: Sequence[str], indent: int = 2) -> None:
    """A terminal gets as many on each line as fit."""
    lines, most = [label], width() or sys.maxsize
    for number, word in enumerate(words):
        if number and len(lines[-1]) + 1 + len(word) > most:
            lines.append(" " * (indent - 1))
        lines[-1] += f" {word}"
    print(harmless("\n".join(lines)))


def print_table(
    headers: Sequence[str], rows: Sequence[Sequence[object]], *, below: Mapping[str, str] | None = None, keys: int = 1
) -> None:
    """Columns that are empty in every row are left out. `below` and `keys` are for a narrow terminal: see tables.py."""
    headers, *cells = [
        ["" if cell in (None, "") else " ".join(harmless(str(cell)).split()) for cell in row]
        for row in (headers, *rows)
    ]
    used = [n for n in range(len(headers)) if any(row[n] for row in cells)]
    lines = [[row[n] for n in used] for row in (headers, *cells)]
    if sys.stdout.isatty() and used:
        from hpckit.cli import tables

        tables.draw(list(zip(*lines, strict=True)), below or {}, sum(n < keys for n in used))
        return
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def report(data: object, as_json: bool, headers: Sequence[str], rows: Sequence[Sequence[object]], empty: str) -> None:
    """Print `data` as JSON, or else as a table of `rows`. If there are none, say `empty`."""
    if as_json:
        print_json(data)
    elif rows:
        print_table(headers, rows)
    else:
        say(empty)


class Terminal(feedback.Listener):
    _bar: Progress | None = None

    @contextmanager
    def pause(self) -> Iterator[None]:
        bar = self._bar
        if bar:
            bar.stop()
        try:
            yield
        finally:
            if bar and self._bar:
                bar.start()

    def note(self, text: str) -> None:
        say(text)

    def warn(self, text: str) -> None:
        say(f"warning: {text}")

    def confirm(self, question: str) -> bool:
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        print(f"{harmless(question)} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    @contextmanager
    def progress(self, label: str, total_bytes: int) -> Iterator[feedback.Advance]:
        if not sys.stderr.isatty() or self._bar or total_bytes < 1 << 20:  # Less is over before rich has loaded.
            yield lambda count: None
            return
        from rich import progress
        from rich.console import Console

        name = progress.TextColumn("{task.description}", markup=False)
        moved = progress.BarColumn(), progress.DownloadColumn(binary_units=True)
        pace = progress.TransferSpeedColumn(), progress.TimeRemainingColumn()
        with progress.Progress(name, *moved, *pace, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(harmless(label), total=total_bytes)
            self._bar = bar
            try:
                yield lambda count: bar.advance(task, count)
            finally:
                self._bar = None
