import io
import os
import pty
import re
import subprocess
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit import backends
from hpckit.backends.base import Backend
from hpckit.errors import UnreachableError
from hpckit.records import Job
from hpckit.runs import log_lines, log_starts, logs
from hpckit.runs.logs import Piece
from hpckit.runs.selection import Selection
from hpckit.states import State
from tests.user import COMMAND

chunks = st.lists(st.sampled_from([b"a", b"\n", b"\r", b"\r\n", b"\xff"]), max_size=12).map(b"".join)
pieces_in_order = st.lists(st.tuples(st.sampled_from("01"), chunks), max_size=8)


class StoredLog:
    """A finished job's log, behind `Backend.read_log`."""

    machines, paces_itself, read_logs = None, False, Backend.read_logs

    def __init__(self, data):
        self.data, self.sent = data, 0

    def read_log(self, record, job, start, size):
        start = max(0, len(self.data) + start) if start < 0 else start
        self.sent += len(piece := self.data[start : start + size])
        return start, piece

    def read(self, *, tail=None, past=None, follow=False):
        record = SimpleNamespace(
            adopted=False, awaited=set(), id="run", profile=None, submit_resolved=True, part_name=lambda job: job.step
        )
        record.jobs = [Job(step="main", state=State.COMPLETED, attempt=2)]
        with mock.patch.object(backends, "connect", return_value=self), mock.patch.object(Selection, "refresh"):
            pieces = logs.read(Selection(record), follow=follow, tail=tail, past=past or {})
            return b"".join(piece.data for piece in pieces)


@contextmanager
def small_reads(size):
    with mock.patch.object(logs, "_FIRST_READ", size), mock.patch.object(log_starts, "_LEAST_STEP", size):
        yield


def joined(pieces_in_order, *, for_screen):
    pieces = [
        *(Piece(part, data, False) for part, data in pieces_in_order),
        Piece("0", b"", True),
        Piece("1", b"", True),
    ]
    return b"".join(log_lines.joined(pieces, for_screen=for_screen))


@given(pieces_in_order)
def test_a_pipe_gets_each_jobs_lines_whole_and_unchanged(pieces_in_order):
    lines = re.findall(rb"[^\n]*\n", joined(pieces_in_order, for_screen=False))
    assert all(line[:4] in (b"[0] ", b"[1] ") for line in lines)
    for name in "01":
        wrote = b"".join(data for part, data in pieces_in_order if part == name)
        got = b"".join(line[4:] for line in lines if line.startswith(f"[{name}] ".encode()))
        assert got == (wrote if wrote.endswith(b"\n") or not wrote else wrote + b"\n")


@given(pieces_in_order)
def test_on_a_screen_no_carriage_return_erases_a_label(pieces_in_order):
    drawn = list(filter(None, re.split(rb"[\r\n]", joined(pieces_in_order, for_screen=True))))
    assert all(line[:4] in (b"[0] ", b"[1] ") for line in drawn)
    for name in "01":
        wrote = b"".join(data for part, data in pieces_in_order if part == name)
        assert b"".join(line[4:] for line in drawn if line[1:2] == name.encode()) == wrote.translate(None, b"\r\n")


def test_a_progress_bar_among_several_jobs_moves_before_its_line_ends():
    pieces = [Piece("0", b"\r1%", False), Piece("0", b"\r2%", False), Piece("1", b"hello\n", False)]
    assert list(log_lines.joined(pieces, for_screen=True)) == [b"[0] \r[0] 1%", b"\r[0] 2%", b"\n[1] hello\n"]


@given(st.lists(st.tuples(st.text("ab", min_size=1, max_size=9), st.sampled_from(["\n", "\r", "\r\n"]))), st.data())
def test_tail_counts_lines_wherever_a_read_ends(lines, data):
    whole = "".join(map("".join, lines)).encode() + data.draw(st.sampled_from([b"", b"open"]))
    count = data.draw(st.integers(0, len(lines) + 2))
    with small_reads(data.draw(st.integers(1, 5))):
        assert StoredLog(whole).read(tail=count) == b"".join(io.BytesIO(whole).readlines()[-count:] if count else [])


@given(chunks, chunks, st.integers(1, 9))
def test_a_later_attempt_is_found_wherever_a_read_ends(old, new, first_read):
    with small_reads(first_read):
        assert StoredLog(old + b"hpckit: attempt 2\n" + new).read(past={("main", 0): 1}) == new


def test_the_tail_of_a_huge_progress_bar_stays_on_the_cluster():
    log = StoredLog(b"\r 50%|#####     |" * 2_000_000)
    assert log.read(tail=5) == b"\r".join([b" 50%|#####     |"] * 5)
    assert log.sent < 100_000


@given(st.lists(st.sampled_from([b"a\r", b"bb\r", b"c\r\n"]), max_size=3), st.integers(1, 5))
def test_redraws_are_counted_wherever_a_read_ends(end, first_read):
    whole = b"".join([b"x\r"] * 200_000 + end)
    with small_reads(first_read):
        assert StoredLog(whole).read(tail=5) == b"".join([b"x\r"] * (5 - len(end)) + end)


def test_the_tail_of_a_line_without_end_is_cut_and_says_so(capsys):
    log = StoredLog(b"." * 30_000_000 + b"\ndone\n")
    assert log.read(tail=5) == b"." * (2**20 - 1) + b"\ndone\n"
    assert log.sent < 3 * 2**20
    assert "longer than 1 MiB" in capsys.readouterr().err


def test_following_rides_out_a_connection_that_breaks_at_the_last_read():
    log = StoredLog(b"the end\n")
    log.read_log = mock.Mock(side_effect=[UnreachableError("lost"), (0, log.data)])
    assert log.read(follow=True) == log.data


def output(user, *words):
    return user.start(*words).stdout.buffer.read()


def on_a_terminal(user, *words):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([*COMMAND, *words], stdout=theirs, cwd=user.project, env=os.environ | user.env):
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
            while data := screen.read(4096):
                shown += data
    return shown


@pytest.mark.slow
def test_a_pipe_gets_the_jobs_bytes_and_a_terminal_keeps_its_labels(user):
    job = user.job(r"printf '\r1\r2\xff\0\e]0;x\a\e[1m\r\nend'", sweep={"n": [1, 2]})
    wrote = b"\r1\r2\xff\0\x1b]0;x\a\x1b[1m\r\nend"
    followed = output(user, "submit", job, "--follow")
    assert sorted(followed.split(b"\n")) == sorted(output(user, "logs").split(b"\n"))
    assert output(user, "logs", "job/0") == output(user, "logs", "-f", "job/0") == wrote
    assert on_a_terminal(user, "logs").startswith("[0] \r[0] 1\r[0] 2\ufffd\x1b[1m\r\r\n[0] end\r\n".encode())


@pytest.mark.slow
def test_following_shows_every_step_point_and_retry(user):
    flaky = "printf 'try %s' $HPCKIT_ATTEMPT; [ $HPCKIT_ATTEMPT = 2 ]"
    steps = {
        "fit": {"command": flaky, "sweep": {"n": [1, 2]}, "retries": 1, "retry_pause": "1s"},
        "report": {"command": "printf done", "needs": ["fit"]},
    }
    followed = user("submit", user.job(steps=steps), "--follow").stdout.splitlines()
    assert sorted(followed) == sorted(user.log("job").splitlines())
    assert {"[fit/0] try 2", "[fit/1] try 2", "[report] done"} <= set(followed)


@pytest.mark.parametrize(
    "who", [pytest.param("user", marks=pytest.mark.slow), pytest.param("slurm_user", marks=pytest.mark.cluster)]
)
def test_following_waits_for_a_cancelled_jobs_last_words(who, request):
    user = request.getfixturevalue(who)
    user.write(
        "train.py",
        """
        import signal, time
        def save(*_):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(3)
            print("saved", flush=True)
            raise SystemExit
        signal.signal(signal.SIGTERM, save)
        print("training", flush=True)
        time.sleep(600)
        """,
    )
    following = user.start("submit", user.job("exec python3 train.py"), "--follow")
    assert following.stdout.readline() == "training\n"
    user("cancel", "job")
    assert "saved\n" in following.stdout.read()
