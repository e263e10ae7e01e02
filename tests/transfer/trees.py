"""Folders of files, written from and read into plain dicts."""

import os


def write(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if data is None:
            path.mkdir(exist_ok=True)
        else:
            path.write_bytes(data.encode() if isinstance(data, str) else data)
    return root


def contents(root):
    """Bytes for a file, None for a folder, and the target for a link."""
    return {
        path.relative_to(root).as_posix(): (
            os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
        )
        for path in root.rglob("*")
    }
