"""What of the running script, `__main__`, the cluster gets by importing it.

An import leaves out what stands under `if __name__ == "__main__":`, which is here called the guard.
"""

import ast
import re
import sys
import threading
import traceback
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from hpckit.runs.calls.statements import Mutation, TopStatement

GUARD = '`if __name__ == "__main__":`'
_GUARD_TEST = re.compile(r"(__name__ == '__main__'|'__main__' == __name__)( and .*)?")


class NotImportableError(Exception):
    """The job would not get the same by importing it. The message says why."""


class MainScript:
    def __init__(self, path: Path) -> None:
        self.path, self._unguarded = path, 0
        self._imported: list[TopStatement] = []
        self._guarded: list[TopStatement] = []
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.If) and is_guard(node):
                self._guarded += map(TopStatement, node.body)
                self._imported += map(TopStatement, node.orelse)
            else:
                self._imported.append(TopStatement(node))
        self._bound_under_guard = {name for each in self._guarded for name in each.binds | each.rebinds}
        self._origins = {
            alias.asname or alias.name.partition(".")[0]: getattr(node, "module", None) or alias.name
            for each in (*self._imported, *self._guarded)
            for node in ast.walk(each.node)
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }

    def imported_modules(self) -> set[str]:
        """With what `from package import name` may have given."""
        return {each for name, origin in self._origins.items() for each in (origin, f"{origin}.{name}")}

    def read_by_functions(self) -> set[str]:
        """The script's classes, and what they and its functions name, apart from those that are submitting."""
        running = {name for name, _ in _stack()}
        definitions = (each for each in self._imported if each.is_definition and not each.binds & running)
        return self._reached(name for each in definitions for name in each.binds)

    def note_use(self) -> None:
        """The line that is running uses an executor."""
        line = next((line for name, line in _stack() if name == "<module>"), 0)
        if not (self._unguarded or any(each.holds(line) for each in self._guarded)):
            self._unguarded = line

    def globals_for(self, names: Collection[str], *, shares_files: bool) -> set[str]:
        """The globals that these functions and classes may use, and that may have been assigned since the import.

        With `shares_files`, the job's import would write to the very files that this one has.
        """
        self.note_use()
        if self._unguarded:
            raise NotImportableError(
                f"{self._at(self._unguarded)} is not under {GUARD}, so an import would submit again"
            )
        if name := min(self._bound_under_guard.intersection(names), default=""):
            raise NotImportableError(f"{name} is defined under {GUARD}, which an import of {self.path.name} leaves out")
        if shares_files and (writer := next((each for each in self._imported if each.writes_files), None)):
            raise NotImportableError(f"{self._at(writer.node.lineno)} writes files, as each import of it would again")
        used = self._used(names)
        run_on_import = self._reached(name for each in self._imported for name in each.calls)
        later = (each for each in self._imported if not each.binds & run_on_import)
        assigned = self._bound_under_guard.union(*(each.rebinds for each in later))
        # Other objects may hold such a one, so a copy under its name wouldn't do.
        own = used.difference(assigned, *(each.imports for each in self._imported))
        if change := next((each for each in self._mutations(used) if each.name in own), None):
            raise NotImportableError(f"{self._at(change.line)} changes {change.name}, which an import would make anew")
        return used & assigned

    def changed_modules(self, names: Collection[str]) -> Iterator[tuple[str, str]]:
        """Each line that changes what the script has imported, and that the job won't run; with the module's name.

        `names` are those that the job imports from the script.
        """
        unrun = () if names else (change for each in self._imported for change in each.mutations)
        for change in dict.fromkeys([*self._mutations(self._used(names)), *unrun]):
            if change.name in self._origins:
                yield f"{self._at(change.line)} changes {change.name}", self._origins[change.name]

    def _at(self, line: int) -> str:
        return f"{self.path.name}:{line}"

    def _used(self, names: Collection[str]) -> set[str]:
        """A decorator or a bare statement may put a function where any other finds it."""
        running = {name for name, _ in _stack()}
        hidden = (each for each in self._imported if not each.binds or (each.is_decorated and not each.binds & running))
        used = self._reached([*names, *(name for each in hidden for name in each.reads | each.binds)])
        if used & {"globals", "eval"}:  # Those find any name.
            used = self._reached(used.union(*(each.binds - running for each in self._imported)))
        return used

    def _reached(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        while more := {name for each in self._imported if each.binds & found for name in each.reads} - found:
            found |= more
        return found

    def _mutations(self, used: Collection[str]) -> list[Mutation]:
        """Those that only this machine makes."""
        unused = (each for each in self._imported if each.is_definition and each.binds.isdisjoint(used))
        return [change for each in (*self._guarded, *unused) for change in each.mutations]


def is_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and bool(_GUARD_TEST.fullmatch(ast.unparse(node.test)))


def running() -> MainScript | None:
    """None in a notebook or at a prompt."""
    return _read(getattr(sys.modules["__main__"], "__file__", None) or "")


@cache  # An edit would move the lines.
def _read(file: str) -> MainScript | None:
    try:
        return MainScript(Path(file).absolute()) if file and not file.endswith(".ipynb") else None
    except (OSError, SyntaxError, ValueError):
        return None


def _stack() -> list[tuple[str, int]]:
    """The script's functions that the main thread is in, each with its line."""
    frame, own = sys._current_frames().get(threading.main_thread().ident or 0), vars(sys.modules["__main__"])
    frames = traceback.walk_stack(frame) if frame else ()
    return [(each.f_code.co_name, line) for each, line in frames if each.f_globals is own]
