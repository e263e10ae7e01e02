import io
import os
import shutil
import subprocess
import tarfile

import pytest

from hpckit import shell
from hpckit.errors import InputError
from hpckit.transfer import listing, tar_writer
from hpckit.transfer.code import snapshot
from hpckit.transfer.code.snapshot import Snapshot
from tests.transfer.trees import contents, write


class Cluster:
    def __init__(self, folder):
        self.folder, self.count = folder, 0

    def receive(self, code, whole=False, dest=None):
        self.count += 1
        self.run = self.folder / f"run {self.count}"
        self.run.mkdir(parents=True)
        stream = io.BytesIO()
        with tarfile.open(fileobj=stream, mode="w|") as tar:
            code.add_to(tar, "code", whole=whole)
        self.sent = len(stream.getvalue())
        script = shell.Program("transfer/code/snapshot.sh", "transfer/listing.sh").text() + (
            'set -eu; tar -xf -; keep_code code ../store; unpack_code code "$1"; list_files "$1"'
        )
        self.shared = dest or self.run / "shared"
        command = ["bash", "-c", script, "bash", self.shared]
        reply = subprocess.run(command, cwd=self.run, input=stream.getvalue(), stdout=subprocess.PIPE)
        if reply.returncode == 0:
            code.delivered()
            self.listing = listing.parse(reply.stdout)
        return reply.returncode


@pytest.fixture
def site(tmp_path):
    return Cluster(tmp_path / "cluster")


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "project", {"train.py": "v1", "big.bin": os.urandom(300_000), "lib/a.py": "a"})


def take(root, max_bytes=10**7):
    return Snapshot(root, include=[], exclude=[], max_bytes=max_bytes, destination="site")


def test_only_changed_files_cross_the_wire(root, site):
    assert site.receive(take(root)) == 0
    assert site.sent > 300_000
    first = site.shared
    write(root, {"train.py": "v2", "new/b.py": "b"})
    assert site.receive(take(root)) == 0
    assert site.sent < 20_000
    assert contents(site.shared) == contents(root)
    assert set(site.listing) == set(contents(root))
    assert (first / "train.py").read_text() == "v1"


def test_deletions_and_changes_of_kind_arrive(root, site):
    write(root, {"was_file": "x", "gone/deep/x": "x"})
    site.receive(take(root))
    for name in ("lib", "gone"):
        shutil.rmtree(root / name)
    (root / "was_file").unlink()
    write(root, {"lib": "now a file", "was_file/x": "now a folder"})
    (root / "train.py").chmod(0o755)
    assert site.receive(take(root)) == 0
    assert contents(site.shared) == contents(root)
    assert os.access(site.shared / "train.py", os.X_OK)


def test_unpacking_again_keeps_a_jobs_outputs(root, site):
    site.receive(take(root))
    write(site.shared, {"lib/result": "kept"})
    shutil.rmtree(root / "lib")
    assert site.receive(take(root), dest=site.shared) == 0
    assert contents(site.shared) == contents(root) | {"lib": None, "lib/result": b"kept"}


def test_a_purged_base_is_reported_and_sent_again(root, site):
    site.receive(take(root))
    shutil.rmtree(site.folder / "store")
    code = take(root)
    assert site.receive(code) == 3
    assert site.receive(code, whole=True) == 0
    assert contents(site.shared) == contents(root)


def test_a_large_delta_becomes_the_new_base(root, site):
    site.receive(take(root))
    write(root, {"big.bin": os.urandom(300_000)})
    site.receive(take(root))
    site.receive(take(root))
    assert site.sent < 20_000
    assert contents(site.shared) == contents(root)


def test_an_edit_during_a_submit_does_not_poison_later_ones(root, site):
    code = take(root)
    write(root, {"train.py": "v2"})
    site.receive(code)
    write(root, {"train.py": "v1"})
    site.receive(take(root))
    assert (site.shared / "train.py").read_text() == "v1"


def test_unchanged_files_are_not_read_again(root, monkeypatch):
    monkeypatch.setattr(snapshot, "_SETTLED_NS", 0)
    before = take(root).id
    hashed, digest = [], tar_writer.digest
    monkeypatch.setattr(tar_writer, "digest", lambda path: hashed.append(path) or digest(path))
    assert take(root).id == before
    write(root, {"train.py": "v22"})
    assert take(root).id != before
    assert hashed == [str(root / "train.py")]


def test_a_damaged_cache_costs_only_an_upload(root, site, tmp_path):
    site.receive(take(root))
    memos = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert memos
    for path in memos:
        path.write_text("[1")
    assert site.receive(take(root)) == 0
    assert contents(site.shared) == contents(root)


def test_a_project_over_the_limit_names_its_biggest_files(root):
    with pytest.raises(InputError, match=r"(?s)293 KiB  big\.bin.*code\.exclude"):
        take(root, max_bytes=1000)
