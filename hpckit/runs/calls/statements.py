"""What a statement at a script's top level does with the script's globals."""

import ast
import re
import symtable
from collections.abc import Iterator
from typing import NamedTuple

_CHANGING_METHODS = {"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "sort", "update"}
_WRITING_CALLS = {"write_text", "write_bytes", "to_csv", "savetxt", "rmtree", "unlink", "FileHandler"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Mutation(NamedTuple):
    """Such as `CONFIG["lr"] = 0.1`, or `CONFIG.update(...)`."""

    name: str
    line: int


class TopStatement:
    def __init__(self, node: ast.stmt) -> None:
        table = symtable.symtable(ast.unparse(node), "", "exec")
        top, inner = table.get_symbols(), [each for child in table.get_children() for each in _globals(child)]
        self.node, self.is_definition = node, isinstance(node, (*_FUNCTIONS, ast.ClassDef))
        self.is_decorated = bool(getattr(node, "decorator_list", ()))
        self.imports = {each.get_name() for each in top if each.is_imported()}
        self.binds = {each.get_name() for each in top if each.is_assigned()} | self.imports
        self.rebinds = {each.get_name() for each in inner if each.is_assigned()}  # Under `global`, once it is called.
        self.reads = {each.get_name() for each in (*top, *inner) if each.is_referenced()}
        self.mutations = [each for each in _mutations(node) if each.name in self.reads]
        calls = [each for each in _run_at_once(node) if isinstance(each, ast.Call)]
        self.calls = {each.func.id for each in calls if isinstance(each.func, ast.Name)}
        self.writes_files = any(map(_writes, calls))

    def holds(self, line: int) -> bool:
        return self.node.lineno <= line <= (self.node.end_lineno or 0)


def _globals(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    yield from (symbol for symbol in table.get_symbols() if symbol.is_global())
    for child in table.get_children():
        yield from _globals(child)


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    if not isinstance(node, _FUNCTIONS):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _run_at_once(child)


def _writes(call: ast.Call) -> bool:
    name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
    words = (str(getattr(each, "value", "")) for each in (*call.args, *(keyword.value for keyword in call.keywords)))
    has_mode = name in ("open", "basicConfig") and any(re.fullmatch(r"[wx][bt+]*", word) for word in words)
    return has_mode or name in _WRITING_CALLS


def _mutations(root: ast.AST) -> Iterator[Mutation]:
    for node in ast.walk(root):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "setattr" and node.args:
            changed = node.args[0]
        elif isinstance(node, ast.Attribute | ast.Subscript) and (
            not isinstance(node.ctx, ast.Load) or getattr(node, "attr", "") in _CHANGING_METHODS
        ):
            changed = node.value
        else:
            continue
        while isinstance(changed, ast.Attribute | ast.Subscript):
            changed = changed.value
        if isinstance(changed, ast.Name):
            yield Mutation(changed.id, changed.lineno)
