"""Connections that break at a chosen byte, files that move, and a cluster that lies."""

import os
import random
import threading

import pytest

from hpckit import feedback, shell, transports
from hpckit.errors import HpckitError, UnreachableError
from hpckit.transfer import engine, sources, sync
from hpckit.transfer.engine import Options
from hpckit.transfer.gitignore import Rules
from hpckit.transfer.remote import RemoteFiles
from hpckit.transports import local
from tests.transfer.trees import Watcher, contents, write

pytestmark = pytest.mark.slow
both_ways = pytest.mark.parametrize("copy", [sync.upload, sync.download], ids=["up", "down"])


@pytest.fixture
def line(monkeypatch):
    """Counts the bytes on the local transport, and hangs up once `limit` have passed."""

    class Line(local._LocalChannel):
        used, limit, commands = 0, float("inf"), 0

        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            Line.commands += 1

        def allowed(self, data):
            part = data[: int(min(len(data), max(Line.limit - Line.used, 0)))]
            Line.used += len(part)
            return part

        def sendall(self, data):
            super().sendall(part := self.allowed(data))
            if part != data:
                self.close()
                raise BrokenPipeError

        def recv(self, size):
            part = self.allowed(data := super().recv(size))
            if part != data:
                self.close()
            return part

    monkeypatch.setattr(local, "_LocalChannel", Line)
    return Line


def run(copy, source, dest, setup="", **options):
    with RemoteFiles(transports.connect(None), "site", setup=setup) as remote:
        return copy(remote, [f"{source}/"], str(dest), Options(**options))


def cut(line, after, *arguments, **options):
    line.used, line.limit = 0, after
    with pytest.raises(UnreachableError):
        run(*arguments, **options)
    line.used, line.limit = 0, float("inf")


def published(folder):
    return {name: held for name, held in contents(folder).items() if ".hpckit-partial" not in name}


@both_ways
def test_a_transfer_is_one_remote_command_however_many_files(copy, line, tmp_path):
    data = write(tmp_path / "data", {f"{n % 7}/{n}": "x" for n in range(300)})
    assert len(run(copy, data, tmp_path / "out").sent) == 300
    assert line.commands == 1


@both_ways
@pytest.mark.parametrize("seed", range(6))
def test_a_cut_leaves_whole_files_and_the_next_command_recovers(copy, line, tmp_path, seed):
    rng = random.Random(seed)
    old = {f"d{n % 3}/{n}.npz": rng.randbytes(10_000) for n in range(12)}
    new = {f"d{n % 6}/{n}.npz": rng.randbytes(20_000) for n in range(24)}
    data, out = write(tmp_path / "data", old), tmp_path / "out"
    run(copy, data, out, protect=True)
    write(data, new)
    cut(line, rng.randrange(480_000), copy, data, out, protect=True)
    for name, held in published(out).items():
        assert held is None or held in (old.get(name), new.get(name))
    assert run(copy, data, out, protect=True).kept == []
    assert contents(out) == contents(data)


@both_ways
def test_an_interrupted_transfer_resumes_again_and_again(copy, line, tmp_path):
    data = write(tmp_path / "data", {"a/first.npz": os.urandom(900_000), "big": os.urandom(8_000_000)})
    (data / "big").chmod(0o440)
    out = tmp_path / "out"
    for _ in range(2):
        cut(line, 3_500_000, copy, data, out)
        assert not (out / "big").exists()
    run(copy, data, out)
    assert line.used < 3_000_000
    assert contents(out) == contents(data)
    assert (out / "big").stat().st_mode & 0o777 == 0o440
    assert list(run(copy, data, out).sent) == []


@both_ways
def test_a_file_that_changed_since_the_cut_is_not_spliced(copy, line, tmp_path):
    data, out = write(tmp_path / "data", {"big": os.urandom(4_000_000)}), tmp_path / "out"
    cut(line, 3_000_000, copy, data, out)
    write(data, {"big": os.urandom(4_000_000)})
    run(copy, data, out)
    assert contents(out) == contents(data)


@both_ways
def test_the_same_transfer_can_run_several_times_at_once(copy, tmp_path):
    data, out = write(tmp_path / "data", {f"{n}/f": os.urandom(50_000) for n in range(20)}), tmp_path / "out"
    sent = []
    threads = [threading.Thread(target=lambda: sent.append(len(run(copy, data, out).sent))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(sent) == [0, 0, 0, 20]
    assert contents(out) == contents(data)


def test_files_may_grow_and_vanish_during_a_download(tmp_path):
    data, out = write(tmp_path / "data", {"log": "one", "temporary": "x"}), tmp_path / "out"
    with RemoteFiles(transports.connect(None), "site") as remote:
        source = sources.there(remote, [f"{data}/"], Rules())
        write(data, {"log": "one two"})
        (data / "temporary").unlink()
        assert engine.receive(remote, source, out, Options(protect=True), source_id=f"site\n{data}/").sent == {"log": 3}
    write(data, {"log": "one two three"})
    run(sync.download, data, out, protect=True)
    assert contents(out) == {"log": b"one two three"}


@pytest.mark.parametrize(
    "records",
    [
        [("f", "../outside/x", "")],
        [("l", "door", "../outside"), ("f", "door/x", "")],
        [("l", "door", "../outside"), ("l", "door/x", "y")],
        [("f", "earlier/x", "")],
    ],
)
def test_a_false_listing_writes_nothing_outside_the_destination(tmp_path, records):
    outside = write(tmp_path / "outside", {})
    data, out = (
        write(tmp_path / "far/data", {"door/x": "x", "earlier/x": "x", "../outside/x": "x"}),
        tmp_path / "out",
    )
    write(out, {})
    (out / "earlier").symlink_to(outside)
    fields = [field for kind, name, link in records for field in (f"{kind} 644 1 1.0 {data}/./{name}", link)]
    with pytest.raises(HpckitError):
        run(sync.download, data, out, setup=f"list_paths() {{ printf '%s\\0' {shell.join(fields)}; }}")
    assert contents(outside) == {}


def test_a_cluster_cannot_answer_with_a_file_that_was_not_asked_for(tmp_path):
    lying = RemoteFiles(transports.connect(None), "site", setup="pick() { printf '/x/.bashrc\\0\\0'; }")
    with lying, pytest.raises(HpckitError, match=r"offered /x/\.bashrc"):
        sync.download(lying, ["/x/*.txt"], str(tmp_path), Options())


@pytest.mark.parametrize("resumed", [False, True])
def test_a_checkpoint_that_is_rewritten_on_its_way_never_lands_mixed(line, tmp_path, monkeypatch, resumed):
    data, out = write(tmp_path / "data", {"ckpt": os.urandom(12_000_000)}), write(tmp_path / "out", {"ckpt": "good"})
    if resumed:
        cut(line, 2_000_000, sync.download, data, out)
    new = os.urandom(12_000_000 if resumed else 10)

    class Job(Watcher):
        def advance(self, count):
            if not self.moved:
                write(data, {"ckpt": new})
            super().advance(count)

    monkeypatch.setattr(feedback.current.get(), "listener", Job())
    run(sync.download, data, out)
    assert contents(out) == {"ckpt": new if resumed else b"good"}


def test_a_file_that_really_ends_in_zeros_arrives(tmp_path):
    data = write(tmp_path / "data", {"a": bytes(100), "b": bytes(200)})
    run(sync.download, data, tmp_path / "out")
    assert contents(tmp_path / "out") == contents(data)
