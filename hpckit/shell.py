"""The one place where text becomes shell. All of it reads the same in bash and zsh."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hpckit import folders

# zsh expands a word that starts with `=`.
_PLAIN = re.compile(r"[\w@%+:,./-][\w@%+=:,./-]*", re.ASCII)
# LSF takes such a line for a directive wherever it stands, unless something comes before it.
_DIRECTIVE = re.compile(r"\n(?=[ \t]*#[ \t]*BSUB)")
_UNSET = "is not set"  # Users read it in a job's log, after the variable's name.
VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}|(\$))", re.ASCII)


def quote(text: str) -> str:
    """One word that the shell reads back as `text`, byte for byte."""
    if _PLAIN.fullmatch(text):
        return text
    # sbatch refuses a script that holds a carriage return.
    inside = text.replace("'", "'\\''").replace("\r", "'$'\\r''")
    return "'" + _DIRECTIVE.sub("\n''", inside) + "'"


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def expandable(text: str, *, required: bool = False) -> str:
    """One word in which `$NAME` and `${NAME}` expand, `$$` is a dollar sign, and all else is text.

    With `required`, an unset or empty variable stops the shell.
    """
    if "$" not in text:
        return quote(text)
    pieces, position = [], 0
    for match in VARIABLE.finditer(text):
        name = match[1] or match[2]
        pieces.append(_inside_quotes(text[position : match.start()]))
        check = f":?{_UNSET}" if required and name != "HOME" else ""
        pieces.append("\\$" if match[3] else f"${{{name}{check}}}")
        position = match.end()
    return '"' + "".join(pieces) + _inside_quotes(text[position:]) + '"'


def path(text: str) -> str:
    """A path on the cluster as one word: `~` and variables expand there, and must be set."""
    if text == "~" or text.startswith("~/"):
        text = "${HOME}" + text[1:]
    return expandable(text, required=True)


def unset_variable(stderr: str) -> str | None:
    """The required variable that stopped the shell, if one did."""
    match = re.search(rf"(\w+): {_UNSET}$", stderr, re.MULTILINE)
    return match[1] if match else None


class SchedulerFile(NamedTuple):
    """In a program, it stands for the file of this name in the scheduler's folder."""

    name: str


class Program:
    """Shell files that are sent as one script. Declare it at the top of a module, and the tests lint it whole."""

    def __init__(self, *parts: "str | Path | SchedulerFile | Program") -> None:
        """A part may be a path inside the package. A file that two parts have comes once."""
        files = (file for part in parts for file in (part.files if isinstance(part, Program) else [part]))
        self.files: list[str | Path | SchedulerFile] = list(dict.fromkeys(files))

    def text(self, find: Callable[[str], "Program"] | None = None) -> str:
        """With a `SchedulerFile` among its parts, it needs the dialect's `shell_file`."""
        texts = []
        for file in self.files:
            if isinstance(file, SchedulerFile):
                assert find
                texts.append(find(file.name).text())
            else:
                texts.append(source(file))
        return "".join(texts)


@cache
def source(path: str | Path) -> str:
    """The text of a file of the package."""
    return (folders.PACKAGE / path).read_text(encoding="utf-8")


def _inside_quotes(text: str) -> str:
    return _DIRECTIVE.sub('\n""', re.sub(r'([$`"\\])', r"\\\1", text).replace("\r", "\"$'\\r'\""))
