"""Which files of a project count as its code."""

import os
from collections.abc import Sequence
from pathlib import Path

from hpckit import feedback
from hpckit.errors import InputError
from hpckit.formatting import show_names
from hpckit.transfer import listing
from hpckit.transfer.code.git import Repository, Scope
from hpckit.transfer.gitignore import Rules
from hpckit.transfer.listing import FOLDER, LINK, OTHER, FileEntry, Listing

_NEVER = frozenset({".git", "__pycache__", "hpckit-out", ".env"})
_HARMLESS = (".example", ".sample", ".template")
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})

# What holds for a folder's contents, unless a rule names them.
_SHIPPED, _INCLUDED, _IGNORED, _BARRED = range(4)

# Why something is left out.
GIT_IGNORED, EXCLUDED = "git ignores it", "code.exclude names it"
ENVIRONMENT, PRIVATE, CLUTTER = "it is a Python environment", "it may hold secrets", "it is never shipped"


class Project:
    def __init__(self, root: Path, *, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        self.root = root.resolve()
        self.files: Listing = {}
        self.left_out: dict[str, str] = {}  # With why. A folder's name ends in a slash, and stands for all in it.
        self._nested: dict[str, tuple[Repository, str]] = {}  # Submodules, by folder.
        self._include = Rules.typed(include)
        self._exclude = Rules.typed(exclude)
        try:
            scope = self._scope = Scope.around(self.root)
            self.repository = scope.repository
            self._walk(str(self.root), "", scope, _SHIPPED, (self.root,))
        except OSError as error:
            raise InputError(
                f"can't read {error.filename}: {error.strerror}", "mend that, or list it under code.exclude"
            ) from None
        for pattern in (pattern for pattern in include if not pattern.startswith("!")):
            rules = Rules.typed([pattern])
            if not any(rules.match(name, entry.kind == FOLDER) for name, entry in self.files.items()):
                feedback.warn(f"code.include: nothing that is shipped from {self.root} matches {pattern}")
        if dead := [name for name, entry in self.files.items() if entry.kind == LINK and self._is_dead(entry)]:
            feedback.warn(
                f"these links lead to files that aren't shipped:{show_names(dead, 5)}\n"
                "  unless an input or the job supplies them, add them to code.include, or run `git annex get`"
            )

    def ignores(self, folder: str) -> bool:
        """Whether git would ignore a top-level folder of this name, which need not exist."""
        return self._scope.with_rules_of(self.root).ignores(folder, True)

    def uncommitted(self) -> list[str] | None:
        """What is shipped otherwise than its commit has it, and what was deleted. None if git can't tell."""
        repositories = {"": (self.repository, self._scope.prefix)} | self._nested
        changed: set[str] = set()
        for folder, (repository, prefix) in repositories.items():
            if (paths := repository.changed(prefix)) is None and not folder:
                return None
            changed.update(folder + path.removeprefix(prefix) for path in paths or ())
        deleted = {name for name in changed if not os.path.lexists(self.root / name)}
        names = {
            name
            for name in changed
            if name in self.files or (name in deleted and not self._exclude.covers(name, False))
        }
        for name in (name for name, entry in self.files.items() if entry.kind != FOLDER or f"{name}/" in self._nested):
            folder = next((up for up in listing.parents(name) if f"{up}/" in self._nested), "") if self._nested else ""
            repository, prefix = repositories[folder and f"{folder}/"]
            if not repository.tracks(prefix + name.removeprefix(folder and f"{folder}/")):
                names.add(name)
        return sorted(names)

    def _walk(self, folder: str, prefix: str, scope: Scope, state: int, trees: tuple[Path, ...]) -> None:
        """`trees` holds the root, and each folder outside it that a link has led to on the way here."""
        with os.scandir(folder) as found:
            children = {child.name: child for child in found}
        if prefix and ".git" in children:
            scope = Scope.at_top(Path(folder))
            self._nested[prefix] = scope.repository, ""
        if ".gitignore" in children:
            scope = scope.with_rules_of(folder)
        for name, child in children.items():
            path, is_folder = prefix + name, child.is_dir(follow_symlinks=False)
            if self._exclude and self._exclude.match(path, is_folder):
                self.left_out[path + "/" * is_folder] = EXCLUDED
                continue
            own_state = self._classify(child, path, is_folder, scope, state)
            wanted = own_state in (_SHIPPED, _INCLUDED) or (own_state == _IGNORED and scope.tracks(name))
            if not wanted and not (is_folder and self._include.reaches_into(path, by_name=own_state == _BARRED)):
                self.left_out[path + "/" * is_folder] = _why(child, own_state)
                continue
            try:
                entry = listing.entry(child.path, child.stat(follow_symlinks=False))
            except FileNotFoundError:
                continue
            if entry.kind == LINK:
                entry = self._resolve(path, entry, trees)
                if entry.kind == FOLDER and self._exclude.match(path, True):
                    self.left_out[f"{path}/"] = EXCLUDED
                    continue
            count, count_left_out = len(self.files), len(self.left_out)
            if entry.kind == FOLDER and is_folder:
                self._walk(entry.path, path + "/", scope.inside(name), own_state, trees)
            elif entry.kind == FOLDER:
                target = Path(entry.path)
                self._walk(entry.path, path + "/", Scope.around(target), _SHIPPED, (*trees, target))
            if entry.kind != OTHER and (wanted or len(self.files) > count):
                self.files[path] = entry
            elif entry.kind == FOLDER:  # It was only searched for what is included.
                while len(self.left_out) > count_left_out:
                    self.left_out.popitem()
                self.left_out[f"{path}/"] = _why(child, own_state)

    def _classify(self, child: os.DirEntry[str], path: str, is_folder: bool, scope: Scope, state: int) -> int:
        name = child.name
        named = self._include.match(path, is_folder) if self._include else None
        if named:
            return _INCLUDED
        if (
            state == _BARRED
            or name in _NEVER
            or (name.startswith((".env.", listing.PARTIAL)) and not name.endswith(_HARMLESS))
            or (is_folder and any(os.path.lexists(f"{child.path}/{mark}") for mark in _ENVIRONMENT_MARKS))
        ):
            return _BARRED
        if state == _INCLUDED:
            return _INCLUDED if named is None else _IGNORED
        return _IGNORED if state == _IGNORED or scope.ignores(name, is_folder) else _SHIPPED

    def _resolve(self, name: str, link: FileEntry, trees: tuple[Path, ...]) -> FileEntry:
        """A link within the code stays a link. A relative one that leaves it would dangle on the cluster,
        so its target travels instead. An absolute one names a place, which the cluster may have too."""
        target = Path(os.path.realpath(link.path))
        if _is_annexed(target) and target.is_file():
            return listing.entry(str(target), target.stat())
        if target.is_relative_to(trees[-1]):
            inside = os.path.relpath(target, os.path.realpath(Path(link.path).parent))
            return link._replace(link=inside.replace(os.sep, "/"))
        if not os.access(target, os.F_OK) or any(tree.is_relative_to(target) for tree in trees):
            return link
        if Path(link.link).is_absolute():
            feedback.note(f"{name} is shipped as a link to {link.link}, without what it points to")
            return link
        if any((target / mark).exists() for mark in _ENVIRONMENT_MARKS):
            return link
        return listing.entry(str(target), target.stat())

    def _is_dead(self, link: FileEntry) -> bool:
        """Whether it leads to something that only this machine has, or to content that git-annex hasn't got."""
        target = Path(os.path.realpath(link.path))
        if _is_annexed(target) or not (target.is_relative_to(self.root) and os.access(target, os.F_OK)):
            return _is_annexed(target)
        return target != self.root and target.relative_to(self.root).as_posix() not in self.files


def _why(child: os.DirEntry[str], state: int) -> str:
    if any(os.path.lexists(f"{child.path}/{mark}") for mark in _ENVIRONMENT_MARKS):
        return ENVIRONMENT
    if state == _BARRED:
        return PRIVATE if child.name.startswith(".env") else CLUTTER
    return GIT_IGNORED


def _is_annexed(path: Path) -> bool:
    """git-annex and DataLad keep a file's contents in the repository, and a link in its place."""
    return ".git" in path.parts and "/annex/objects/" in path.as_posix()
