"""Reads rules.yaml, and finds the rule for a line."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import yaml

from hpckit import folders


class Finding(NamedTuple):
    cause: str
    fix: str = ""
    evidence: tuple[str, ...] = ()  # The lines that show it.
    starts: str = "by itself"
    weak: bool = False


def first(section: str, lines: Iterable[str], run: str = "") -> Finding | None:
    """What the first rule that matches any of the lines says."""
    lines = list(lines)
    return next((found for rule in _rules()[section] for line in lines if (found := rule.apply(line, run))), None)


def each(section: str, lines: Iterable[str], run: str = "") -> Iterator[tuple[int, Finding]]:
    """For each line that a rule matches, its number and what the rule says."""
    anything = re.compile("|".join(pattern for rule in _rules()[section] for pattern in rule.patterns))
    for number, line in enumerate(lines):
        if anything.search(line) and (found := first(section, [line], run)):
            yield number, found


class _Rule(NamedTuple):
    patterns: list[str]
    finding: Finding

    def apply(self, line: str, run: str) -> Finding | None:
        if not (match := next(filter(None, (re.search(pattern, line) for pattern in self.patterns)), None)):
            return None
        cause, fix = (text.format(*match.groups(), run=run) for text in (self.finding.cause, self.finding.fix))
        return self.finding._replace(cause=cause, fix=fix, evidence=(line,))


@cache
def _rules() -> dict[str, list[_Rule]]:
    text = (folders.PACKAGE / "diagnosis" / "rules.yaml").read_text(encoding="utf-8")
    sections = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return {name: [_Rule(rule.pop("match"), Finding(**rule)) for rule in rules] for name, rules in sections.items()}
