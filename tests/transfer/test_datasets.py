from pathlib import Path

import pytest

from hpckit import transports
from hpckit.transfer import datasets
from hpckit.transfer.remote import Remote
from tests.transfer.trees import contents, write


@pytest.fixture
def place(tmp_path):
    def place(path):
        with Remote(transports.connect(None), "site") as remote:
            where, outcome = datasets.place(remote, path, str(tmp_path / "store"))
        return Path(where), list(outcome.sent)

    return place


def test_data_is_uploaded_once_and_again_only_as_it_changes(place, tmp_path):
    data = write(tmp_path / "labels", {"a": "1", "b": "2", "c": "3"})
    first, _ = place(data)
    before = contents(data)
    assert place(data) == (first, [])
    write(data, {"a": "one"})
    (data / "c").unlink()
    second, sent = place(data)
    assert sent == ["labels/a"]
    assert (contents(first), contents(second)) == (before, contents(data))
    assert (first / "b").samefile(second / "b")
    assert (second / "b").stat().st_mode & 0o222 == 0


def test_a_purged_file_is_uploaded_again(place, tmp_path):
    data = write(tmp_path / "labels", {"a": "1", "b": "2"})
    (place(data)[0] / "a").unlink()
    assert place(data)[1] == ["labels/a"]


def test_a_single_file_keeps_its_name(place, tmp_path):
    where, _ = place(write(tmp_path / "data", {"vae.h5": "weights"}) / "vae.h5")
    assert (where.name, where.read_text()) == ("vae.h5", "weights")


def test_links_out_of_the_data_bring_their_targets(place, tmp_path):
    write(tmp_path / "blobs", {"1": "weights"})
    data = write(tmp_path / "model", {})
    (data / "weights").symlink_to("../blobs/1")
    (data / "alias").symlink_to(data / "config")
    (data / "up").symlink_to("..")
    write(data, {"config": "x"})
    assert contents(place(data)[0]) == {"weights": b"weights", "config": b"x", "alias": "config", "up": ".."}
