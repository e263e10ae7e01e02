"""Reads batch scripts as job files. Nothing in a script is ever run."""

import os
import re
from pathlib import Path

from hpckit import registry
from hpckit.config import clusters
from hpckit.config.schema.yaml_reader import Node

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


def job_document(path: Path, cluster: str | os.PathLike[str] | None) -> Node:
    """The job file that a script stands for on a cluster, with the script's own line numbers."""
    from hpckit.importing import conversion

    return conversion.convert(path, clusters.load(cluster)).document(conversion.start_folder(path))
