"""Finds the rule for a line: in the scheduler's own rules.yaml, or else in the one here."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from hpckit import feedback, folders, registry


class Finding(NamedTuple):
    cause: str
    fix: str = ""
    evidence: tuple[str, ...] = ()  # The lines that show it.
    starts: str = "by itself"
    weak: bool = False
    despite_warning: bool = False  # RCCL reports its errors as warnings.
    at_end: int = 0  # Programs often print it and go on, so it counts only in so many last lines of a log.
    place: str = ""  # The user's own line in its traceback.


def first(scheduler: str, section: str, lines: Sequence[str], run: str = "") -> Finding | None:
    """What the first rule that matches any of the lines says."""
    return next(filter(None, (rule.apply(line, run) for rule in _rules(scheduler, section) for line in lines)), None)


def as_data(scheduler: str, section: str) -> list[dict[str, Any]]:
    """For a job, which names its own failure to a webhook."""
    return [{"patterns": rule.patterns, **rule.finding._asdict(), "fix": ""} for rule in _rules(scheduler, section)]


def each(scheduler: str, section: str, lines: Iterable[str], run: str = "") -> Iterator[tuple[int, Finding]]:
    """For each line that a rule matches, its number and what the rule says."""
    anything = re.compile("|".join(pattern for rule in _rules(scheduler, section) for pattern in rule.patterns))
    for number, line in enumerate(lines):
        if anything.search(line) and (found := first(scheduler, section, [line], run)):
            yield number, found


def boilerplate(scheduler: str) -> list[tuple[str, str, str]]:
    """For each kind, the patterns of its first line, of its last if it is a block, and of what still counts in that."""
    return [("|".join(rule.patterns), rule.until, rule.keep) for rule in _rules(scheduler, "boilerplate")]


class _Rule(NamedTuple):
    patterns: list[str]
    finding: Finding
    until: str = ""
    keep: str = ""

    def apply(self, line: str, run: str) -> Finding | None:
        if not (match := next(filter(None, (re.search(pattern, line) for pattern in self.patterns)), None)):
            return None
        cause, fix = (text.format(*match.groups(), run=run) for text in (self.finding.cause, self.finding.fix))
        return self.finding._replace(cause=cause, fix=fix, evidence=(line,))


@cache
def _rules(scheduler: str, section: str) -> list[_Rule]:
    entry, common = registry.get(scheduler), _read(folders.PACKAGE / "diagnosis")

    def build(rule: dict[str, Any]) -> _Rule:
        shared = common["findings"][rule.pop("finding")] if "finding" in rule else {}
        patterns = rule.pop("match")
        compiled = map(re.compile, [patterns] if isinstance(patterns, str) else patterns)
        if section == "boilerplate":
            block = {key: re.compile(pattern).pattern for key, pattern in rule.items()}
            return _Rule([each.pattern for each in compiled], Finding(""), **block)
        return _Rule([each.pattern for each in compiled], Finding(**shared, **rule))

    rules = list(map(build, common[section]))
    try:
        own = _read(entry.folder) if "rules" in entry.parts else {}
        if unknown := own.keys() - common.keys():
            raise ValueError(f"there is no section called {unknown.pop()}")
        return [*map(build, own.get(section, ())), *rules]
    except Exception as error:  # A plug-in's slip must not hide what the scheduler said.
        feedback.warn(f"{entry.folder / 'rules.yaml'} is left out: {type(error).__name__}: {error}")
        return rules


def _read(folder: Path) -> Any:
    return yaml.load((folder / "rules.yaml").read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
