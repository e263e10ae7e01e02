"""What users call their runs: names, tags and notes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hpckit.config.schema import Leaf, fields
from hpckit.config.schema.yaml_reader import Node
from hpckit.errors import InputError

MOST_TAGS = 50
_LONGEST_NOTE = 10_000


class Annotations(NamedTuple):
    """What flags give. None leaves the job's own, and the tags add to its own."""

    name: str | None = None
    note: str | None = None
    tags: Sequence[str] = ()


NO_ANNOTATIONS = Annotations()


def name(text: str) -> str:
    text = fields.line(text)
    if len(text) > 100 or re.search(r"[/\\\"]", text):
        raise InputError(f"{text[:100]!r} can't name a job", 'use at most 100 characters, and no / \\ or "')
    return text


def tag(text: str) -> str:
    text = fields.line(text)
    if len(text) > 100 or "," in text:
        raise InputError(f"{text[:100]!r} can't be a tag", "use at most 100 characters, and give each tag by itself")
    return text


def note(text: str) -> str:
    if len(text) > _LONGEST_NOTE:
        raise InputError(f"is longer than {_LONGEST_NOTE:,} characters")
    return text.strip()


def _tags(node: Node) -> tuple[str, ...]:
    tags = tuple(dict.fromkeys(map(tag, fields.TEXTS.parse(node))))
    if len(tags) > MOST_TAGS:
        raise InputError(f"a run has at most {MOST_TAGS} tags")
    return tags


NAME = fields.scalar(name)
NOTE = fields.scalar(note)
TAGS = Leaf(_tags, fields.TEXTS.schema)
