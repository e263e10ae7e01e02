"""Writes the bundled examples out as projects of the user's own."""

from pathlib import Path

from hpckit import folders
from hpckit.errors import HpckitError, InputError

# The first of each is the one to start with.
JOB_FILES = {"digits": ("train.yaml",), "autoencoder": ("autoencoder.yaml",), "unet": ("unet-mpi4py.yaml", "unet.yaml")}


def write(name: str, folder: Path) -> list[Path]:
    """Write the example into `folder`, and give its files, the job file first. It never changes an existing one."""
    if name not in JOB_FILES:
        raise InputError(f"there is no example {name!r}", f"choose one of {', '.join(JOB_FILES)}")
    files = {folder / relative: content for relative, content in _files(name).items()}
    written: list[Path] = []
    try:
        for path, content in files.items():
            if (path.exists() or path.is_symlink()) and not (path.is_file() and path.read_bytes() == content):
                raise InputError(f"{path} exists already, so nothing was written", "use an empty folder")
        for path in [path for path in files if not path.exists()]:
            path.parent.mkdir(parents=True, exist_ok=True)
            written.append(path)
            path.write_bytes(files[path])
    except OSError as error:
        for path in written:
            path.unlink(missing_ok=True)
        raise HpckitError(f"can't write {error.filename or folder}: {error.strerror}") from None
    return list(files)


def _files(name: str) -> dict[Path, bytes]:
    examples = folders.bundled("examples")
    jobs = dict.fromkeys(map(Path, JOB_FILES[name]), b"")
    if name == "digits":
        return jobs | _tree(examples / "digits", Path())
    for job in jobs:
        # Among the examples, the code is one folder up. In a project it lies beside the job file.
        lines = (examples / job).read_bytes().splitlines(keepends=True)
        jobs[job] = b"".join(line for line in lines if line.strip() != b"code: ..")
    return jobs | _tree(examples / "trainer-project", Path()) | _tree(folders.bundled("trainer"), Path("trainer"))


def _tree(source: Path, target: Path) -> dict[Path, bytes]:
    paths = (path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file())
    return {
        target / path: (source / path).read_bytes()
        for path in paths
        if not {"__pycache__", "hpckit-out"} & set(path.parts)
    }
