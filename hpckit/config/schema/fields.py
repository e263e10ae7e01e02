"""The kinds of single value that job files and profiles hold."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from hpckit import addresses
from hpckit.config.schema import Leaf, Problems, UnknownNameError, Value, did_you_mean
from hpckit.config.schema.yaml_reader import Mapping, Node, Scalar, Sequence, Where, describe
from hpckit.config.units import Duration, Memory
from hpckit.errors import InputError

FORMAT = 1  # Of job files and profiles.

_ANY_SCALAR = {"type": ["string", "number", "boolean"]}
# An escaped character, quoted text, or a substitution that holds no other.
_INNERMOST = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|\$\{[^{}]*\}|\$\([^()]*\)|(?<=[(\s])\([^()]*\)""")


def text_of(node: Node) -> str:
    if isinstance(node, Mapping):
        raise InputError("expected one value, not a mapping", "quote it if it holds `: ` or starts with {")
    if isinstance(node, Sequence):
        raise InputError("expected one value, not a list", "quote it if it starts with [")
    if odd := re.search(r"[\0\ud800-\udfff]", node.text):
        raise InputError("holds a NUL byte" if odd[0] == "\0" else "is not UTF-8 text")
    return node.text


def scalar(convert: Callable[[str], Any], schema: dict[str, Any] = _ANY_SCALAR) -> Leaf:
    return Leaf(lambda node: convert(text_of(node)), schema)


def listed(item: Leaf) -> Leaf:
    """A list, where one value alone is a list of one."""

    def parse(node: Node) -> tuple[Any, ...]:
        return tuple(map(item.parse, node.items if isinstance(node, Sequence) else [node]))

    return Leaf(parse, {"anyOf": [{"type": "array", "items": item.schema}, item.schema]})


def one_of(text: str, names: Iterable[str]) -> str:
    """The name that `text` spells, whatever its case."""
    known = {name.lower(): name for name in names}
    if (typed := text.strip().lower()) in known:
        return known[typed]
    raise InputError(f'"{text}" is not one of {", ".join(known.values())}', did_you_mean(typed, known))


def choice(*names: str) -> Leaf:
    return scalar(lambda text: one_of(text, names), {"enum": list(names)})


class OpenChoice(Leaf):
    """A choice that plug-ins add to. `names` gives the built-in ones first, so that the rest needn't be looked up."""

    def __init__(self, names: Callable[[], Iterable[str]]) -> None:
        super().__init__(lambda node: self.check(text_of(node)), {})
        self._names = names

    def check(self, text: str) -> str:
        try:
            return text if text in self._names() else one_of(text, self._names())
        except InputError as error:
            fix = error.fix or "correct it, or install the plug-in that has it"
            raise UnknownNameError(error.problem, fix) from None

    def json_schema(self) -> dict[str, Any]:
        return {"enum": list(self._names())}


def number(least: int, most: int = 10**9) -> Leaf:
    def convert(text: str) -> int:
        if not (match := re.fullmatch(r"\+?(\d{1,12})(?:\.0*)?", text.strip(), re.ASCII)):
            raise InputError(f'"{text}" is not a whole number', f"write one from {least} up")
        if not least <= int(match[1]) <= most:
            raise InputError(f"{text} is not between {least} and {most:,}")
        return int(match[1])

    return scalar(convert, {"type": "integer", "minimum": least, "maximum": most})


def matching(pattern: str, what: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise InputError(f"{text!r} won't do", f"use {what}")
        return text

    return check


def line(text: str) -> str:
    """Text that has to fit on one line of a script."""
    text = text.strip()
    if not text:
        raise InputError("is empty", "give it a value, or write null to unset it")
    if odd := next((character for character in text if not character.isprintable()), None):
        raise InputError(f"holds {describe(odd)}", "type it again, on one line")
    return text


def bare_shell(text: str) -> str:
    """With _ for whatever is quoted, escaped or substituted."""
    while (shorter := _INNERMOST.sub("_", text)) != text:
        text = shorter
    return text


def _shell_word(text: str) -> str:
    text = line(text)
    if re.search(r"[\s#\"]", bare_shell(text)):
        raise InputError("has to give one word", "put a command into $(...), and a comment outside the quotes")
    return text


def _command_start(text: str) -> str:
    """Shell text that a command is appended to. A comment or a `;` would cut that off, and the job might complete."""
    text = line(text)
    bare = bare_shell(text)
    if odd := re.search(r"(?<!\S)#|[;&|<>()'\"`\\]", bare):
        raise InputError(f"the {odd[0]} would keep the command from running", "give only a program and its arguments")
    if re.match(r"\w+=", bare):
        raise InputError("has to start with a program", f"write: env {text}")
    return text


def _word(text: str) -> str:
    text = line(text)
    if odd := re.search(r"[^!-~]|[\"'\\`]", text):
        raise InputError(f'"{text}" holds {describe(odd[0])}', "write it as one word of plain characters")
    return text


def flag(text: str) -> bool:
    typed = text.strip().lower()
    if typed not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise InputError(f'"{text}" is neither true nor false')
    return typed in ("true", "yes", "on", "1")


def _version(text: str) -> int:
    if text != str(FORMAT):
        raise InputError(f"this hpckit reads version {FORMAT}, not {text}", "upgrade hpckit")
    return FORMAT


def absolute(path: str, where: Where) -> str:
    """A path on this machine starts from the folder of the file that names it."""
    addresses.refuse_url(path)
    return os.path.abspath(os.path.join(where.folder, os.path.expanduser(path)))  # noqa: PTH100, PTH111, PTH118


class PathKind(Leaf):
    """A path: `~` is the home folder and not null. A run stores it as `parse` gives it, so a local one is absolute."""

    def is_null(self, node: Node) -> bool:
        return super().is_null(node) and not (isinstance(node, Scalar) and node.text == "~")

    def read(self, node: Node, key: str, problems: Problems) -> Value | None:
        found = super().read(node, key, problems)
        return found._replace(written=found.value) if found and isinstance(found.value, str) else found


TEXT = scalar(str)
TEXTS = listed(TEXT)
LINE = scalar(line)
LINES = listed(LINE)
COMMAND_START = scalar(_command_start)
SHELL_WORD = scalar(_shell_word)
WORD = scalar(_word)
WORDS = listed(WORD)
FLAG = scalar(flag, {"type": "boolean"})
COUNT = number(1)
# An editor that speaks YAML 1.1 takes 12:00:00 for a number.
DURATION = scalar(Duration.parse, {"type": ["string", "integer"]})
MEMORY = scalar(Memory.parse, {"type": "string"})
VERSION = scalar(_version, {"const": FORMAT})
REMOTE_PATH = PathKind(LINE.parse, {"type": "string"})
LOCAL_PATH = PathKind(lambda node: absolute(LINE.parse(node), node.where), {"type": "string"})
