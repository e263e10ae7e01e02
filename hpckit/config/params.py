"""The names and values of params, and their use in paths."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from hpckit.config.schema import Leaf, Problems, Table, Tree, Value, fields, yaml_reader
from hpckit.config.schema.yaml_reader import Node, Scalar
from hpckit.config.variables import param_name
from hpckit.errors import InputError

NULL = "null"
SWITCH = "--"  # In front of a name: a flag that takes no value.

_NAME = re.compile(r"(\+\+?|--)?[A-Za-z_][\w-]*([./@][\w-]+)*", re.ASCII)
# An escaped character, or `$$`, starts no name.
_REFERENCE = re.compile(r"\\\$|\$\$|\$([A-Za-z_]\w*)|\$\{([\w+./@-]+)\}", re.ASCII)


class ListText(str):
    """A list, as its text: `[64,64]`. The type tells it from text that only looks like one, such as `[MASK]`."""

    items: tuple[str, ...]

    @classmethod
    def of(cls, items: Iterable[str]) -> "ListText":
        items = tuple(items)
        bare = (isinstance(item, cls) or re.fullmatch(r"[\w./+-]+", item) for item in items)
        shown = (
            item if plain else json.dumps(item, ensure_ascii=False) for item, plain in zip(items, bare, strict=True)
        )
        text = cls(f"[{','.join(shown)}]")
        text.items = items
        return text


def value_of(node: Node) -> str:
    if isinstance(node, yaml_reader.Sequence):
        return ListText.of(map(value_of, node.items))
    return fields.text_of(node)


def to_data(value: str) -> str | list[Any]:
    return list(map(to_data, value.items)) if isinstance(value, ListText) else value


def check_name(name: str) -> str:
    if len(name) > 200 or not _NAME.fullmatch(name):
        guess = re.sub(r"\W", "_", name[:200], flags=re.ASCII).lstrip("0123456789") or "my_name"
        raise InputError("can't be the name of an environment variable, a flag or a Hydra key", f"call it {guess}")
    return name


def spelling(name: str) -> str:
    """With `_` for whatever a variable's name can't hold."""
    return re.sub(r"\W", "_", name.lstrip("+-"))


@cache
def variable(name: str) -> str | None:
    """The variable that holds a param. One that the shell or hpckit needs itself is left alone."""
    try:
        return param_name(spelling(name))
    except InputError:
        return None


def flattened(node: Node, is_value: Callable[[yaml_reader.Mapping], bool] = lambda node: False) -> Node:
    """Nested mappings as one, with dotted keys."""
    if not isinstance(node, yaml_reader.Mapping):
        return node
    pairs: list[tuple[Scalar, Node]] = []
    for key, value in node.pairs:
        inner = flattened(value, is_value) if isinstance(value, yaml_reader.Mapping) and not is_value(value) else None
        if not (isinstance(inner, yaml_reader.Mapping) and inner.pairs):
            pairs.append((key, value))
            continue
        for name, item in inner.pairs:
            bare = name.text.lstrip("+-")
            pairs.append((name._replace(text=f"{name.text.removesuffix(bare)}{key.text}.{bare}"), item))
    return node._replace(pairs=pairs)


class _ParamsKind(Table):
    def read(self, node: Node, key: str, problems: Problems) -> Value | Tree | None:
        return super().read(flattened(node), key, problems)


VALUE = Leaf(value_of, {"type": ["string", "number", "boolean", "array", "object"]})
PARAMS = _ParamsKind(VALUE, check_name)


def stored(parts: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """A step's params, from what `layers.of_step` gives of a submission's JSON."""
    found: dict[str, Any] = {}
    style = None
    for part in parts:
        style = part.get("params_as", style)
        if "params" in part:
            found = {} if part["params"] is None else found | part["params"]
    keeps_null = str(style).strip().lower() == "hydra"
    return {name: str(_stored(value)) for name, value in found.items() if keeps_null or value is not None}


def _stored(value: str | list[Any] | None) -> str:
    return ListText.of(map(_stored, value)) if isinstance(value, list) else NULL if value is None else value


def references(text: str, names: Iterable[str]) -> list[str]:
    """Those of `names` that the text uses, as `$optim_lr` or `${optim.lr}`."""
    if "$" not in text:
        return []
    known = _spellings(names)
    used = (known.get(match[1] or match[2]) for match in _REFERENCE.finditer(text))
    return list(dict.fromkeys(filter(None, used)))


def substituted(text: str, values: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
    """Any other `$NAME` stays."""
    if "$" not in text:
        return text
    known = _spellings(values)
    return _REFERENCE.sub(
        lambda match: escape(values[name]) if (name := known.get(match[1] or match[2])) else match[0], text
    )


def patterns(templates: Iterable[str], values: Mapping[str, str]) -> tuple[str, ...]:
    """The patterns of `outputs` or `metrics` with these values in them. A value is never a wildcard."""
    filled = ((template, substituted(template, values, _literal)) for template in templates)
    # A value may be empty, or end in a slash.
    return tuple(text if text == template else re.sub(r"/(\.?/)+", "/", text) for template, text in filled)


def _literal(value: str) -> str:
    return re.sub(r"[][*?\\ {},$]|^[!#]", r"\\\g<0>", value)


def _spellings(names: Iterable[str]) -> dict[str, str]:
    return {each: name for name in names for each in (spelling(name), name.lstrip("+-"), name)}
