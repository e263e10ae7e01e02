"""Each way of reading logs gives the same bytes, by the real shell."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpckit import schedulers, transports
from hpckit.backends.base import LogRead
from hpckit.backends.host.host import Host
from hpckit.backends.status import log_reads
from hpckit.config import clusters
from hpckit.records import Job
from hpckit.states import State

WORDS = [b"a", b"\n", b"\0", b"\x01", b"\x7f", b"\xc3", b"\xff", b"\\", b" ", b"\n==> main/1.log <==\n"]
contents = st.lists(st.sampled_from(WORDS), max_size=12).map(b"".join)


@pytest.fixture
def cluster_side(tmp_path):
    (tmp_path / "site.yaml").write_text(f"scheduler: direct\nworkdir: {tmp_path}\n")
    (tmp_path / "runs/r/steps/main").mkdir(parents=True)
    host = Host(clusters.load(tmp_path / "site.yaml"), schedulers.dialect("direct"), transports.connect(None), {})
    yield host, tmp_path / "runs/r/steps/main"
    host.close()


def job(number):
    return Job(step="main", point=number, state=State.RUNNING)


@settings(max_examples=40)
@given(st.lists(st.none() | contents, min_size=1, max_size=4), st.integers(1, 30), st.sampled_from([0, 1, -1]))
def test_pieces_of_several_logs_are_exact(cluster_side, logs, size, where):
    host, folder = cluster_side
    for number, data in enumerate(logs):
        (folder / f"{number}.log").unlink(missing_ok=True)
        if data is not None:
            (folder / f"{number}.log").write_bytes(data)
    start = -size if where < 0 else where
    pieces = log_reads.read("r", [LogRead(job(n), start, size) for n in range(len(logs))], host.ask, host.ask_inline)
    for data, piece in zip(logs, pieces, strict=True):
        begin = max(0, len(data or b"") + start) if start < 0 else start
        assert piece == (begin, (data or b"")[begin : begin + size], data is None)


@settings(max_examples=40)
@given(st.lists(contents, min_size=1, max_size=4), st.integers(1, 9))
def test_a_followed_log_arrives_exactly_and_without_a_process(cluster_side, additions, size):
    host, folder = cluster_side
    (folder / "0.log").unlink(missing_ok=True)
    got = b""
    for data in additions:
        with (folder / "0.log").open("ab") as log:
            log.write(data)
        while piece := log_reads.read("r", [LogRead(job(0), len(got), size, True)], None, host.ask_inline)[0].data:
            assert len(piece) <= size
            got += piece
    assert got == b"".join(additions)


def test_a_followed_log_is_found_again_after_a_lost_connection_and_a_burst(cluster_side):
    host, folder = cluster_side
    (folder / "0.log").write_bytes(b"old\nnew\n")
    assert log_reads.read("r", [LogRead(job(0), 4, 99, True)], None, host.ask_inline)[0].data == b"new\n"
    with (folder / "0.log").open("ab") as log:
        log.write(bytes(range(256)) * 2000)
    (piece,) = log_reads.read("r", [LogRead(job(0), 8, 1 << 22, True)], host.ask, host.ask_inline)
    assert piece.data == bytes(range(256)) * 2000
