"""Reads batch scripts as job files. Nothing in a script is ever run."""

import re
from pathlib import Path

from hpckit import registry
from hpckit.config import layers
from hpckit.config.request import Request
from hpckit.config.schema import Value, yaml_reader
from hpckit.config.schema.yaml_reader import Mapping, Node, Where

DATA_SUFFIXES = (".yaml", ".yml", ".json")


def is_script(path: Path) -> bool:
    if path.suffix.lower() in DATA_SUFFIXES or not path.is_file():  # A pipe can be read only once.
        return False
    with path.open("rb") as file:
        head = file.read(1 << 16).replace(b"\0", b"")  # UTF-16 has one in every letter.
    if path.suffix == ".sh" or re.match(rb"\W{0,3}#!", head):
        return True
    prefixes = registry.directive_prefixes().values()
    return any(re.search(rb"(?:\A\W{0,3}|[\r\n])" + re.escape(prefix.encode()), head) for prefix in prefixes)


def job_document(path: Path) -> Node:
    """The job file that a script stands for."""
    folder = start_folder(path)
    return yaml_reader.from_data({"script": str(path.absolute())}, Where(str(path), None, str(folder)))


def from_task(document: Node) -> Node:
    """A job file's document as it is, or the one that a service's own task config stands for."""
    if isinstance(document, Mapping) and {key.text for key, _ in document.pairs} & {"command", "script", "steps"}:
        return document  # Most are, and have no need of the importer.
    from hpckit.importing import tasks

    return tasks.job_document(document)


def named_scripts(request: Request) -> list[Value]:
    """The values of `script` that count: for the whole job, and for each step."""
    names = [name for name, step in (request.merged.get("steps") or {}).items() if step is not None]
    found: list[Value] = []
    for name in ["", *names]:
        parts = layers.of_step(request.layers, name)
        last = next((part["script"] for part in reversed(parts) if "script" in part), None)
        found += [last] if last and last not in found else []
    return found


def start_folder(path: Path) -> Path:
    """Where the script's relative paths start. For a scheduler that is where you stand, not where it lies."""
    folder = path.absolute().parent
    return Path.cwd() if folder.resolve().is_relative_to(Path.cwd().resolve()) or not path.is_file() else folder
