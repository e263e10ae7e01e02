"""Rules in the syntax of `.gitignore`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from hpckit.transfer import globs

_SPECIAL = re.compile(r"[*?\[\\]")


class _IgnoreRule(NamedTuple):
    glob: str
    ignores: bool
    anchored: bool
    folders_only: bool


class _RuleGroup:
    """Neighbouring rules that all ignore, or all don't. Most are a name or a suffix, which need no regex."""

    def __init__(self, ignores: bool, rules: Iterable[_IgnoreRule]) -> None:
        self.ignores = ignores
        self.names: set[str] = set()
        self.paths: set[str] = set()
        self.suffixes: tuple[str, ...] = ()
        self.globs: list[tuple[bool, re.Pattern[str]]] = []
        for rule in rules:
            if not _SPECIAL.search(rule.glob):
                (self.paths if rule.anchored else self.names).add(rule.glob)
            elif not rule.anchored and rule.glob[0] == "*" and not _SPECIAL.search(rule.glob, 1):
                self.suffixes += (rule.glob[1:],)
            else:
                self.globs.append((rule.anchored, globs.compile_glob(rule.glob)))

    def matches(self, path: str, name: str) -> bool:
        if name in self.names or path in self.paths or name.endswith(self.suffixes):
            return True
        for anchored, glob in self.globs:  # noqa: SIM110 (a generator doubles the cost of a scan)
            if glob.fullmatch(path if anchored else name):
                return True
        return False


class Rules:
    def __init__(self, lines: Iterable[str] = ()) -> None:
        self._rules = [rule for line in lines if (rule := _parse(line))]
        self._for_folders = _groups(self._rules)
        self._for_files = _groups([rule for rule in self._rules if not rule.folders_only])

    @classmethod
    def read(cls, path: str | Path) -> Rules:
        try:
            text = Path(path).read_bytes().decode("utf-8-sig", "surrogateescape")
        except OSError:
            return cls()
        return cls(text.replace("\r\n", "\n").split("\n"))

    @classmethod
    def typed(cls, patterns: Iterable[str]) -> Rules:
        """People write `./data`, which git would never match."""
        return cls(pattern[1:] if pattern.startswith("./") else pattern for pattern in patterns)

    def __bool__(self) -> bool:
        return bool(self._rules)

    def match(self, path: str, is_folder: bool) -> bool | None:
        """What the last rule that matches says: false for a `!` rule, and None if there is none."""
        name = path.rpartition("/")[2]
        for group in self._for_folders if is_folder else self._for_files:
            if group.matches(path, name):
                return group.ignores
        return None

    def covers(self, path: str, is_folder: bool) -> bool:
        """Whether the path, or a folder above it, matches."""
        while path and self._rules:
            if self.match(path, is_folder):
                return True
            path, is_folder = path.rpartition("/")[0], True
        return False

    def reaches_into(self, folder: str, *, by_name: bool) -> bool:
        """Whether a rule could match below `folder`. With `by_name`, it must spell the folder out."""
        rules = [rule for rule in self._rules if rule.ignores]
        if by_name:
            return any(rule.glob.startswith(folder + "/") for rule in rules)
        return any(not rule.anchored or _leads_through(rule.glob, folder) for rule in rules)


def _leads_through(glob: str, folder: str) -> bool:
    steps, names = glob.split("/"), folder.split("/")
    for step, name in zip(steps, names, strict=False):
        if step == "**":
            return True
        if not globs.compile_glob(step).fullmatch(name):
            return False
    return len(steps) > len(names)


def _parse(line: str) -> _IgnoreRule | None:
    glob = line.rstrip(" ")
    if (len(glob) - len(glob.rstrip("\\"))) % 2:
        if glob == line:
            return None
        glob += " "
    if glob.startswith("#"):
        return None
    ignores, folders_only = not glob.startswith("!"), glob.endswith("/")
    glob = glob.removeprefix("!").removesuffix("/")
    anchored, glob = "/" in glob, glob.removeprefix("/")
    return _IgnoreRule(glob, ignores, anchored, folders_only) if glob else None


def _groups(rules: list[_IgnoreRule]) -> list[_RuleGroup]:
    return [_RuleGroup(ignores, run) for ignores, run in groupby(reversed(rules), lambda rule: rule.ignores)]
