"""Describes a file's keys once, and gets validation, frozen values and a JSON Schema from that.

A document is *read* into a tree of checked values that remember their lines. Trees merge, and a
merged tree is *built* into dataclasses.
"""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from hpckit.config.schema.yaml_reader import Mapping, Node, Scalar, Where, describe, from_data, to_data
from hpckit.errors import InputError


class Value(NamedTuple):
    value: Any
    written: Any  # As text, lists and dicts: what a run stores, and `clusters show` prints.
    where: Where


# A key leads to a `Value`, to another tree, or to None where it was unset.
Tree = dict[str, Any]


class UnknownNameError(InputError):
    """A key or scheduler that a newer hpckit, or one with a plug-in, may know."""


class Problems:
    """Collects messages, each with its file, line and key, so that `check` can raise them all as one error."""

    def __init__(self, *, skip_unknown: bool = False) -> None:
        self.found: dict[str, Where] = {}
        self.skipped: list[str] = []  # The keys that `skip_unknown` has let pass.
        self._skip_unknown = skip_unknown

    def add_error(self, where: Where, key: str, error: InputError) -> None:
        if self._skip_unknown and isinstance(error, UnknownNameError):
            self.skipped.append(key)
        else:
            self.add(where, key, error.problem, error.fix)

    def add(self, where: Where, key: str, problem: str, fix: str | None = None) -> None:
        text = ": ".join(filter(None, (str(where), key, problem)))
        self.found[str(InputError(text, fix))] = where

    def check(self) -> None:
        if self.found:
            ordered = sorted(self.found, key=lambda text: (self.found[text].source, self.found[text].line or 0))
            raise InputError("\n".join(ordered))


class Kind(ABC):
    """What may stand at one place in a file."""

    @abstractmethod
    def read(self, node: Node, key: str, problems: Problems) -> Value | Tree | None: ...

    @abstractmethod
    def build(self, tree: Any) -> Any: ...

    @abstractmethod
    def json_schema(self) -> dict[str, Any]: ...

    def child(self, name: str) -> Kind | None:
        return None

    def is_null(self, node: Node) -> bool:
        return isinstance(node, Scalar) and node.plain and node.text in ("", "~", "null", "Null", "NULL")


class Leaf(Kind):
    """A value that a stronger layer replaces whole. `parse` raises `InputError` to refuse it."""

    def __init__(self, parse: Callable[[Node], Any], schema: dict[str, Any]) -> None:
        self.parse = parse
        self.schema = schema

    def read(self, node: Node, key: str, problems: Problems) -> Value | None:
        try:
            return Value(self.parse(node), to_data(node), node.where)
        except InputError as error:
            problems.add_error(node.where, key, error)
            return None

    def build(self, tree: Value) -> Any:
        return tree.value

    def json_schema(self) -> dict[str, Any]:
        return self.schema


class _Keyed(Kind):
    @abstractmethod
    def name(self, written: str) -> str:
        """The key that was meant. Raises `InputError` if there is none."""

    def read(self, node: Node, key: str, problems: Problems) -> Value | Tree | None:
        if not isinstance(node, Mapping):
            problems.add(node.where, key, "expected keys with values", "write `key: value`, one on each line")
            return None
        tree: Tree = {}
        first: dict[str, Where] = {}
        for written, value in node.pairs:
            path = f"{key}.{written.text}" if key else written.text
            try:
                name = self.name(written.text)
                if name in first:
                    raise InputError(f"already given at {first[name]}", "keep one of the two")
            except InputError as error:
                problems.add_error(written.where, path, error)
                continue
            first[name] = written.where
            kind = self.child(name)
            assert kind is not None
            tree[name] = None if kind.is_null(value) else kind.read(value, path, problems)
        return tree


class Table(_Keyed):
    """A mapping whose keys are the user's to choose."""

    def __init__(self, values: Kind, check_name: Callable[[str], str] = str) -> None:
        self.values = values
        self.check_name = check_name

    def name(self, written: str) -> str:
        return self.check_name(written)

    def child(self, name: str) -> Kind:
        return self.values

    def build(self, tree: Tree) -> dict[str, Any]:
        return {name: self.values.build(item) for name, item in tree.items() if item is not None}

    def json_schema(self) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": _or_null(self.values.json_schema())}


class Section(_Keyed):
    """The fields of a dataclass that were declared with `key`.

    With `shorthand`, a lone value stands for that one key. `aliases` are names that users may know from
    elsewhere: they are refused, with the right name as the fix.
    """

    def __init__(
        self, shape: type[Any], *, shorthand: str | None = None, aliases: dict[str, str] | None = None
    ) -> None:
        self.shape = shape
        self.fields = {field.name: field.metadata for field in dataclasses.fields(shape) if field.metadata}
        self.shorthand = shorthand
        self.aliases = aliases or {}

    def name(self, written: str) -> str:
        name = written.replace("-", "_")
        if name in self.fields:
            return name
        if odd := next((character for character in written if not character.isascii()), None):
            raise InputError(f"unknown key: it holds {describe(odd)}", "type the line again")
        nested = {
            inner: f"{outer}.{inner}"
            for outer, field in self.fields.items()
            if isinstance(field["kind"], Section)
            for inner in field["kind"].fields
        }
        known = nested | self.aliases | {field: field for field in self.fields}
        fix = did_you_mean(name.lower().lstrip("_"), known) or f"the keys here are {', '.join(self.fields)}"
        raise UnknownNameError("unknown key", fix)

    def child(self, name: str) -> Kind | None:
        field = self.fields.get(name.replace("-", "_"))
        return field["kind"] if field else None

    def read(self, node: Node, key: str, problems: Problems) -> Value | Tree | None:
        if self.shorthand and not isinstance(node, Mapping):
            return {self.shorthand: self.fields[self.shorthand]["kind"].read(node, key, problems)}
        return super().read(node, key, problems)

    def build(self, tree: Tree) -> Any:
        given = {name: tree[name] for name in self.fields if tree.get(name) is not None}
        return self.shape(**{name: self.fields[name]["kind"].build(item) for name, item in given.items()})

    def json_schema(self) -> dict[str, Any]:
        properties = {
            spelling: {"description": field["doc"], **_or_null(field["kind"].json_schema())}
            for name, field in self.fields.items()
            for spelling in (name, name.replace("_", "-"))
        }
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        if self.shorthand:
            return {"anyOf": [schema, self.fields[self.shorthand]["kind"].json_schema()]}
        return schema


class Layer(Section):
    """A section that is merged with others later, and so stays a tree."""

    def build(self, tree: Tree) -> Tree:
        return tree


def key(kind: Kind, doc: str, default: Any = None) -> Any:
    """Declare a dataclass field as a key of the file. Tables and sections default to empty."""
    metadata = {"kind": kind, "doc": doc}
    if isinstance(kind, _Keyed):
        return dataclasses.field(default_factory=lambda: kind.build({}), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def read(section: Section, node: Node, problems: Problems) -> Tree:
    tree = section.read(node, "", problems)
    return tree if isinstance(tree, dict) else {}


def checked(section: Section, node: Node) -> Tree:
    """As `read`, but it raises what is wrong."""
    problems = Problems()
    tree = read(section, node, problems)
    problems.check()
    return tree


def load(section: Section, data: object, where: Where) -> Tree:
    """A tree from plain data, such as what `dump` gave."""
    return checked(section, from_data(data, where))


def dump(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: dump(item) for name, item in tree.items()}
    return None if tree is None else tree.written


def merge(weak: Tree, strong: Tree) -> Tree:
    """Mappings merge. Anything else in `strong` replaces what `weak` had."""
    merged = dict(weak)
    for name, item in strong.items():
        both = isinstance(item, dict) and isinstance(merged.get(name), dict)
        merged[name] = merge(merged[name], item) if both else item
    return merged


def joined(weak: Value, strong: Value) -> Value:
    """Two lists as one, for a key whose layers add up."""
    written = [part.written if isinstance(part.written, list) else [part.written] for part in (weak, strong)]
    return Value((*weak.value, *strong.value), [*written[0], *written[1]], strong.where)


def find(tree: Any, dotted: str) -> Value | None:
    """The value at a dotted key, or the first one beneath it."""
    while dotted and isinstance(tree, dict):
        name, _, dotted = (dotted, "", "") if dotted in tree else dotted.partition(".")  # A user's name may have dots.
        tree = tree.get(name)
    if dotted:
        return None
    if isinstance(tree, dict):
        return next(filter(None, (find(item, "") for item in tree.values())), None)
    return tree if isinstance(tree, Value) else None


def did_you_mean(typed: str, names: Iterable[str], prefix: str = "") -> str | None:
    """The fix for a misspelt name, if one is close. A dict of `names` gives what to suggest for each."""
    import difflib

    for guess in difflib.get_close_matches(typed, list(names), n=1, cutoff=0.7):
        return f"did you mean {prefix}{names[guess] if isinstance(names, dict) else guess}?"
    return None


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "null"}]}
