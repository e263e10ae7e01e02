"""Reads Python's tracebacks in a log, and tells the user's frames from those of libraries."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

# srun, mpirun and torchrun each put a rank's name in front of a line.
_RANK = re.compile(r"(?:\[[\w,]{1,40}\](?:<std(?:err|out)>)?: ?| {0,5}\d{1,6}: ){0,3}")
_GROUP_MARGIN = re.compile(r"^ +[|+] ")  # Of an ExceptionGroup.
_EXCEPTION = re.compile(r"((?:[A-Za-z_]\w*\.)*(?:_?[A-Z]\w*|\w+\.\w*error|socket\.timeout))(?::.*)?")
_FRAME = re.compile(r'File "(.*)", line (\d+)')
_JOB_FOLDER = re.compile(r".*/runs/\w+/(?:shared|points/[^/]+/\d+)/")
# In turn: packages, the standard library, what has no file, Cython's sources, and the scripts that pip writes.
_LIBRARY = re.compile(r"(?:^|/)(?:site|dist)-packages/|/lib(?:64)?/python\d[\d.]*t?/|^<|\.px[di]$|\.pyx$|/bin/[\w-]+$")


class Frame(NamedTuple):
    path: str  # From the project's folder, if it lies there.
    line: str
    number: int  # Of the log's line.

    @property
    def is_own(self) -> bool:
        return not _LIBRARY.search(self.path)

    def __str__(self) -> str:
        return f"{re.sub(r'.*/(site|dist)-packages/', '', self.path)}:{self.line}"


@dataclass
class Traceback:
    numbers: list[int] = field(default_factory=list)  # Of its lines in the log. The last names the exception.
    frames: list[Frame] = field(default_factory=list)
    name: str = ""
    earlier: "Traceback | None" = None  # The one before it in a chain.
    is_caused: bool = False  # By that one, as with `raise ... from`.

    @property
    def end(self) -> int:
        return self.numbers[-1]

    @property
    def own_frame(self) -> Frame | None:
        """The innermost. What was shipped goes before other files on the cluster."""
        own = [frame for frame in self.frames if frame.is_own]
        return next((frame for frame in reversed(own) if not frame.path.startswith("/")), own[-1] if own else None)

    def chain(self, *, only_causes: bool = False) -> Iterator["Traceback"]:
        """Itself, and then ever earlier ones."""
        each: Traceback | None = self
        while each:
            yield each
            each = each.earlier if each.is_caused or not only_causes else None


def split_rank(line: str) -> tuple[str, str]:
    text = _RANK.sub("", line, count=1)
    return line[: len(line) - len(text)].strip(), text


def in_project(path: str, folder: str = "") -> str:
    """A path on the cluster as the user's project has it. `folder`: where the job works, if not in its run's."""
    # Only the cluster knows what `~` and variables stand for.
    literal = re.sub(r"^~|.*\$(\w+|\{\w+\})", "", folder).rstrip("/")
    if start := _JOB_FOLDER.match(path) or (literal and re.match(rf".*?{re.escape(literal)}/", path)):
        path = path[start.end() :]
    return path.removeprefix("./")


def read(lines: Sequence[str], folder: str = "") -> list[Traceback]:
    """The whole ones, in the order of their ends. Those of several ranks may be interleaved."""
    found: list[Traceback] = []
    unfinished: dict[str, Traceback] = {}
    last: dict[str, Traceback] = {}
    for number, line in enumerate(lines):
        rank, text = split_rank(line)
        text = _GROUP_MARGIN.sub("", text)
        if text.startswith(("The above exception was the direct cause", "During handling of the above exception")):
            unfinished[rank] = Traceback([number], earlier=last.get(rank), is_caused=text.startswith("The"))
        elif text.endswith("Traceback (most recent call last):"):
            if rank not in unfinished or unfinished[rank].frames:
                unfinished[rank] = Traceback()
            unfinished[rank].numbers.append(number)
        elif frame := _FRAME.search(text):
            current = unfinished.setdefault(rank, Traceback())
            current.numbers.append(number)
            current.frames.append(Frame(in_project(frame[1], folder), frame[2], number))
        elif rank in unfinished and unfinished[rank].frames:
            if name := _EXCEPTION.fullmatch(text):
                current = last[rank] = unfinished.pop(rank)
                current.name = name[1]
                current.numbers.append(number)
                found.append(current)
            elif text.startswith(" "):
                unfinished[rank].numbers.append(number)
    return found


def quoted(traceback: Traceback, frame: Frame, lines: Sequence[str]) -> list[str]:
    """That frame with its line of source, and the exception."""
    following = traceback.numbers[traceback.numbers.index(frame.number) + 1 : -1][:1]
    source = [number for number in following if not _FRAME.search(lines[number])]
    return [lines[number] for number in (frame.number, *source, traceback.end)]
