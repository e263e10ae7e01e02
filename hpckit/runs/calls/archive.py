"""The one file that holds a run's calls: pickles, and after them a zip of the program that makes the calls."""

import io
import pickle
import sys
import zipfile
from itertools import accumulate
from pathlib import Path

import cloudpickle

from hpckit import shell
from hpckit.runs.calls.imports import Imports
from hpckit.runs.calls.pickling import Pickles

PYTHON = "{}.{}".format(*sys.version_info)
_PARTS = ("__init__", "running", "failing", "hydra_job")


def build(pickles: Pickles, imports: Imports, *, chunked: bool) -> bytes:
    settings = imports._asdict() | {
        "python": PYTHON if pickles.by_value else "",
        "chunked": chunked,
        "argv": sys.argv if imports.script else [""],  # A script may parse them as it is imported.
    }
    parts = [pickle.dumps(settings, 4), pickles.function, *pickles.points]
    starts = accumulate(map(len, parts[:-1]), initial=8 * len(parts))
    return b"".join([*(start.to_bytes(8, "big") for start in starts), *parts, _program(bool(pickles.by_value))])


def _program(by_value: bool) -> bytes:
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as program:
        program.writestr("__main__.py", "from hpckit_call.running import main\n\nmain()\n")
        program.writestr("hpckit.py", shell.source("runtime/call/stand_in.py"))
        for name in _PARTS:
            program.writestr(f"hpckit_call/{name}.py", shell.source(f"runtime/call/{name}.py"))
        if by_value:
            program.writestr("hpckit_call/cloudpickle.py", Path(cloudpickle.cloudpickle.__file__).read_bytes())
    return stream.getvalue()
