"""A new Paramiko may change any private name, so one file has to show all that hpckit relies on."""

import ast
import re

import pytest

from hpckit import folders

PRIVATE = folders.PACKAGE / "transports/ssh/fabric/private.py"
LIBRARY = re.compile(r"\b(paramiko|fabric)\b")


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name != "_replace"  # A NamedTuple's.


def names_in(tree):
    for node in ast.walk(tree):
        name = getattr(node, "attr", None) or getattr(node, "id", None) or getattr(node, "name", None)
        if name and is_private(name):
            yield name


def private_uses(source):
    """Those of other objects, of a subclass of the libraries', in an import, and those that private.py sets."""
    tree = ast.parse(source)
    yield from set(names_in(tree)) & set(re.findall(r"\b(_\w+) = ", PRIVATE.read_text()))
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and is_private(node.attr) and ast.unparse(node.value) != "self":
            yield node.attr
        elif isinstance(node, ast.ClassDef) and re.search(r"paramiko|fabric|Gcm", ast.unparse(node.bases)):
            yield from (name for statement in node.body for name in names_in(statement))
        elif isinstance(node, ast.Import | ast.ImportFrom) and LIBRARY.search(text := ast.unparse(node)):
            yield from re.findall(r"\b_\w+", text)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "setattr"):
            yield from re.findall(r"^'(_\w+)", ast.unparse(node.args[1]))


def test_only_one_file_uses_the_private_names_of_paramiko_and_fabric():
    sources = {path: path.read_text() for path in folders.PACKAGE.rglob("*.py") if path != PRIVATE}
    users = {path: text for path, text in sources.items() if re.search(r"(import|from) (paramiko|fabric)\b", text)}
    assert len(users) >= 5
    assert [(path.name, name) for path, text in users.items() for name in private_uses(text)] == []


@pytest.mark.parametrize(
    "source",
    [
        "self._transport._send_message(m)",
        "self._handler_table = {}",
        "class Mine(paramiko.Transport):\n  _preferred_macs = ()",
        "from paramiko._version import x",
        "getattr(channel, '_pipe')",
    ],
)
def test_each_kind_of_use_is_seen(source):
    assert list(private_uses(source))
