"""Prints a log: byte for byte into a pipe, and on a terminal without what could take it over."""

import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from hpckit.runs import log_lines
from hpckit.runs.logs import Piece

# Colours, and what progress bars use: erasing in a line, moving the cursor and hiding it.
_DRAWING = r"\x1b\[(?:[0-9;:]*[mKA-G]|\?25[hl])"
# Between other jobs' lines, moving the cursor would write over them and over the labels.
_COLOUR = r"\x1b\[[0-9;:]*m"
# The start of a sequence that holds text, such as a link or the window's title.
_STRING = r"\x1b[\]P^_X][^\x07\x1b\n]{0,4096}"
_OTHER = _STRING + r"(?:\x07|\x1b\\)|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-~]|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]"
_UNFINISHED = re.compile(rf"({_STRING}\x1b?|\x1b(\[[0-?]{{0,64}}|[ -/]{{0,4}}))\Z")


def show(pieces: Iterable[Piece], stream: TextIO, *, labelled: bool) -> None:
    if stream.isatty():
        for text in for_terminal(log_lines.text(pieces), labelled=labelled):
            print(text, end="", file=stream, flush=True)
        return
    for data in log_lines.joined(pieces, for_screen=False):
        stream.buffer.write(data)
        stream.buffer.flush()


def for_terminal(texts: Iterable[str], *, labelled: bool) -> Iterator[str]:
    """Leaves out all other escapes: they can set the window's title, fill the clipboard, or type at the prompt."""
    controls, held = re.compile(f"({_COLOUR if labelled else _DRAWING})|{_OTHER}"), ""
    for piece in texts:
        text = held + piece
        end = unfinished.start() if (unfinished := _UNFINISHED.search(text)) else len(text)
        held = text[end:]
        yield controls.sub(r"\1", text[:end])
