import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpckit import State
from hpckit.backends.status import reconcile
from hpckit.records import Batch, Record, StepRecord, Submission
from tests.backends.status.folder import SLURM, reported

OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch."
TIME_LIMIT = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***"


def reconciled(
    verdict="", row="", note="", *, log="", asked=1100, now=1100, cancelled=False, silent=False, job="job 0 7", known=()
):
    """The job was submitted at 900. If it has a verdict, that was written at 1000."""
    files = {
        "run.json": "{}",
        "submissions/1/receipt": f"claimed 900\n{job}",
        "submissions/1/0/0.out": note,
        "steps/main/0.state": verdict and f"1 1 {verdict} 950 1000 7 n1 ",
        "steps/main/0.log": log,
        "cancelled": "1 *" * cancelled,
    }
    squeue = "@failed" if silent else f"7|{row}|None|n1|/w/runs/run/submissions/1/0"
    found, queue = reported({f"runs/run/{name}": text for name, text in files.items()}, squeue, asked, now)
    found.queue = SLURM.parse_queue(queue)
    record = Record("run", "job", 0, [StepRecord("main")], [Submission(1, 0, [Batch("main")])], jobs=known)
    return reconcile.reconcile(record, found, SLURM.missing_grace_seconds)[0]


CASES = {
    "accounting is purged": (dict(verdict="completed 0"), "completed"),
    "it vanished while running": (dict(verdict="running -"), "unknown"),
    "it vanished while pending": (dict(), "unknown"),
    "it was last seen a moment ago": (dict(verdict="running -", asked=1010), "running"),
    "the controller is down": (dict(verdict="running -", silent=True), "running"),
    "the answer predates the job": (dict(asked=800), "pending"),
    "the answer predates its start": (dict(verdict="running -", row="PENDING", asked=940), "running"),
    "the answer predates its end": (dict(verdict="completed 0", row="RUNNING", asked=960), "completed"),
    "it is winding down": (dict(verdict="completed 0", row="COMPLETING", asked=5000), "completed"),
    "Slurm requeued it": (dict(verdict="failed 1", row="PENDING"), "pending"),
    "Slurm requeued it after a signal": (dict(verdict="stopped -", row="PENDING"), "pending"),
    "it requeued itself since the answer": (dict(verdict="requeued -", row="RUNNING", asked=960), "pending"),
    "it was cancelled while requeued": (dict(verdict="requeued -", row="CANCELLED"), "cancelled"),
    "a kill left no verdict": (dict(verdict="running -", row="FAILED"), "failed"),
    "only the log tells of the memory": (dict(verdict="running -", row="FAILED", note=OOM), "out_of_memory"),
    "a step of it ran out of memory": (dict(verdict="failed 1", log=OOM), "out_of_memory"),
    "it outlives such a step": (dict(verdict="running -", row="RUNNING", log=OOM), "running"),
    "only Slurm tells of the memory": (dict(verdict="failed 137", row="OUT_OF_MEMORY"), "out_of_memory"),
    "an earlier attempt ran out of it": (dict(verdict="failed 1", note=f"{OOM}\nhpckit: attempt 2"), "failed"),
    "it succeeded all the same": (dict(verdict="completed 0", note=OOM), "completed"),
    "the cause may still be written": (dict(verdict="failed 137", row="RUNNING", asked=960, now=1000), "running"),
    "the note beats an old answer": (dict(verdict="stopped -", row="RUNNING", note=TIME_LIMIT, asked=960), "timeout"),
    "a signal's cause is still open": (dict(verdict="stopped -", row="RUNNING", asked=960), "running"),
    "it was cancelled since the answer": (dict(row="PENDING", cancelled=True, asked=910), "cancelled"),
    "it was cancelled too late": (dict(verdict="completed 0", cancelled=True), "completed"),
    "sbatch is still at work": (dict(job="", asked=950, now=950), "pending"),
    "sbatch never confirmed it": (dict(job=""), "unknown"),
    "its tag gives it away": (dict(job="", row="PENDING"), "pending"),
}


@pytest.mark.parametrize(("facts", "state"), CASES.values(), ids=CASES)
def test_the_state_is_right_when(facts, state):
    assert reconciled(**facts).state == state


def test_a_job_that_was_told_to_end_is_told_from_one_that_goes_on():
    assert reconcile.is_ending(reconciled("stopped -", row="RUNNING", asked=960))
    assert reconcile.is_ending(reconciled("running -", row="RUNNING", cancelled=True))
    assert not reconcile.is_ending(reconciled("running -", row="RUNNING"))


def test_where_slurm_counts_a_completed_job_otherwise_both_are_told():
    for facts in (dict(row="OUT_OF_MEMORY"), dict(note=OOM)):
        job = reconciled("completed 0", **facts)
        assert (job.state, job.reason) == ("completed", "the scheduler counts it as out_of_memory")
    assert reconciled("completed 0", row="COMPLETED").reason == ""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (dict(verdict="failed 137", note=OOM), dict(verdict="failed 137")),
        (dict(verdict="stopped -", note=TIME_LIMIT), dict(verdict="stopped -")),
        (dict(verdict="running -", row="FAILED"), dict(verdict="running -")),
        (dict(verdict="completed 0", note=OOM), dict(verdict="completed 0")),
        (dict(verdict="completed 0"), dict(job="")),
        (dict(verdict="failed 4"), dict(row="RUNNING", asked=960)),
        (dict(verdict="failed 4"), dict(row="RUNNING", asked=1003)),
        (dict(verdict="failed 4"), dict(row="COMPLETING")),
    ],
)
def test_an_ending_stays_when_its_evidence_is_purged(before, after):
    seen = reconciled(**before)
    later = reconciled(**after, known=[seen])
    assert (later.state, later.reason, later.scheduler_id) == (seen.state, seen.reason, "7")
    assert later.exit_code == seen.exit_code


def test_a_requeue_is_seen_though_the_verdict_was_purged():
    assert reconciled(row="PENDING", known=[reconciled("failed 4")]).state == "pending"


def test_a_clock_that_is_hours_off_changes_neither_state_nor_duration():
    job = reconciled("completed 0", now=1100)
    assert (job.state, job.ended - job.started) == ("completed", 50)
    assert job.ended == pytest.approx(time.time() - 100, abs=30)


@settings(max_examples=30, deadline=None)
@given(
    st.sampled_from(["", "running -", "stopped -", "failed 1", "requeued -", "retrying 1", "timeout -", "torn"]),
    st.sampled_from(["", "PENDING", "RUNNING", "FAILED", "CANCELLED", "TIMEOUT", "PREEMPTED"]),
    st.sampled_from(["", OOM, TIME_LIMIT]),
    st.integers(800, 1200),
    st.booleans(),
)
def test_nothing_is_completed_unless_someone_says_so(verdict, row, note, asked, cancelled):
    assert reconciled(verdict, row, note, asked=asked, cancelled=cancelled).state is not State.COMPLETED
