"""ARCHIVE RANKS SHARED_DIR POINT ATTEMPT: makes one point's calls. docs/protocol.md has the files' formats.

RANKS are the variables in which a launcher may have put the rank, or `none`. `check` only compares Python's version.
"""

from __future__ import annotations

import _pickle  # `pickle` would take as long to import as Python takes to start.
import faulthandler
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

MAIN = "__mp_main__"  # The script's name here. multiprocessing's children give it the same.
IMPORTING = "HPCKIT_IMPORTING"
_MOST_METRICS = 100


class _CallReader(_pickle.Unpickler):
    by_value = False

    def find_class(self, module: str, name: str) -> Any:
        if module == "cloudpickle.cloudpickle" and self.by_value:  # The very version that made the pickle.
            module = f"{__package__}.cloudpickle"
        elif module.startswith("hpckit.runtime.call."):
            module = f"{__package__}.{module.rpartition('.')[2]}"
        return super().find_class(portable(module), name)


def portable(module: str) -> str:
    """Only Python 3.13 has this one."""
    return "pathlib" if module == "pathlib._local" else module


def main() -> None:
    archive, ranks, shared, point, attempt = sys.argv[:5]
    settings = _load(archive, 0)
    if settings["python"] not in ("", "{}.{}".format(*sys.version_info)):
        sys.exit(f"The job's Python is {sys.version_info[0]}.{sys.version_info[1]}, not {settings['python']}.")
    if ranks == "check":
        return
    _CallReader.by_value = bool(settings["python"])
    run = archive.rsplit("/", 3)[0]
    stem, rank = f"{run}/returns/{point}.{attempt}", _rank(ranks)
    facts = {"script": settings["module"] or os.path.splitext(os.path.basename(settings["script"]))[0]}
    own = f"{run}/points/main/{point}"
    process = os.getpid()
    faulthandler.enable()  # So that a crash leaves the place in the log.
    try:
        _enter(settings, own if shared == f"{run}/shared" and os.path.isdir(own) else shared)
        function, assigned = _load(archive, 1)
        vars(sys.modules["__main__"]).update(assigned)
        calls = _load(archive, 2 + int(point))
        del os.environ[IMPORTING]
        if settings["constants"]:
            from . import constants

            facts["differs"] = ", ".join(constants.differences(settings["constants"]))
            if facts["differs"]:
                print(f"hpckit: warning: not as in the program that submitted: {facts['differs']}", file=sys.stderr)
        values = []
        for args, kwargs in calls:
            values.append(function(*args, **kwargs))
            if os.getpid() != process:  # The function has forked, and its child has returned too.
                os._exit(0)
        if rank == "0" and settings["chunked"]:
            publish(f"{stem}.pickle", values, dict(facts, chunked=True))
        elif rank == "0":
            publish(f"{stem}.pickle", values[0], dict(facts, metrics=_metrics(values[0])))
    except BaseException as error:
        if os.getpid() != process:
            raise
        from . import failing

        failing.report(error, f"{stem}.error", facts, has_peers=ranks != "none")
    _tell_of_threads()


def _tell_of_threads() -> None:
    """Python waits for them, rightly if one is saving a checkpoint. But one that never ends leads to a timeout."""
    threads = sys.modules["threading"].enumerate()[1:] if "threading" in sys.modules else []
    names = ", ".join(thread.name for thread in threads if not thread.daemon)
    if names:
        print(f"hpckit: the function has returned, and Python waits for its threads: {names}", file=sys.stderr)


def _rank(ranks: str) -> str:
    names = [] if ranks == "none" else ranks.split(",")
    for name in names:
        if name in os.environ:
            return os.environ[name]
    if names:
        sys.exit(f"hpckit: the launcher has set none of {', '.join(names)}, so no process knows that it is rank 0")
    return "0"


def _load(archive: str, number: int) -> Any:
    with open(archive, "rb") as file:
        file.seek(8 * number)
        file.seek(int.from_bytes(file.read(8), "big"))
        return _CallReader(file).load()


def _enter(settings: dict[str, Any], root: str) -> None:
    """Imports find what they found on the submitting machine. The archive goes last, with its stand-in for hpckit."""
    archive = sys.path.pop(0)
    own = [os.path.normpath(f"{root}/{path}") for path in settings["paths"]]
    sys.path[:] = [*own, *sys.path, archive]
    if own[1:]:  # Beyond the script's folder. A child process might else find an editable install's live files.
        os.environ["PYTHONPATH"] = ":".join([*own[1:], *filter(None, [os.environ.get("PYTHONPATH")])])
    os.environ[IMPORTING] = "1"
    sys.argv[:] = settings["argv"]
    if not settings["script"]:
        return
    module = type(sys)(MAIN)
    sys.argv[0] = module.__file__ = f"{root}/{settings['script']}"
    if settings["module"]:  # It was started with -m, and may have relative imports.
        import importlib.util

        module.__spec__ = importlib.util.find_spec(settings["module"])
        module.__package__ = settings["module"].rpartition(".")[0]
    sys.modules["__main__"] = sys.modules[MAIN] = module
    with open(module.__file__, "rb") as file:
        code = compile(file.read(), module.__file__, "exec", dont_inherit=True)
    exec(code, vars(module))


def _metrics(value: Any) -> dict[str, str]:
    """The numbers in it, as text, for `hpckit results`."""
    named: Any = [("result", value)]
    if isinstance(value, dict):
        named = value.items()
    elif isinstance(value, tuple) and len(value) <= _MOST_METRICS:
        named = zip(getattr(value, "_fields", [f"result.{n}" for n in range(len(value))]), value)
    found = {}
    for _, (name, item) in zip(range(_MOST_METRICS), named):
        try:
            number = item.item() if getattr(item, "shape", None) == () else item
        except Exception:  # No reason to lose the result.
            continue
        if (
            type(name) is str
            and len(name) <= 50
            and (type(number) is float or (type(number) is int and abs(number) < 1e99))
        ):
            found[name] = repr(number)
    return found


def dump(value: object, file: IO[bytes]) -> None:
    if _CallReader.by_value:
        from . import cloudpickle  # type: ignore[attr-defined]  # The archive has it.

        cloudpickle.dump(value, file, 4)
    else:
        _pickle.dump(value, file, 4)


def publish(path: str, value: object, facts: dict[str, Any]) -> None:
    """A pickle, and after it a line of facts that can be read without unpickling."""
    folder, _, name = path.rpartition("/")
    os.makedirs(folder, exist_ok=True)
    draft = f"{folder}/.hpckit-partial-{name}.{os.urandom(4).hex()}"
    try:
        with open(draft, "wb") as file:
            dump(value, file)
            file.write(f"\n{facts!a}".encode())
        os.rename(draft, path)
    finally:
        if os.path.exists(draft):
            os.remove(draft)
