"""Writes job files and profiles as a person would: short lists on one line, shell text as a block, comments.

PyYAML's dumper has no comments, and escapes a whole script for one trailing space.
"""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from hpckit.errors import InputError

_WIDTH = 100
_UNPRINTABLE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"


class Commented(NamedTuple):
    """A value with a comment beside it. With no value, the key itself is commented out, and `comment` is an example."""

    value: Any
    comment: str


def dump(keys: Mapping[str, Any], heading: str = "") -> str:
    return "".join(f"{line}\n" for line in (*(f"# {_comment(text)}" for text in heading.splitlines()), *_lines(keys)))


def create(path: Path, text: str) -> None:
    """Write a new file. One that exists is the user's, and stays."""
    try:
        with path.open("x", encoding="utf-8", newline="\n") as file:
            try:
                file.write(text)
                file.flush()
            except OSError:
                path.unlink()
                raise
    except FileExistsError:
        raise InputError(f"{path} exists already", "choose another name, or delete it first") from None


def _lines(keys: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for name, entry in keys.items():
        value, comment = entry if isinstance(entry, Commented) else (entry, "")
        key, remark = f"{indent}{_scalar(name)}:", f"  # {_comment(comment)}" if comment else ""
        if value is None and comment:
            yield f"{indent}# {name}: {_comment(comment)}"
        elif isinstance(value, Mapping) and value and not _fits_a_line(value, indent):
            yield key + remark
            yield from _lines(value, indent + "  ")
        elif isinstance(value, list | tuple) and len(key + _flow(value)) > _WIDTH:
            yield key + remark
            yield from (f"{indent}  - {_scalar(item) if isinstance(item, str) else _flow(item)}" for item in value)
        elif isinstance(value, str) and _suits_a_block(value):
            yield f"{key} |{'2' if value[0].isspace() else ''}{remark}"
            yield from (line and f"{indent}  {line}" for line in value.removesuffix("\n").split("\n"))
        else:
            yield f"{key} {_scalar(value) if isinstance(value, str) else _flow(value)}{remark}"


def _fits_a_line(keys: Mapping[str, Any], indent: str) -> bool:
    simple = not any(isinstance(value, Commented | Mapping) for value in keys.values())
    return bool(indent) and simple and len(_flow(keys)) <= _WIDTH


def _suits_a_block(text: str) -> bool:
    """A block ends in exactly one line break."""
    return bool(re.search(r"\S[^\n]*\n\Z", text)) and not re.search(_UNPRINTABLE, text)


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(name)}: {_flow(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str):
        return _quoted(value) if re.search(r"[][{},:?]", value) else _scalar(value)
    return json.dumps(value)


def _scalar(text: str) -> str:
    """Unquoted only where every YAML reader takes it for this very text."""
    plain = re.fullmatch(r"(?:[\w/~$.]|-+\w)[ -~]*", text, re.ASCII) and not re.search(r"[: ]$|: | #", text)
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    return text if plain and tag.endswith(":str") and not text.startswith(("---", "...")) else _quoted(text)


def _quoted(text: str) -> str:
    if text.isprintable() and re.search(r'["\\]', text):
        return "'" + text.replace("'", "''") + "'"
    return re.sub(_UNPRINTABLE, lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))


def _comment(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
