"""Finds or builds the venv of `environment.install`, and prints its path.

    build_venv.py STEP conda|plain requirements|project PATH [EXTRA]...

It lies in a submission's folder, and runs on the Python that the job's modules give. That may be as old as
3.6, and has no hpckit. The exit status is 2 for bad input.
"""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote

from .contents import ESSENTIAL, freshen, installed, list_contents, listed, missing, recorded, site_packages

METADATA = ("pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "uv.toml", "requirements*.txt", "requirements/*.txt")
HEARTBEAT, ABANDONED = 5, 90  # Seconds. NFS may show an old mtime for a minute.
RECHECK = 600  # Seconds for which one job's check of the venv stands for its step's other jobs.


class BuildError(Exception):
    """Takes the exit status and the message."""


class Recipe:
    def __init__(self, code: Path, base: str, kind: str, path: str, *extras: str) -> None:
        self.code, self.on_conda, self.is_project = code.resolve(), base == "conda", kind == "project"
        self.name, self.source, self.extras = path, (code / path).resolve(), sorted(extras)
        self.files: "dict[Path, bytes]" = {}  # noqa: UP037

    def key(self) -> str:
        """Stands for all that decides the venv."""
        wanted = [self.source / "pyproject.toml", self.source / "setup.py"] if self.is_project else [self.source]
        if not any(path.is_file() for path in wanted):
            what = f"pyproject.toml or setup.py in {self.name}" if self.is_project else f"file {self.name}"
            raise BuildError(2, f"the shipped code has no {what}; paths count from the folder that `code` names")
        self._collect(self.source, live=True)
        python = [os.path.realpath(sys.executable), sys.version, platform.machine(), platform.libc_ver()]
        loaded = [os.environ.get("LOADEDMODULES"), self.on_conda and os.environ.get("CONDA_PREFIX")]
        files = [(os.path.relpath(p, self.code), hashlib.sha256(b).hexdigest()) for p, b in sorted(self.files.items())]
        facts = [python, loaded, files, self.is_project, self.name, self.extras, (self.source / "src").is_dir()]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

    def _collect(self, path: Path, live: bool) -> None:
        """A `live` package is imported from the run's code, so only its metadata counts. Any other is copied."""
        path = path.resolve()
        if path.is_dir():
            live = live or path == self.code
            for pattern in METADATA if live else ["**/*"]:
                for file in filter(Path.is_file, path.glob(pattern)):
                    if not re.search(r"(^|/)(build|__pycache__|[^/]*\.egg-info)/", str(file.relative_to(path))):
                        self._collect(file, live)
        elif path.is_file() and path not in self.files:
            self.files[path] = path.read_bytes()
            if live and path.suffix not in (".toml", ".py", ".cfg"):
                self._follow(path, self.files[path].decode("utf-8-sig", "replace"))

    def _follow(self, path: Path, text: str) -> None:
        """Collect what a lock file or a requirements file points to."""
        if path.name == "uv.lock":
            for how, name in re.findall(r'\b(editable|virtual|directory|path) = "(.+?)"', text):
                self._collect(path.parent / name, live=how in ("editable", "virtual"))
            return
        for name in re.findall(r"(?m)^\s*(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", text):
            self._collect(path.parent / name, live=True)
        for editable, name in re.findall(r"(?m)^\s*(-e *|--editable[ =])?(?:\S+ *@ *)?(?:file:)?([\w./+-]+)", text):
            if not name.startswith("/") and (editable or re.search(r"^\.|/|\.(whl|gz|zip)$", name)):
                self._collect(self.code / name, live=bool(editable))

    def commands(self, venv: Path) -> "Iterator[list[object]]":
        """Each is run before the next is asked for."""
        uv, python = shutil.which("uv"), venv / "bin/python"
        maker = [uv, "venv", "--python", sys.executable] if uv else [sys.executable, "-m", "venv"]
        yield [*maker, *(["--system-site-packages"] if self.on_conda else []), venv]
        locked = self.source / "uv.lock" in self.files
        if not uv and (locked or b"[tool.uv" in self._pyproject):  # pip would ignore both.
            yield [python, "-m", "pip", "install", "--target", venv / "tools", "uv"]
            uv = str(venv / "tools/bin/uv")
        install = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
        extras = [f"--extra={extra}" for extra in self.extras]
        if not self.is_project:
            yield [*install, "-r", self.source]
        elif locked:
            yield [uv, "sync", "--locked", "--no-dev", "--python", python, *extras]
        elif self._is_package():
            yield [*install, "-e", f".[{','.join(self.extras)}]".replace("[]", "")]
        elif uv:
            yield [*install, "-r", "pyproject.toml", *extras]
        else:
            yield [*install, "pip", *self._dependencies(venv)]  # With pip itself, the list is never empty.

    @property
    def _pyproject(self) -> bytes:
        return self.files.get(self.source / "pyproject.toml", b"")

    def _is_package(self) -> bool:
        buildable = b"[build-system]" in self._pyproject or (self.source / "setup.py").exists()
        return buildable and not re.search(rb"(?m)^package *= *false", self._pyproject)

    def _dependencies(self, venv: Path) -> "Iterator[str]":
        """pip can't read these from a project that has nothing to build."""
        sys.path.append(str(site_packages(venv)))
        toml = import_module("tomllib" if sys.version_info >= (3, 11) else "pip._vendor.tomli")
        try:
            project = toml.loads(self._pyproject.decode())["project"]
            name, optional = project["name"], project.get("optional-dependencies", {})
        except (ValueError, KeyError) as error:
            raise BuildError(2, f"pyproject.toml needs a valid [project] table with a name: {error}") from None
        wanted = [*project.get("dependencies", []), *(f"{name}[{extra}]" for extra in self.extras)]
        for entry in wanted:
            # One extra may name another. pip would look for the project in the index.
            own = re.match(re.escape(name) + r" *\[(.+?)]", entry)
            for extra in re.findall(r"[\w.-]+", own[1]) if own else []:
                wanted += [more for more in optional[find_extra(extra, list(optional))] if more not in wanted]
            if not own:
                yield entry

    def detach(self, venv: Path) -> None:
        """Keep the commands and metadata of the code's own packages, but import them from each run's code."""
        site = site_packages(venv)
        folders = [self.source] if self.is_project else []
        for file in site.glob("*.pth"):
            lines = file.read_text("utf-8").splitlines()
            own = [line for line in lines if self.code in (Path(line), *Path(line).parents)]
            if own:
                folders += [Path(line) for line in own]
                file.unlink()  # It may be a hard link into uv's cache.
                file.write_text("".join(f"{line}\n" for line in lines if line not in own), "utf-8")
        for file in site.glob("*.dist-info/direct_url.json"):
            origin = json.loads(file.read_text("utf-8"))
            folder = Path(unquote(origin["url"].replace("file://", "", 1)))
            if folder == self.source:  # The installers only warn of an unknown extra.
                offered = re.findall(r"(?m)^Provides-Extra: (\S+)", file.with_name("METADATA").read_text("utf-8"))
                for extra in self.extras:
                    find_extra(extra, offered)
            if folder == self.code or (self.code in folder.parents and origin.get("dir_info", {}).get("editable")):
                folders += [*filter(Path.is_dir, [folder / "src"]), folder]
                remove_modules(file.parent)
        names = sorted({os.path.relpath(folder, self.code) for folder in folders}, reverse=True)
        # Launchers hand this variable to every rank, which they don't do with PYTHONPATH.
        add = "import os, sys; sys.path.append(os.path.join(os.getenv('HPCKIT_SHARED_DIR', ''), {!a}))\n"
        (site / "hpckit.pth").write_text("".join(map(add.format, names)))


def find_extra(extra: str, offered: "list[str]") -> str:
    for name in offered:
        if re.split(r"[-_.]+", name.lower()) == re.split(r"[-_.]+", extra.lower()):
            return name
    raise BuildError(2, f"the project has no extra {extra}; it has {', '.join(offered) or 'none'}")


def remove_modules(dist_info: Path) -> None:
    for name in recorded(dist_info):
        if not name.startswith(("../", dist_info.name)):
            with suppress(OSError):
                (dist_info.parent / name).unlink()
                # An empty folder would still be importable.
                os.removedirs((dist_info.parent / name).parent)


def build(recipe: Recipe, link: Path) -> None:
    """A venv can't be moved, so it is built under a name of its own, and a link to it says that it is done.

    The one that the link led to stays, since jobs may be running in it.
    """
    draft, log = link.with_suffix(".draft"), link.with_suffix(".log")
    discard(draft)  # Of a build that was killed.
    venv = Path(tempfile.mkdtemp(prefix=f"{link.name}.", dir=link.parent))
    draft.symlink_to(venv.name)
    try:
        done = install(recipe, venv, log)
        # uv trusts its cache, which a purge may have thinned out too.
        if missing(venv, installed) if done else re.search(rb"(?s)archive-v\d.*No such file", log.read_bytes()):
            shutil.rmtree(venv)
            done = install(recipe, venv, log, UV_NO_CACHE="1")
        if not done:
            tail = "\n".join(log.read_text("utf-8", "replace").splitlines()[-40:])
            raise BuildError(1, f"the venv could not be built. The end of {log}:\n{tail}")
        recipe.detach(venv)
        freshen(venv)
        list_contents(venv)
        draft.replace(link)
    finally:
        discard(draft)


def discard(draft: Path) -> None:
    if draft.is_symlink():
        shutil.rmtree(draft.resolve(), ignore_errors=True)
        draft.unlink()


def install(recipe: Recipe, venv: Path, log: Path, **more: str) -> bool:
    variables = dict(os.environ, UV_PROJECT_ENVIRONMENT=str(venv), VIRTUAL_ENV=str(venv), NO_COLOR="1", **more)
    variables["PIP_USE_PEP517"] = "1"  # Older pips otherwise leave no record of where a package came from.
    folder = recipe.source if recipe.is_project else recipe.code
    before, status = by_products(recipe), 0
    with log.open("w", encoding="utf-8", buffering=1) as output:
        for command in recipe.commands(venv):
            argv = [str(part) for part in command]
            print("$", *argv, file=output)
            status = subprocess.call(argv, cwd=folder, env=variables, stdout=output, stderr=output)
            if status:
                break
    for path in by_products(recipe) - before:
        shutil.rmtree(path, ignore_errors=True)
    return status == 0


def by_products(recipe: Recipe) -> "set[Path]":
    """setuptools leaves folders in the code, which `fetch` would take for results."""
    homes = {path.parent for path in recipe.files if path.name in ("pyproject.toml", "setup.py")}
    return {path for home in homes for name in ("*.egg-info", "src/*.egg-info", "build") for path in home.glob(name)}


@contextmanager
def holding(lock: Path) -> "Iterator[None]":
    """One builder at a time. Neither flock nor two machines' clocks can be trusted, so the holder keeps touching."""
    seen, since = 0.0, time.monotonic()
    while True:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        with suppress(FileNotFoundError):
            if seen != lock.stat().st_mtime:
                seen, since = lock.stat().st_mtime, time.monotonic()
            if time.monotonic() - since > ABANDONED or any(map(has_died, lock.iterdir())):
                shutil.rmtree(lock, ignore_errors=True)
        time.sleep(0.5)
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT):
            with suppress(OSError):
                os.utime(lock)

    threading.Thread(target=beat, daemon=True).start()
    try:
        (lock / f"{os.getpid()}@{platform.node()}").touch()
        yield
    finally:
        done.set()
        shutil.rmtree(lock, ignore_errors=True)


def has_died(holder: Path) -> bool:
    pid, _, host = holder.name.partition("@")
    try:
        if host == platform.node():
            os.kill(int(pid), 0)
    except OSError:
        return True
    return False


def is_still_whole(link: Path, checked: Path) -> bool:
    """A sweep's points share one check."""
    if checked.exists() and abs(time.time() - checked.stat().st_mtime) < RECHECK:
        return all((link / name).exists() for name in ESSENTIAL)
    if missing(link, listed):
        return False
    with suppress(OSError):
        checked.touch()
    return True


def find_or_build(step: str, *arguments: str) -> Path:
    submission = Path(sys.argv[0]).absolute().parent
    run = submission.parents[1]
    envs = run.parents[1] / "envs"
    # The job takes what the login node built, even if its own modules' paths differ. `clean` reads this too.
    note = run / "venvs" / f"{submission.name}.{step}.{platform.machine()}"
    key = note.read_text().strip() if note.exists() else ""
    if not key or not is_still_whole(envs / key, note.with_name(f"{note.name}.checked")):
        recipe = Recipe(run / "shared", *arguments)
        key = recipe.key()
        envs.mkdir(mode=0o700, exist_ok=True)
        note.parent.mkdir(exist_ok=True)
        note.write_text(f"{key}\n")
        if missing(envs / key, listed):
            with holding(envs / f"{key}.lock"):
                lost = missing(envs / key, listed)
                if lost and (envs / key).is_symlink():
                    print(f"hpckit: the venv had lost {lost}; unpinned packages may change version", file=sys.stderr)
                if lost:
                    build(recipe, envs / key)
                    print(f"hpckit: built the venv {envs / key}", file=sys.stderr)
        for name in ("poetry.lock", "pdm.lock", "pylock.toml"):
            if (recipe.source / name).exists() and not (recipe.source / "uv.lock").exists():
                print(f"hpckit: {name} is not used; to pin versions, export it to requirements.txt", file=sys.stderr)
    return envs / key


if __name__ == "__main__":
    try:
        print(find_or_build(*sys.argv[1:]))
    except (BuildError, OSError) as problem:
        status, message = problem.args if isinstance(problem, BuildError) else (1, problem)
        print(f"environment.install: {message}", file=sys.stderr)
        sys.exit(status)
