"""The one place where text becomes shell. All of it reads the same in bash and zsh."""

import re
from collections.abc import Iterable
from functools import cache

from hpckit import folders

# zsh expands a word that starts with `=`.
_PLAIN = re.compile(r"[\w@%+:,./-][\w@%+=:,./-]*", re.ASCII)
# LSF takes such a line for a directive wherever it stands, unless something comes before it.
_DIRECTIVE = re.compile(r"\n(?=[ \t]*#[ \t]*BSUB)")
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}|(\$))", re.ASCII)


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
    for match in _VARIABLE.finditer(text):
        name = match[1] or match[2]
        pieces.append(_inside_quotes(text[position : match.start()]))
        check = ":?is not set" if required and name != "HOME" else ""
        pieces.append("\\$" if match[3] else f"${{{name}{check}}}")
        position = match.end()
    return '"' + "".join(pieces) + _inside_quotes(text[position:]) + '"'


def path(text: str) -> str:
    """A path on the cluster as one word: `~` and variables expand there, and must be set."""
    if text == "~" or text.startswith("~/"):
        text = "${HOME}" + text[1:]
    return expandable(text, required=True)


@cache
def source(*names: str) -> str:
    """The shell files with these paths inside the package, as one script."""
    return "".join((folders.PACKAGE / name).read_text(encoding="utf-8") for name in names)


def _inside_quotes(text: str) -> str:
    return _DIRECTIVE.sub('\n""', re.sub(r'([$`"\\])', r"\\\1", text).replace("\r", "\"$'\\r'\""))
