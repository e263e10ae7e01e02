"""What of the running script, `__main__`, the cluster gets by importing it.

An import leaves out what stands under `if __name__ == "__main__":`, which is here called the guard.
"""

import ast
import re
import symtable
import sys
import threading
import traceback
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

_GUARD = re.compile(r"(__name__ == '__main__'|'__main__' == __name__)( and .*)?")
_CHANGING_METHODS = {"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "sort", "update"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Script:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._tree = ast.parse(path.read_bytes())
        self._table = symtable.symtable(ast.unparse(self._tree), str(path), "exec")
        self._guarded = [
            statement
            for node in self._tree.body
            if isinstance(node, ast.If) and _GUARD.fullmatch(ast.unparse(node.test))
            for statement in node.body
        ]
        self._bound_under_guard = {name for statement in self._guarded for name in _bound(statement)}

    def obstacle(self, name: str) -> str:
        """Why an import wouldn't give what has this name now, if it wouldn't."""
        guard = '`if __name__ == "__main__":`'
        if name in self._bound_under_guard:
            return f"{name} is defined under {guard}, which an import of {self.path.name} leaves out"
        if (line := _running_line()) and not any(
            each.lineno <= line <= (each.end_lineno or 0) for each in self._guarded
        ):
            return f"{self.path.name}:{line} is not under {guard}, so an import of it would submit again"
        return ""

    def assigned(self, names: Collection[str]) -> set[str]:
        """The globals that these functions and classes use, and that code assigns which the cluster won't run."""
        used, waiting = set(names), list(names)
        while waiting:
            name = waiting.pop()
            tables = (table for table in self._table.get_children() if table.get_name() == name)
            found = {each for table in tables for each in _globals(table)} - used
            used |= found
            waiting += found
        unused = [node for node in self._tree.body if isinstance(node, _DEFINITIONS) and node.name not in used]
        run_on_import = {
            node.id for node in _outside([*unused, *self._guarded], self._tree) if isinstance(node, ast.Name)
        }
        changed = {name for node in self._guarded for name in _changed(node)}
        for node in (each for each in unused if each.name not in run_on_import):
            tables = (table for table in self._table.get_children() if table.get_name() == node.name)
            changed |= set(_changed(node)) & {each for table in tables for each in _globals(table)}
        return (used - set(names)) & (self._bound_under_guard | changed)


def running() -> Script | None:
    """None in a notebook or at a prompt."""
    return _read(getattr(sys.modules["__main__"], "__file__", None) or "")


@cache  # An edit would move the lines.
def _read(file: str) -> Script | None:
    try:
        return Script(Path(file).absolute()) if file and not file.endswith(".ipynb") else None
    except (OSError, SyntaxError, ValueError):
        return None


def _running_line() -> int:
    """Of the script's top level, unless that has ended."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    own = vars(sys.modules["__main__"])
    lines = (
        n for each, n in traceback.walk_stack(frame) if each.f_globals is own and each.f_code.co_name == "<module>"
    )
    return next(lines, 0) if frame else 0


def _globals(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global())
    for child in table.get_children():
        yield from _globals(child)


def _outside(skipped: Collection[ast.AST], node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if child not in skipped:
            yield child
            yield from _outside(skipped, child)


def _bound(statement: ast.stmt) -> set[str]:
    symbols = symtable.symtable(ast.unparse(statement), "", "exec").get_symbols()
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}


def _changed(root: ast.AST) -> Iterator[str]:
    """The names under `global`, and those whose objects are changed in place."""
    for node in ast.walk(root):
        if isinstance(node, ast.Global):
            yield from node.names
        elif isinstance(node, ast.Attribute | ast.Subscript) and (
            not isinstance(node.ctx, ast.Load) or getattr(node, "attr", "") in _CHANGING_METHODS
        ):
            while isinstance(node, ast.Attribute | ast.Subscript):
                node = node.value
            yield from [node.id] if isinstance(node, ast.Name) else []
