import os
import time

import pytest

from hpckit import transports
from hpckit.transfer import datasets
from hpckit.transfer.remote import RemoteFiles
from tests.transfer.trees import contents, write


@pytest.fixture
def place(tmp_path):
    def place(path):
        with RemoteFiles(transports.connect(None), "site") as remote:
            data = datasets.Dataset(path)
            outcome = data.upload(remote, str(tmp_path / "store"))
        return tmp_path / "store" / data.store_path, list(outcome.sent)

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


def test_an_upload_is_new_to_a_purge_by_age_and_its_files_keep_their_order(place, tmp_path):
    data = write(tmp_path / "checkpoints", {"b": "1", "c": "2", "a": "3"})
    for year, name in enumerate("bca"):
        os.utime(data / name, (year * 365 * 86400,) * 2)
    times = {path.name: path.stat().st_mtime for path in place(data)[0].iterdir()}
    assert (sorted(times, key=times.get), len(set(times.values()))) == (["b", "c", "a"], 3)
    assert min(times.values()) > time.time() - 7200


def test_edits_of_one_size_in_quick_succession_each_arrive(place, tmp_path):
    for text in "1234":
        assert contents(place(write(tmp_path / "labels", {"a": text}))[0]) == {"a": text.encode()}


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


def test_files_of_one_size_and_time_that_swap_names_travel_again_and_no_others(place, tmp_path):
    data = write(tmp_path / "labels", {"train": "AAA", "val": "BBB", "test": "CCC"})
    for path in data.iterdir():
        os.utime(path, (1e9, 1e9))
    place(data)
    for old, new in (("train", "x"), ("val", "train"), ("x", "val"), ("test", "x"), ("x", "test")):
        (data / old).rename(data / new)
    where, sent = place(data)
    assert (contents(where), sent) == (contents(data), ["labels/train", "labels/val"])
