"""YAML as its author typed it: every scalar stays text, and knows its line.

YAML's own typing would read `12:00:00` as 43200, `3.10` as 3.1, `no` as false and `0123` as 83.
"""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from hpckit.config import values
from hpckit.config.values import MAX_DEPTH, MAX_VALUES
from hpckit.errors import InputError

MAX_BYTES = 4 << 20


class Where(NamedTuple):
    source: str  # A file's name, or a flag.
    line: int | None = None
    folder: str = "."  # What relative paths start from.

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


class Scalar(NamedTuple):
    text: str
    where: Where
    plain: bool = False  # Unquoted, so that `null` means nothing at all.


class Sequence(NamedTuple):
    items: list[Node]
    where: Where


class Mapping(NamedTuple):
    pairs: list[tuple[Scalar, Node]]
    where: Where


Node = Scalar | Sequence | Mapping


def read(path: Path) -> Node:
    return parse(read_text(path), Where(str(path), None, os.fspath(path.absolute().parent)))


def read_text(path: Path) -> str:
    """A user's text file, whichever byte-order mark and line ends their editor gave it."""
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}", "check the file's name and folder") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES >> 20} MiB", "is this the file that you meant?")
    try:
        return re.sub(r"\r\n?", "\n", _Decoder(data).buffer.removeprefix("\ufeff").removesuffix("\0"))
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text", "save the file as UTF-8") from None


def parse(text: str, file: Where) -> Node:
    if match := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]", text):
        where = file._replace(line=text.count("\n", 0, match.start()) + 1)
        raise InputError(f"{where}: {describe(match[0])} can't stand in YAML", "delete it")
    try:
        return _Composer(text, file).document()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text, file) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{file}: not valid YAML: {error}") from None


def from_data(data: object, where: Where) -> Node:
    """Python's values as a document."""

    def node(plain: values.Plain) -> Node:
        if isinstance(plain, dict):
            return Mapping([(Scalar(key, where), node(item)) for key, item in plain.items()], where)
        if isinstance(plain, list):
            return Sequence([node(item) for item in plain], where)
        return Scalar("null", where, plain=True) if plain is None else Scalar(plain, where)

    try:
        return node(values.plain(data))
    except InputError as error:
        raise InputError(f"{where}: {error.problem}", error.fix) from None


def to_data(node: Node) -> Any:
    if isinstance(node, Mapping):
        return {key.text: to_data(value) for key, value in node.pairs}
    if isinstance(node, Sequence):
        return [to_data(item) for item in node.items]
    return node.text


def describe(character: str) -> str:
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'a control character').lower()})"


class _Decoder(yaml.reader.Reader):
    """PyYAML's own decoding of bytes. Its `buffer` keeps the byte-order mark, and ends in a NUL."""

    def check_printable(self, data: str) -> None:
        """A batch script may hold colour codes. In YAML, `parse` refuses them with their line."""


class _Composer:
    """Builds nodes from the parser's events, so that the limits hold before anything is expanded."""

    def __init__(self, text: str, file: Where) -> None:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        self.events: Iterator[Any] = yaml.parse(text, loader)
        self.file = file
        self.anchors: dict[str, tuple[Node, int]] = {}
        self.values = 0

    def document(self) -> Node:
        found = [self.node(next(self.events), 0) for event in self.events if isinstance(event, yaml.DocumentStartEvent)]
        found = [node for node in found if not (isinstance(node, Scalar) and not node.text)]
        if len(found) > 1:
            raise InputError(f"{found[1].where}: a second YAML document", "delete the `---` above it")
        return found[0] if found else Mapping([], self.file)

    def node(self, event: Any, depth: int) -> Node:
        where = self.file._replace(line=event.start_mark.line + 1)
        before = self.values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise InputError(f"{where}: no &{event.anchor} stands above", "quote a value that starts with *")
            node, size = self.anchors[event.anchor]
            self.count(size, where)
            return node
        self.count(1, where)
        if depth > MAX_DEPTH:
            raise InputError(f"{where}: nested more than {MAX_DEPTH} deep")
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise InputError(f"{where}: YAML tags are not read", "quote a value that starts with !")
        if isinstance(event, yaml.ScalarEvent):
            node = Scalar(event.value, where, plain=not event.style and not event.tag)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Sequence(list(self.children(depth)), where)
        else:
            node = self.mapping(list(self.children(depth)), where, flow=event.flow_style)
        if event.anchor:
            self.anchors[event.anchor] = node, self.values - before
        return node

    def children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield self.node(event, depth + 1)

    def mapping(self, nodes: list[Node], where: Where, *, flow: bool) -> Mapping:
        pairs: list[tuple[Scalar, Node]] = []
        inherited: dict[str, tuple[Scalar, Node]] = {}
        for key, value in zip(nodes[::2], nodes[1::2], strict=True):
            if not isinstance(key, Scalar):
                raise InputError(f"{key.where}: a key must be a word", "quote a value that starts with { or [")
            if flow and isinstance(value, Scalar) and value.plain and not value.text:
                raise InputError(
                    f'{key.where}: "{key.text}" has no value',
                    "put a space after each colon, and quote a value that holds a comma",
                )
            if key.text != "<<":
                pairs.append((key, value))
                continue
            for parent in value.items if isinstance(value, Sequence) else [value]:
                if not isinstance(parent, Mapping):
                    raise InputError(f"{key.where}: << takes a mapping")
                inherited = {pair[0].text: pair for pair in parent.pairs} | inherited
        own = {key.text for key, _ in pairs}
        return Mapping([pair for name, pair in inherited.items() if name not in own] + pairs, where)

    def count(self, values: int, where: Where) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            raise InputError(f"{where}: more than {MAX_VALUES:,} values, with aliases expanded")


def _explain(error: yaml.MarkedYAMLError, text: str, file: Where) -> InputError:
    lines = text.split("\n")
    marks = [min(mark.line, len(lines) - 1) for mark in (error.problem_mark, error.context_mark) if mark]
    # What was left open, or never got its colon, is at fault: not the place where that came to light.
    unclosed = re.search("quoted|flow|simple key", error.context or "")
    number = marks[-1 if unclosed else 0]
    line = lines[number]
    if odd := re.search(r"[^\S \t]|[\u200b\ufeff\uff1a]", "".join(lines[max(number - 1, 0) : number + 1])):
        fix = f"replace {describe(odd[0])}, on this line or the one above"
    elif line.lstrip().startswith("```"):
        fix = "delete the lines with ```, which belong to the page that this was copied from"
    elif "\t" in line:
        fix = "indent with spaces, not tabs"
    elif re.search(r"[:-] +[%@`*&]", line):
        fix = "quote a value that starts with %, @, `, * or &"
    elif re.search(r"^\s*[\w-]+:[^\s]", line):
        fix = "put a space after the colon"
    elif unclosed and "simple key" not in unclosed[0]:
        fix = "close each quote and bracket, and quote a value that holds { } [ ] or a comma"
    elif re.search(r": .*(: |:$)|: ['\"].*['\"] ", line):
        fix = "quote the whole value, or put it on the lines below `key: |`"
    else:
        fix = "check the indentation, and that each key ends in a colon and a space"
    return InputError(f"{file._replace(line=number + 1)}: not valid YAML: {error.problem}", fix)
