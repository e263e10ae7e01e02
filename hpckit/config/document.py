"""YAML as its author typed it: every scalar stays text, and knows its line.

YAML's own typing would read `12:00:00` as 43200, `3.10` as 3.1, `no` as false and `0123` as 83.
"""

from __future__ import annotations

import codecs
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from hpckit.errors import InputError

MAX_BYTES = 4 << 20
MAX_DEPTH = 32
MAX_VALUES = 500_000  # With aliases expanded.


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
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}", "check the file's name and folder") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES >> 20} MiB", "is this the file that you meant?")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text", "save the file as UTF-8") from None


def parse(text: str, origin: Where) -> Node:
    if match := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]", text):
        where = origin._replace(line=text.count("\n", 0, match.start()) + 1)
        raise InputError(f"{where}: {describe(match[0])} can't stand in YAML", "delete it")
    try:
        return _Composer(text, origin).document()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text, origin) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin}: not valid YAML: {error}") from None


def from_data(data: object, where: Where) -> Node:
    """Python's own lists, dicts and scalars as a document."""
    if isinstance(data, dict):
        return Mapping([(Scalar(str(key), where), from_data(data[key], where)) for key in data], where)
    if isinstance(data, list | tuple | range):
        return Sequence([from_data(item, where) for item in data], where)
    if data is None:
        return Scalar("null", where, plain=True)
    return Scalar(str(data).lower() if isinstance(data, bool) else str(data), where)


def to_data(node: Node) -> Any:
    if isinstance(node, Mapping):
        return {key.text: to_data(value) for key, value in node.pairs}
    if isinstance(node, Sequence):
        return [to_data(item) for item in node.items]
    return node.text


def describe(character: str) -> str:
    return f"U+{ord(character):04X} ({unicodedata.name(character, 'a control character').lower()})"


class _Composer:
    """Builds nodes from the parser's events, so that the limits hold before anything is expanded."""

    def __init__(self, text: str, origin: Where) -> None:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        self.events: Iterator[Any] = yaml.parse(text, loader)
        self.origin = origin
        self.anchors: dict[str, tuple[Node, int]] = {}
        self.values = 0

    def document(self) -> Node:
        found = [self.node(next(self.events), 0) for event in self.events if isinstance(event, yaml.DocumentStartEvent)]
        found = [node for node in found if not (isinstance(node, Scalar) and not node.text)]
        if len(found) > 1:
            raise InputError(f"{found[1].where}: a second YAML document", "delete the `---` above it")
        return found[0] if found else Mapping([], self.origin)

    def node(self, event: Any, depth: int) -> Node:
        where = self.origin._replace(line=event.start_mark.line + 1)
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


def _explain(error: yaml.MarkedYAMLError, text: str, origin: Where) -> InputError:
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
    return InputError(f"{origin._replace(line=number + 1)}: not valid YAML: {error.problem}", fix)
