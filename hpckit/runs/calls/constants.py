"""Picks the globals whose import gives the same on any machine, so that a difference in the job means a later change.

Reading the script can't find every such change, as one through an alias or a method. This finds them as the job starts.
"""

import ast
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from hpckit.runs.calls import imports, script
from hpckit.runs.calls.pickling import Pickles
from hpckit.runtime.call import constants

_HARMLESS = {"dict", "list", "tuple", "argparse", "Namespace", "types", "SimpleNamespace", "dataclasses", "field"}


def described(pickles: Pickles) -> dict[str, tuple[list[str], dict[str, object]]]:
    """Of the script, if the job imports it, and of the user's modules that it or the call names."""
    main = script.running()
    modules = {*pickles.modules, *(main.imported_modules() if main else ())}
    names = {module: _fixed(file) for module in sorted(modules) if (file := imports.own_file(module))}
    if main and pickles.from_script:
        read = main.read_by_functions()
        names["__main__"] = [name for name in _fixed(main.path) if name in read]
    found = {module: (own, constants.describe(module, own)) for module, own in names.items() if module in sys.modules}
    return {module: pair for module, pair in found.items() if pair[1]}


@cache
def _fixed(file: Path) -> list[str]:
    """The classes and the names that are made of nothing but literals and each other. A private one may be a cache."""
    body: list[ast.stmt] = []
    with suppress(OSError, SyntaxError, ValueError):  # It may be compiled code.
        body = ast.parse(file.read_bytes()).body
    fixed: list[str] = []

    def is_fixed(statements: Iterable[ast.stmt]) -> bool:
        values = (each.value for each in statements if isinstance(each, ast.Assign | ast.AnnAssign) and each.value)
        used = {node.id for value in values for node in ast.walk(value) if isinstance(node, ast.Name)}
        return used <= {*fixed, *_HARMLESS}

    # A later `if` may choose another value for this machine.
    run = (each for each in body if not (script.is_guard(each) or isinstance(each, ast.FunctionDef | ast.ClassDef)))
    bindings = Counter(name for each in run for name in _stored(each))
    for node in body:
        if isinstance(node, ast.ClassDef) and is_fixed(node.body):
            fixed.append(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and is_fixed([node]):
            fixed += [name for name in _stored(node) if bindings[name] == 1]
    return [name for name in fixed if not name.startswith("_")]


def _stored(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
