import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way_as_the_architecture_page_says():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    level = {part: number for number, row in enumerate(rows) for part in re.findall(r"`(\w+)`", row)}
    wrong = []
    for path in (ROOT / "hpckit").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for name in imports(path) if not own.startswith("__") else ():
            package, other, *_ = [*name.split("."), "api"]  # A bare `import hpckit` is the API.
            if package == "hpckit" and other != own and level[other] >= level[own]:
                wrong.append(f"{path.relative_to(ROOT)} imports {name}")
    assert wrong == []


def test_the_trainer_and_the_toolkit_know_nothing_of_each_other():
    for package, others in (("trainer", {"hpckit"}), ("hpckit", {"trainer", "testcluster", "tests"})):
        used = {name.partition(".")[0] for path in (ROOT / package).rglob("*.py") for name in imports(path)}
        assert not used & others
