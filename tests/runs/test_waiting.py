import subprocess
import sys
import threading
from dataclasses import replace
from subprocess import PIPE
from types import SimpleNamespace

import pytest

from hpckit import backends, threads
from hpckit.config import clusters
from hpckit.errors import UnreachableError
from hpckit.records import Job, Record
from hpckit.runs import polling, waiting
from hpckit.runs.run import Run
from hpckit.states import State


@pytest.fixture
def run():
    profile = clusters.freeze(clusters.load("local"))
    return Run(Record("abc", "train", 0, [], jobs=[Job(step="main", state=State.RUNNING)], frozen_profile=profile))


def test_wait_keeps_its_timeout_while_the_cluster_refuses(run, monkeypatch):
    clock = SimpleNamespace(now=0)
    clock.process_time = lambda: 0
    clock.monotonic, clock.sleep = lambda: clock.now, lambda seconds: setattr(clock, "now", clock.now + seconds)

    def poll(profile, records, **_):
        if clock.now:
            raise UnreachableError("connection refused")
        return records

    monkeypatch.setattr(waiting, "time", clock)
    monkeypatch.setattr("hpckit.runs.run.time", clock)
    monkeypatch.setattr(polling, "poll", poll)
    with pytest.raises(TimeoutError, match="still running"):
        run.wait(timeout=100)
    assert clock.now == pytest.approx(100)


def test_waits_on_a_silent_link_time_out_and_share_one_question(run, monkeypatch):
    link_is_back, asked = threading.Event(), []

    def poll(profile, records, **_):
        asked.append(records)
        link_is_back.wait(60)
        return [replace(records[0], jobs=[Job(step="main", state=State.COMPLETED)])]

    monkeypatch.setattr(polling, "poll", poll)
    monkeypatch.setattr(waiting, "_FIRST_POLL_SECONDS", 0.01)
    for _ in range(3):
        with pytest.raises(TimeoutError):
            run.wait(timeout=0.05)
    assert len(asked) <= 1
    link_is_back.set()
    assert run.wait(timeout=60).state == "completed"


def test_threads_share_one_backend(monkeypatch):
    profile, real, second_build = clusters.load("local"), backends._open, threading.Barrier(2)

    def build(*arguments):
        with pytest.raises(threading.BrokenBarrierError):
            second_build.wait(0.3)
        return real(*arguments)

    monkeypatch.setattr(backends, "_open", build)
    assert len(set(threads.fan_out(backends.connect, [profile] * 4))) == 1


@pytest.mark.cluster
@pytest.mark.parametrize("fault", ["freeze", "close"])
def test_a_script_gets_its_timeout_and_exits_when_the_link_dies(user, cluster, fault):
    script = """
        import sys, hpckit
        from hpckit import feedback
        run = hpckit.submit({"command": "true", "directives": {"slurm": ["--hold"]}}, cluster=sys.argv[1])
        feedback.current.get().listener.note = lambda text: (print(run.scheduler_id, flush=True), input())
        try:
            run.wait(timeout=4)
        except TimeoutError as error:
            print(error)
    """
    with cluster.link(rtt_ms=0) as link:
        # Without the timeout, it would ride out the outage for 15 minutes.
        command = ["timeout", "120", sys.executable, user.write("wait.py", script), link.profile]
        with subprocess.Popen(command, cwd=user.project, stdin=PIPE, stdout=PIPE, text=True) as child:
            job = int(child.stdout.readline())
            getattr(link, fault)()
            printed, _ = child.communicate("\n")
    cluster.run(f"scancel {job}")
    assert "is still pending" in printed
    assert child.returncode == 0
