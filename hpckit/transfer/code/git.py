"""What git knows about a folder. Without git installed, its ignore files still count."""

from __future__ import annotations

import os
import subprocess
from bisect import bisect_left
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hpckit.transfer.gitignore import Rules


class Repository:
    """A working tree, or a folder outside git that is treated as one."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self._real = (top / ".git").exists()

    @cached_property
    def commit(self) -> str:
        return self._ask("rev-parse", "--verify", "--quiet", "HEAD").strip() if self._real else ""

    def describe(self, commit: str) -> str:
        """As setuptools-scm asks for it, such as v1.2-3-gabcdef0. Empty if no tag leads up to the commit."""
        return self._ask("describe", "--tags", "--long", "--match=*[0-9]*", "--", commit).strip() if self._real else ""

    def changed(self, prefix: str) -> list[str] | None:
        """The tracked paths in this folder that differ from the commit, from the top. None if git can't tell."""
        if not self.commit:
            return None
        # A repository's own filters are programs too. Without them, a filtered file that was touched counts as changed.
        keys = self._ask("config", "--local", "--includes", "--name-only", "--get-regexp", r"^filter\.").splitlines()
        options = [word for key in keys for word in ("-c", f"{key}=")]
        status = ("status", "--porcelain", "-z", "--branch", "-uno", "--no-renames", "--ignore-submodules=dirty")
        reply = self._ask("--no-optional-locks", "--literal-pathspecs", *options, *status, "--", prefix or ".")
        return [line[3:] for line in reply.split("\0")[1:-1]] if reply else None

    def tracks(self, path: str) -> bool:
        """Whether git tracks this file, or a file in this folder. No ignore rule applies to those."""
        return self._next(path) == path or self._next(path + "/").startswith(path + "/")

    def excludes(self) -> list[Rules]:
        """The rules from outside the working tree, strongest first."""
        private = ".git/info/exclude"
        if (self.top / ".git").is_file():
            private = self._ask("rev-parse", "--git-path", "info/exclude").strip()
        personal = self._ask("config", "--path", "core.excludesFile").strip()
        default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
        return [Rules.read(self.top / private), Rules.read(self.top / (personal or default))]

    @cached_property
    def _tracked(self) -> list[str]:
        return sorted(self._ask("ls-files", "-z").split("\0")) if self._real else []

    def _next(self, path: str) -> str:
        position = bisect_left(self._tracked, path)
        return self._tracked[position] if position < len(self._tracked) else ""

    def _ask(self, *arguments: str) -> str:
        # A repository's own configuration could otherwise name a program for git to run.
        command = ["git", "-C", str(self.top), "-c", "core.fsmonitor=", *arguments]
        try:
            reply = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        except OSError:
            return ""
        return os.fsdecode(reply.stdout) if reply.returncode == 0 else ""


class Scope(NamedTuple):
    """The ignore rules that hold in one folder."""

    repository: Repository
    prefix: str  # The folder's path in the repository, with a final slash unless it is the top.
    layers: tuple[tuple[int, Rules], ...]  # Strongest first, each with the length of its own prefix.

    @classmethod
    def at_top(cls, top: Path) -> Scope:
        repository = Repository(top)
        return cls(repository, "", tuple((0, rules) for rules in repository.excludes() if rules))

    @classmethod
    def around(cls, root: Path) -> Scope:
        """The scope of `root`, but for its own `.gitignore`."""
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
        scope, folder = cls.at_top(top), top
        for name in root.relative_to(top).parts:
            scope = scope.with_rules_of(folder)
            # A home folder under git often ignores `*`, which says nothing about a project in it.
            if scope.ignores(name, True) and not scope.tracks(name):
                return cls.at_top(root)
            scope, folder = scope.inside(name), folder / name
        return scope

    def with_rules_of(self, folder: str | Path) -> Scope:
        rules = Rules.read(Path(folder, ".gitignore"))
        return self._replace(layers=((len(self.prefix), rules), *self.layers)) if rules else self

    def inside(self, name: str) -> Scope:
        return Scope(self.repository, f"{self.prefix}{name}/", self.layers)

    def ignores(self, name: str, is_folder: bool) -> bool:
        path = self.prefix + name
        for start, rules in self.layers:
            ignored = rules.match(path[start:], is_folder)
            if ignored is not None:
                return ignored
        return False

    def tracks(self, name: str) -> bool:
        return self.repository.tracks(self.prefix + name)
