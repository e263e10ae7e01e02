"""An hour of waiting, by a clock that the test moves, on a real run folder and shell."""

import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from hpckit import backends
from hpckit.backends.status import pacing, report
from hpckit.runs import index
from hpckit.states import State

pytestmark = pytest.mark.cluster


@pytest.fixture
def wait(user, cluster, monkeypatch):
    """A held sweep. `poll` moves the clock and polls it, and `reports` gets each report's time and `max_age`."""
    host = cluster.add_host(jump=None).alias  # Through a jump host, each poll would wait 40 ms for a delayed ACK.
    user.env["HPCKIT_CLUSTER"] = str(cluster.add_profile(host, host))
    run = user.submit("echo $n", sweep={"n": "0..99"}, directives={"slurm": ["--hold"]})
    state = SimpleNamespace(now=1.0, reports=[], record=index.get(run))
    request = report.request
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: state.now))
    monkeypatch.setattr(report, "request", lambda *a: state.reports.append((state.now, a[1])) or request(*a))

    def poll(seconds):
        state.now += seconds
        (state.record,) = backends.connect(state.record.profile).poll([state.record], waiting=True)

    def write(point, event):
        with Path(state.record.dir, f"steps/main/{point}.state").open("a") as file:
            file.write(f"1 1 {event} 0 {int(time.time())} {int(time.time())} 1 node1 \n")

    state.poll, state.write = poll, write
    return state


def queries(reports):
    """When the scheduler would have been asked: the cluster's own clock, which keeps its answers, hasn't moved."""
    asked = []
    for now, max_age in reports:
        if not asked or now >= asked[-1] + max_age:
            asked.append(now)
    return asked


def test_an_hour_takes_few_reports_and_queries_though_points_keep_ending(wait):
    for tick in range(1800):
        wait.poll(2)
        if tick % 20 == 0:
            wait.write(tick // 20, "completed")
            wait.write(tick // 20 + 1, "running")
    assert len(wait.reports) <= 100
    assert 15 <= len(queries(wait.reports)) <= 28  # Each is one squeue and one sacct.

    for point in range(100):
        wait.write(point, "completed")
    wait.poll(0.1)
    assert not any(job.state.active for job in wait.record.jobs if job.reason != "JobHeldUser")
    assert wait.reports[-1][0] == wait.now


def test_the_one_point_that_is_awaited_is_seen_to_end_and_a_stop_is_asked_about_at_once(wait):
    wait.record = replace(wait.record, awaited=frozenset({("main", 50)}))
    wait.poll(0)
    for _ in range(4):
        wait.poll(250)
    count = len(wait.reports)
    wait.write(7, "stopped")
    wait.poll(0.1)
    assert len(wait.reports) == count
    wait.write(50, "stopped")
    wait.poll(0.1)
    assert wait.reports[count:] == [(wait.now, 1)]
    assert wait.record.jobs[50].attempt == 1


def test_a_cancel_from_elsewhere_is_seen_at_once(wait):
    for _ in range(4):
        wait.poll(250)
    Path(wait.record.dir, "cancelled").write_text("1 *\n")
    wait.poll(0.1)
    assert {job.state for job in wait.record.jobs} == {State.CANCELLED}
