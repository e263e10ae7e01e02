"""Fits a table into a terminal's width. No header is ever broken."""

from collections.abc import Iterator, Mapping, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

_STYLES = {
    "pending": "yellow",
    "running": "cyan",
    "completed": "green",
    "cancelled": "dim",
    "unknown": "magenta",
    **dict.fromkeys(("failed", "timeout", "out_of_memory", "preempted"), "red"),
}
_GAP = 2
_NARROW, _NARROWEST_LAST = 14, 24  # The widths that a column is wrapped down to.
_MOST_STYLED_LINES = 400  # rich takes about half a millisecond for each.

Column = Sequence[str]  # Its header, and then its cells.


def draw(columns: Sequence[Column], below: Mapping[str, str], keys: int) -> None:
    console = Console()
    lines = list(layout(columns, below, keys, console))
    if len(lines) > _MOST_STYLED_LINES:
        print("\n".join(line.plain for line in lines))
    else:
        console.print(Text("\n").join(lines), soft_wrap=True)


def layout(columns: Sequence[Column], below: Mapping[str, str], keys: int, console: Console) -> Iterator[Text]:
    """Until the rest fit, the columns that `below` names go under their rows, in its order and after its labels.

    Then long cells wrap. If that isn't enough, more tables follow, each starting with the first `keys` columns.
    """
    columns, moved = list(columns), []
    for header in below:
        if _total([_width(column) for column in columns]) > console.width:
            moved += [column for column in columns if column[0] == header]
            columns = [column for column in columns if column[0] != header]
    groups = _groups(columns, keys, console.width)
    for number, group in enumerate(groups, 1):
        widths = _fitted(group, console.width)
        yield from [Text()] * (number > 1)
        for row in range(len(group[0])):
            yield from _row(group, row, widths, console)
            for column in reversed(moved) if row and number == len(groups) else ():
                text = Text(below[column[0]] + column[row] if column[row] else "", "dim")
                for line in text.wrap(console, max(console.width - _GAP, 1)) if text else ():
                    line.rstrip()
                    yield Text(" " * _GAP) + line


def _groups(columns: Sequence[Column], keys: int, width: int) -> list[list[Column]]:
    if _total(_least(columns)) <= width:
        return [list(columns)]
    groups = [list(columns[: keys + 1])]
    for column in columns[keys + 1 :]:
        if (
            _total([min(_width(each), max(_NARROWEST_LAST, cell_len(each[0]))) for each in (*groups[-1], column)])
            > width
        ):
            groups.append(list(columns[:keys]))
        groups[-1].append(column)
    return groups


def _fitted(columns: Sequence[Column], width: int) -> list[int]:
    """The widest give way first."""
    widths, least = [_width(column) for column in columns], _least(columns)
    widths = [max(min(each, width), floor) for each, floor in zip(widths, least, strict=True)]
    while _total(widths) > width and (spare := [n for n, each in enumerate(widths) if each > least[n]]):
        widths[max(spare, key=widths.__getitem__)] -= 1
    return widths


def _least(columns: Sequence[Column]) -> list[int]:
    """A word is cut only if it is too long to be a number or an id."""

    def least(column: Column, floor: int) -> int:
        longest_word = max(cell_len(word) for cell in column for word in cell.split(" "))
        return min(_width(column), max(cell_len(column[0]), floor, min(longest_word, _NARROWEST_LAST)))

    return [least(each, _NARROWEST_LAST if n == len(columns) else _NARROW) for n, each in enumerate(columns, 1)]


def _row(columns: Sequence[Column], row: int, widths: Sequence[int], console: Console) -> Iterator[Text]:
    cells = []
    for column, width in zip(columns, widths, strict=True):
        state = _STYLES.get(column[row].split(" ")[0], "") if column[0] == "STATE" else ""
        text = Text(column[row], state if row else "bold")
        cells.append(list(text.wrap(console, width)) if text.cell_len > width else [text])
    for number in range(max(map(len, cells))):
        line = Text()
        for cell, width in zip(cells, widths, strict=True):
            piece = cell[number] if number < len(cell) else Text()
            line.append_text(piece).append(" " * (width + _GAP - piece.cell_len))
        line.rstrip()
        yield line


def _width(column: Column) -> int:
    return max(map(cell_len, column))


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)
