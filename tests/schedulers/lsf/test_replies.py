"""The layouts are those of published LSF 10 replies and of a recorded volclava 2.2, with hpckit's job names."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit.schedulers.lsf.replies import parse_queue
from hpckit.states import State

TAG = "k3x9fa/submissions/1/0"
NAME = "unet.k3x9fa.1.0"
HEADING = "JOBID|STAT|EXIT_CODE|EXEC_HOST|JOB_NAME|EXIT_REASON|PEND_REASON"
TABLE = f"""JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME
3       user001 RUN   normal     n1          n2:n2       {NAME}[3]     Dec 25 04:44
3       user001 PEND  normal     n1             -        {NAME}[4]     Dec 25 04:44
3       user001 PEND  normal     n1                      {NAME}[5]     Dec  5 04:44
3       user001 DONE  normal     n1          n1          {NAME}[1]     Dec 25 04:44
3       user001 EXIT  normal     n1          n1          {NAME}[2]     Dec 25 04:44
5183028 user001 RUN   normal     it-c01b14   it-c01b11:it-c01b11 someone's own job.162.sh Nov 19 13:22
"""


def row(stat, code="-", exit_reason="-", pend_reason="-"):
    line = f"7|{stat}|{code}|4*hostB:4*hostC|{NAME}|{exit_reason}|{pend_reason}"
    return parse_queue(f"@bjobs\n{HEADING}\n{line}\n").rows[TAG, 0]


def history(events, job="3", name=NAME):
    return f"""
Job <{job}>, Job Name <{name[:9]}
                     {name[9:]}>, User <user001>, Project <default>, Command <echo Done su
                     ccessfully; TERM_MEMLIMIT>
Fri Dec 25 04:44:09: Submitted from host <n1>, to Queue <normal>, CWD <$HOME>;
{events}

Summary of time in seconds spent in various states by  Fri Dec 25 04:44:13
"""


@pytest.mark.parametrize(
    ("stats", "state"),
    [
        ("PEND PROV WAIT PSUSP", State.PENDING),
        ("RUN USUSP SSUSP UNKWN ZOMBI", State.RUNNING),
        ("DONE PDONE", State.COMPLETED),
        ("EXIT", State.FAILED),
    ],
)
def test_only_done_and_exit_end_a_job(stats, state):
    assert {row(stat).state for stat in stats.split()} == {state}


@pytest.mark.parametrize(
    ("code", "reason", "state"),
    [
        ("140", "TERM_RUNLIMIT: job killed after reaching LSF run time limit", State.TIMEOUT),
        ("130", "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit", State.OUT_OF_MEMORY),
        ("-", "TERM_OWNER: job killed by owner", State.CANCELLED),
        ("140", "TERM_FORCE_ADMIN: job killed by root or LSF administrator", State.CANCELLED),
        ("130", "TERM_PREEMPT: job killed after preemption", State.PREEMPTED),
        ("130", "TERM_REQUEUE_OWNER: job killed and requeued by owner", State.PENDING),
        ("2", "TERM_CWD_NOTEXIST: current working directory is not accessible", State.FAILED),
    ],
)
def test_the_reason_counts_before_the_exit_code(code, reason, state):
    found = row("EXIT", code, reason)
    assert (found.state, found.reason) == (state, reason)


def test_a_failure_keeps_its_exit_code_and_first_host():
    assert (row("EXIT", "3").exit_code, row("EXIT").exit_code, row("RUN").node) == (3, None, "hostB")


def test_a_waiting_job_says_why():
    assert row("PEND", pend_reason="New job is waiting for scheduling;").reason == "New job is waiting for scheduling"


def test_the_plain_table_gives_each_element_with_its_pending_reasons():
    pending = f"""JOBID   USER    STAT  QUEUE       FROM_HOST      JOB_NAME           SUBMIT_TIME
3       user001 PEND  normal      n1             {NAME}[4]            Dec 25 04:44
 Job dependency condition not satisfied: 1 host;
 Not enough job slot(s): 2 hosts;
"""
    queue = parse_queue(f"@bjobs\n{TABLE}@pending\n{pending}")
    states = [str(queue.rows[TAG, index].state) for index in range(1, 6)]
    assert states == ["completed", "failed", "running", "pending", "pending"]
    assert (len(queue.rows), queue.query_error, queue.rows[TAG, 3].node) == (5, "", "n2")
    assert (
        queue.rows[TAG, 4].reason == "Job dependency condition not satisfied: 1 host; Not enough job slot(s): 2 hosts"
    )


@pytest.mark.parametrize(
    ("events", "state", "code"),
    [
        ("Fri Dec 25 04:48:27: Done successfully. The CPU time used is 0.0 seconds;", State.COMPLETED, 0),
        ("Mon Nov  9 15:57:59 2026: Exited with exit code 12\n                          7. The", State.FAILED, 127),
        ("Fri Dec 25 04:44:13: Exited by signal 2. The CPU time used is 0.0 seconds;", State.FAILED, 130),
        ("Fri Dec 25 04:45:56: Exited with exit code 140. The CPU time used is 0.0 second", State.TIMEOUT, None),
        (
            "Fri Dec 25 04:44:21: Signal <KILL> requested by user or administrator <user001>\n                     ;\n"
            "Fri Dec 25 04:44:21: Exited;",
            State.CANCELLED,
            None,
        ),
        (
            "Mon Nov  9 15:57:59 2026: Exited with exit code 130.\n"
            "Mon Nov  9 15:57:59 2026: Completed <exit>; TERM_MEM\n                          LIMIT: job killed",
            State.OUT_OF_MEMORY,
            None,
        ),
    ],
)
def test_bhist_tells_the_end_of_a_job_that_bjobs_has_forgotten(events, state, code):
    queue = parse_queue(f"@bjobs\nNo job found\n@bhist\n{history(events)}")
    assert (queue.rows[TAG, 0].state, queue.rows[TAG, 0].exit_code, queue.query_error) == (state, code, "")


def test_bhist_adds_the_exit_code_that_the_plain_table_lacks_but_overrules_no_live_job():
    past = "".join(history("Exited with exit code 3.", f"3[{n}]", f"{NAME}[{n}]") for n in (2, 3))
    rows = parse_queue(f"@bjobs\n{TABLE}@bhist\n{past}").rows
    assert (rows[TAG, 2].exit_code, rows[TAG, 3].state) == (3, State.RUNNING)


def test_the_end_of_an_earlier_attempt_is_not_the_jobs_end():
    events = "Exited with exit code 130.\nFri Dec 25 04:44:14: Pending: Requeued job is waiting for rescheduling;"
    assert parse_queue(f"@bjobs\nNo job found\n@bhist\n{history(events)}").rows == {}


def test_another_job_with_a_reused_id_is_not_taken_for_ours():
    assert parse_queue(f"@bjobs\nNo job found\n@bhist\n{history('Done successfully.', name='fail')}").rows == {}


@pytest.mark.parametrize(
    "said", ["LSF is down. Please wait ...", "batch system daemon not responding ... still trying", ""]
)
def test_a_daemon_that_does_not_answer_is_silence(said):
    assert parse_queue(f"@bjobs\n{said}\n").query_error == (said or "bjobs gave no answer")


def test_a_listing_that_was_cut_short_is_silence():
    assert parse_queue(f"@bjobs\n{TABLE}@failed\n").query_error


PIECES = ["@bjobs\n", "@bhist\n", "@pending\n", "\n", "|", " ", "7", "EXIT", "Job <7>, Job Name <", NAME, "[", "]", ">"]


@given(st.lists(st.sampled_from([*PIECES, "Exited with exit code ", "TERM_", TABLE]) | st.text(max_size=4)))
def test_any_reply_gives_rows_with_plain_ids(pieces):
    assert all(found.id.isdecimal() for found in parse_queue("".join(pieces)).rows.values())


KILLED = """
 STACKLIMIT CORELIMIT MEMLIMIT SWAPLIMIT
   8192 K     1024 K  102400 K 4096000 K
Wed Dec 30 00:00:02: Starting (Pid 76);
Wed Dec 30 00:00:05: Exited with exit code {}. The CPU time used is 1.2 second
                     s;"""
PEAK = "@peaks\n" + history(" MEMORY USAGE:\n MAX MEM: {} Mbytes;  AVG MEM: 15 Mbytes")


@pytest.mark.parametrize(
    ("code", "usage", "state", "reason"),
    [
        (130, PEAK.format(313), State.OUT_OF_MEMORY, "it held 313M, and its limit was 100M"),
        (143, f"@reports\n{TAG}/0.out:    Max Memory :       314 MB", State.OUT_OF_MEMORY, "it held 314M"),
        (130, f"@reports\n{TAG}/1.out:    Max Memory :       314 MB", State.FAILED, "LSF stopped it without a reason"),
        (130, PEAK.format(14), State.FAILED, None),
        (3, PEAK.format(313), State.FAILED, None),
    ],
)
def test_volclava_has_killed_a_job_for_its_memory_if_a_signal_ended_it_above_its_limit(code, usage, state, reason):
    found = parse_queue(f"@bjobs\nNo job found\n@bhist\n{history(KILLED.format(code))}\n{usage}\n").rows[TAG, 0]
    assert found.state is state
    assert found.reason.startswith(reason) if reason else not found.reason


@pytest.mark.parametrize(
    ("fields", "left"),
    [
        ("38 second(s)|1440.0/hostA", 86362),
        ("04:27:18|24:00:00", 70362),
        ("38 second(s)|-", None),
        ("5 second(s)|0.0", None),
    ],
)
def test_the_time_left_is_read_in_each_form(fields, left):
    assert row("RUN", pend_reason=f"-|{fields}").time_left == left
    assert row("PEND", pend_reason=f"No slots;|{fields}").reason == "No slots"
