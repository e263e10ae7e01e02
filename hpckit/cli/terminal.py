"""Draws for a person at a terminal, and prints plain text for a pipe."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hpckit import feedback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rich.progress import Progress

_STYLES = {
    "pending": "yellow",
    "running": "cyan",
    "completed": "green",
    "cancelled": "dim",
    "unknown": "magenta",
    **dict.fromkeys(("failed", "timeout", "out_of_memory", "preempted"), "red"),
}
_MOST_STYLED_ROWS = 200  # rich takes about a millisecond for each.


def harmless(text: str) -> str:
    """Names and messages can come from other users. Control characters in them must not drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", "?", text)


def say(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def clear() -> None:
    """Make way for the next frame of a live view."""
    print("\x1b[H\x1b[2J" if sys.stdout.isatty() else "\n", end="")


def print_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def print_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Columns that are empty in every row are left out."""
    cells = [["" if cell is None else " ".join(harmless(str(cell)).split()) for cell in row] for row in rows]
    used = [n for n in range(len(headers)) if any(row[n] for row in cells)]
    lines = [[row[n] for n in used] for row in (headers, *cells)]
    if sys.stdout.isatty() and len(rows) <= _MOST_STYLED_ROWS:
        _draw_table(lines[0], lines[1:])
        return
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def _draw_table(headers: list[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(Text(header), overflow="fold", no_wrap=header in ("ID", "STATE", "SUBMITTED"))
    for row in rows:
        styles = [
            _STYLES.get(cell.split(" ")[0], "") if h == "STATE" else "" for h, cell in zip(headers, row, strict=True)
        ]
        table.add_row(*map(Text, row, styles))
    Console().print(table)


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

        columns = (
            progress.BarColumn(),
            progress.DownloadColumn(binary_units=True),
            progress.TransferSpeedColumn(),
        )
        name, left = progress.TextColumn("{task.description}", markup=False), progress.TimeRemainingColumn()
        with progress.Progress(name, *columns, left, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(harmless(label), total=total_bytes)
            self._bar = bar
            try:
                yield lambda count: bar.advance(task, count)
            finally:
                self._bar = None
