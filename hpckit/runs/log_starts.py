"""Finds where in a log to start: at its last lines, or after an attempt's mark.

Each search is a generator that yields the `(start, size)` that it wants to read and is sent what was read there. So the
searches in all of a sweep's logs can share their requests.
"""

import re
from collections.abc import Generator

_LONG_LINE, LONGEST_LINE = 1 << 16, 1 << 20
_NEWLINE, _NEWLINE_OR_REDRAW = re.compile(rb"\n"), re.compile(rb"\n|\r(?![\r\n])")
_LEAST_STEP = 1 << 14

Search = Generator[
    tuple[int, int], tuple[int, bytes], tuple[int, bool]
]  # Gives a position, and whether it cuts a line.


def after(mark: bytes, first: int) -> Search:
    """`first`: the size of the first piece, as in `last_lines`."""
    later, size = b"", first
    start, data = yield -size, size
    while data:
        if (found := (data + later).rfind(mark)) >= 0:
            return start + found + len(mark), False
        if start == 0:
            break
        later, size = (data + later)[: len(mark)], _next_size(size, 4 * LONGEST_LINE, start)
        start, data = yield start - size, size
    return 0, False


def last_lines(lines: int, first: int) -> Search:
    """It reads ever larger pieces from the end, so that a long log's start never crosses the wire."""
    start, is_cut = yield from _last_lines(lines, first, _NEWLINE, _LONG_LINE)
    if is_cut:  # A progress bar redraws itself for hours without a newline.
        return (yield from _last_lines(lines, first, _NEWLINE_OR_REDRAW, LONGEST_LINE))
    return start, False


def _last_lines(lines: int, size: int, line_end: re.Pattern[bytes], longest: int) -> Search:
    start, data = yield -size, size
    later = b""
    total = line_start = start + len(data)
    while data:
        end = start + len(data)
        if lines == 0:
            return end, False
        found = [start + match.end() for match in line_end.finditer(data + later)]
        starts = [position for position in found if position <= end and position < total]
        if len(starts) >= lines:
            return starts[-lines], False
        lines, later, line_start = lines - len(starts), data[:1], min(starts, default=line_start)
        if line_start - start > longest:
            return line_start - longest, True
        if start == 0:
            break
        size = _next_size(size, LONGEST_LINE // 4, start)
        start, data = yield start - size, size
    return 0, False


def _next_size(size: int, most: int, start: int) -> int:
    return min(max(size * 4, _LEAST_STEP), most, start)
