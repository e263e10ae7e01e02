"""A run's name, tags and note.

Its folder keeps each later change as a line of JSON. So changes from several machines add up, in one order for all.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from hpckit import backends, feedback
from hpckit.config import annotations
from hpckit.errors import InputError
from hpckit.records import Record
from hpckit.runs import index


def change(record: Record, *, name: str | None, note: str | None, tag: Sequence[str], untag: Sequence[str]) -> Record:
    edit = {"name": name, "note": note, "tag": list(tag), "untag": list(untag)}
    line = json.dumps({key: value for key, value in edit.items() if value not in (None, [])})
    with backends.connect(record.profile).open_folder(record) as folder:
        present = applied(record, folder.annotate("") or "")
        if absent := [each for each in untag if each not in present.tags]:
            raise InputError(f"run {record.id} has no tag {absent[0]}", f"it has {', '.join(present.tags) or 'none'}")
        if len(applied(present, line).tags) > annotations.MOST_TAGS:
            raise InputError(f"a run has at most {annotations.MOST_TAGS} tags")
        log = folder.annotate(line)
    if log is None:
        feedback.warn(f"run {record.id} has no folder on {record.profile.name}, so only this machine has the change")
    return catch_up([record], {record.id: log or line})[0]


def read_anew(record: Record) -> Record:
    """Where polls don't come by the run's folder."""
    with backends.connect(record.profile).open_folder(record) as folder:
        return catch_up([record], {record.id: folder.annotate("") or ""})[0]


def catch_up(records: Sequence[Record], logs: Mapping[str, str]) -> list[Record]:
    """The records after the changes that `logs` has, by run id. The index gets those of all runs."""
    if logs:
        index.annotate({run: partial(applied, log=log) for run, log in logs.items()})
    return [applied(record, logs[record.id]) if record.id in logs else record for record in records]


def applied(record: Record, log: str) -> Record:
    """It does no harm to apply a log again."""
    for line in log.split("\n"):
        with suppress(ValueError, TypeError, AttributeError, InputError):  # A full disk may have cut it short.
            record = _edited(record, json.loads(line))
    return record


def _edited(record: Record, edit: Mapping[str, Any]) -> Record:
    tags = {*record.tags, *map(annotations.tag, edit.get("tag", ()))}.difference(edit.get("untag", ()))
    name, note = annotations.name(edit.get("name", record.name)), annotations.note(edit.get("note", record.note))
    return replace(record, name=name, note=note, tags=sorted(tags))
