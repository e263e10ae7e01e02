"""One job file for every cluster that you can ssh into.

run = hpckit.submit("train.yaml", cluster="rwth").wait()
run.fetch()

`__all__` here and in `hpckit.plugin` is the whole public API. The other modules are hpckit's own, and may change.
"""

from importlib import import_module

TYPE_CHECKING = False  # Importing `typing` would slow down `hpckit --help`.
if TYPE_CHECKING:
    from hpckit.api import get, status, submit
    from hpckit.errors import CallError, HpckitError, InputError, UnreachableError
    from hpckit.executor import Executor
    from hpckit.records import Job
    from hpckit.runs.planning import render
    from hpckit.runs.run import Run
    from hpckit.states import State

__version__ = "0.1.0"
__all__ = [
    "CallError",
    "Executor",
    "HpckitError",
    "InputError",
    "Job",
    "Run",
    "State",
    "UnreachableError",
    "get",
    "render",
    "status",
    "submit",
]

_HOMES = {
    "api": ("get", "status", "submit"),
    "errors": ("CallError", "HpckitError", "InputError", "UnreachableError"),
    "executor": ("Executor",),
    "records": ("Job",),
    "runs.planning": ("render",),
    "runs.run": ("Run",),
    "states": ("State",),
}


def __getattr__(name: str) -> object:
    """Each name is imported on first use, so that a command loads only what it needs."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"hpckit.{module}"), name)
    raise AttributeError(f"module 'hpckit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
