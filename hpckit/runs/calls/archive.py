"""The one file that holds a run's calls: pickles, and after them a zip of the program that makes the calls."""

import io
import marshal
import pickle
import sys
import zipfile
from importlib.util import MAGIC_NUMBER
from itertools import accumulate
from pathlib import Path

import cloudpickle

from hpckit import shell
from hpckit.runs.calls import constants
from hpckit.runs.calls.imports import Imports
from hpckit.runs.calls.pickling import Pickles

PYTHON = "{}.{}".format(*sys.version_info)
_PARTS = ("__init__", "running", "constants", "failing", "hydra_job")


def build(pickles: Pickles, imports: Imports, *, chunked: bool) -> bytes:
    settings = imports._asdict() | {
        "python": PYTHON if pickles.by_value else "",
        "chunked": chunked,
        "constants": constants.described(pickles),
        "argv": sys.argv if imports.script else [""],  # A script may parse them as it is imported.
    }
    parts = [pickle.dumps(settings, 4), pickles.function, *pickles.points]
    starts = accumulate(map(len, parts[:-1]), initial=8 * len(parts))
    return b"".join([*(start.to_bytes(8, "big") for start in starts), *parts, _program(bool(pickles.by_value))])


def _program(by_value: bool) -> bytes:
    modules = {name: shell.source(f"runtime/call/{name}.py") for name in _PARTS}
    if by_value:
        modules["cloudpickle"] = Path(cloudpickle.cloudpickle.__file__).read_text(encoding="utf-8")
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as program:
        program.writestr("__main__.py", "from hpckit_call.running import main\n\nmain()\n")
        program.writestr("hpckit.py", shell.source("runtime/call/stand_in.py"))
        for name, text in modules.items():
            program.writestr(f"hpckit_call/{name}.py", text)
        program.writestr("hpckit_call/running.pyc", _compiled(modules["running"]))
    return stream.getvalue()


def _compiled(source: str) -> bytes:
    """A zip has no cache, and each call of a map would compile it anew. Another Python passes this over."""
    unchecked_hash = (1).to_bytes(4, "little") + bytes(8)  # As in PEP 552.
    code = compile(source, "running.py", "exec", dont_inherit=True, optimize=0)
    return MAGIC_NUMBER + unchecked_hash + marshal.dumps(code)
