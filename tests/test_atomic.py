import stat
from pathlib import Path

import pytest

from hpckit import atomic


def test_a_reader_of_the_old_file_keeps_its_whole_contents(tmp_path: Path) -> None:
    path = tmp_path / "new" / "file"
    atomic.write(path, b"old")
    with path.open("rb") as reader:
        atomic.write(path, b"newer")
        assert (reader.read(), path.read_bytes()) == (b"old", b"newer")
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, *path.parent.iterdir())] == [0o700, 0o600]


def test_a_failed_write_leaves_no_draft(tmp_path: Path) -> None:
    (tmp_path / "box" / "folder").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        atomic.write(tmp_path / "box" / "folder", b"")
    assert [each.name for each in (tmp_path / "box").iterdir()] == ["folder"]
