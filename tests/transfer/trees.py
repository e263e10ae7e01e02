"""Folders of files, written from and read into plain dicts."""

from contextlib import contextmanager

from hpckit import feedback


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
            str(path.readlink()) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
        )
        for path in root.rglob("*")
    }


class Watcher(feedback.Listener):
    def __init__(self):
        self.said, self.answer, self.moved, self.total = "", False, 0, 0

    def warn(self, text):
        self.said += text

    note = warn

    def confirm(self, question):
        self.said += question
        return self.answer

    @contextmanager
    def progress(self, label, total_bytes):
        self.moved, self.total = 0, total_bytes
        yield self.advance

    def advance(self, count):
        self.moved += count
