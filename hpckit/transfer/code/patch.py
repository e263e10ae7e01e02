"""The differences between two sets of files, in git's format."""

import difflib
import io
import re
from collections.abc import Iterator
from pathlib import Path

from hpckit.transfer import listing
from hpckit.transfer.code.snapshot import fingerprint
from hpckit.transfer.listing import FOLDER, LINK, FileEntry, Listing

_LARGEST_TEXT = 1 << 20  # difflib takes minutes for more.


def of_files(old: Listing, new: Listing) -> Iterator[bytes]:
    old, new = ({name: entry for name, entry in side.items() if entry.kind != FOLDER} for side in (old, new))
    for name in sorted({*old, *new}):
        before, after = old.get(name), new.get(name)
        if before and after and before.kind != after.kind:
            yield from (*_of_file(name, before, None), *_of_file(name, None, after))
        elif not (before and after and fingerprint(before) == fingerprint(after)):
            yield from _of_file(name, before, after)


def of_texts(old: bytes, new: bytes, old_name: bytes, new_name: bytes, context: int = 3) -> Iterator[bytes]:
    sides = (io.BytesIO(text).readlines() for text in (old, new))  # Unlike splitlines, it ends none at a lone \r.
    for line in difflib.diff_bytes(difflib.unified_diff, next(sides), next(sides), old_name, new_name, n=context):
        yield from [line] if line.endswith(b"\n") else [line + b"\n", b"\\ No newline at end of file\n"]


def _of_file(name: str, before: FileEntry | None, after: FileEntry | None) -> Iterator[bytes]:
    names = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    yield b"diff --git %s %s\n" % names
    if not (before and after):
        yield b"%s file mode %s\n" % (b"deleted" if before else b"new", _mode(before or after))
    elif _mode(before) != _mode(after):
        yield from (b"old mode %s\n" % _mode(before), b"new mode %s\n" % _mode(after))
    old_name, new_name = (name if side else b"/dev/null" for name, side in zip(names, (before, after), strict=True))
    old, new = _contents(before), _contents(after)
    if old is not None and new is not None:
        yield from of_texts(old, new, old_name, new_name)
    elif not (before and after and fingerprint(before._replace(mode=0)) == fingerprint(after._replace(mode=0))):
        yield b"Binary files %s and %s differ\n" % (old_name, new_name)


def _contents(entry: FileEntry | None) -> bytes | None:
    """None for what isn't shown as text."""
    if not entry or entry.kind == LINK:
        return listing.encode(entry.link if entry else "")
    data = Path(entry.path).read_bytes() if entry.size <= _LARGEST_TEXT else b"\0"
    return None if b"\0" in data else data


def _mode(entry: FileEntry | None) -> bytes:
    return b"120000" if entry and entry.kind == LINK else b"100755" if entry and entry.mode & 0o100 else b"100644"


def _quoted(name: str) -> bytes:
    raw = listing.encode(name)
    escaped = re.sub(rb'[\0-\x1f"\\\x7f]', lambda match: b"\\%03o" % match[0][0], raw)
    return raw if escaped == raw and not raw.endswith(b" ") else b'"%s"' % escaped
