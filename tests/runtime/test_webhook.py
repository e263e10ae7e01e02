"""The message, its delivery, and the cause that a node finds."""

import ast
import html
import json
import queue
import socket
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit import schedulers
from hpckit.config.job import Resources
from hpckit.diagnosis import failures, rules
from hpckit.records import Job
from hpckit.runtime import protocol, webhook
from hpckit.runtime.webhook import causes, message, outcome
from hpckit.states import State
from tests import hooks

TRACEBACK = 'Traceback (most recent call last):\n  File "/w/runs/abc/shared/train.py", line 12, in <module>\n    go()\n'


@pytest.fixture
def hook():
    with hooks.serving() as server:
        yield server


@given(st.text(st.characters() | st.sampled_from('<>&!"\\\n\ud800')), st.integers(1, 100))
def test_any_cause_stays_one_line_of_text_within_both_services_limits(cause, times):
    text = message.compose("abc", "job", "site", "failed", {}, f"<!channel>{cause * times}")
    body = json.loads(message.body(text))
    assert body["message"] == text == html.unescape(body["text"])
    assert len(text.split("\n")) == 3 and len(text.encode()) < 4096
    assert not {"<", ">"} & set(body["text"]) and len(body["text"]) < 3000
    assert body["blocks"][0]["text"] == {"type": "plain_text", "text": body["text"], "emoji": False}


@given(st.text("abc123/+", min_size=8, max_size=60), st.data())
def test_a_telling_part_of_a_secret_is_masked(secret, data):
    start = data.draw(st.integers(0, len(secret) - 8))
    part = secret[start : data.draw(st.integers(start + 8, len(secret)))]
    assert message.masked(f"no 'PIN' in '{part}'", [f"top\n{secret}", "PIN", ""]) == "no '***' in '***'"


def test_a_login_in_the_url_goes_into_a_header(hook):
    assert message.post(hook.url.replace("//", "//me:p%40ss@") + "?auth=x", "hello")
    ((path, headers, _),) = hook.requests
    assert (path, headers["Authorization"]) == (f"/services/{hooks.TOKEN}?auth=x", "Basic bWU6cEBzcw==")
    assert (headers["X-Template"], headers["X-Message"]) == ("yes", "{{.message}}")


@pytest.mark.parametrize("status", [301, 404, 500])
def test_only_a_success_counts(hook, status):
    hook.status = status
    with pytest.raises(message.PostError, match=f"^it answers with status {status}$"):
        message.post(hook.url, "hello")


def test_a_silent_hook_may_have_the_message_and_a_closed_port_hasnt(hook):
    hook.status = None
    assert message.post(hook.url, "hello", seconds=2) is False
    with socket.socket() as closed, pytest.raises(message.PostError, match=r"can't be reached: Connection refused$"):
        closed.bind(("127.0.0.1", 0))
        message.post(f"http://127.0.0.1:{closed.getsockname()[1]}/{hooks.TOKEN}", "hello")


@pytest.mark.parametrize(
    ("log", "code"),
    [
        ("", 1),
        ("", 137),
        ("job.sh: line 3: nvcc: command not found\n", 127),
        (f"{TRACEBACK}ValueError: no\n", 1),
        (f"{TRACEBACK}ModuleNotFoundError: No module named 'torch'\n", 1),
        (f"{TRACEBACK}RuntimeError: No CUDA GPUs are available\n", 1),
        (f"libcuda.so.1: cannot open it\n{TRACEBACK}KeyError: 'lr'\n", 1),
        ("warning: No space left on device\ncp: /data: Read-only file system\n", 1),
        ("10%\r20%\rCUDA out of memory\nsrun: error: n1: task 0: Exited with exit code 1\n", 1),
        ("train.py: error: unrecognized arguments: --lr\n", 2),
        (f"{TRACEBACK}socket.Error: Temporary failure in name resolution\n", 1),
    ],
)
def test_a_node_finds_the_cause_that_why_finds(log, code):
    job = Job(step="main", state=State.FAILED, exit_code=code, started=1)
    expected = failures.explain(failures.Failure("slurm", "abc", "abc", job, Resources(), "", log, "")).cause
    sent = {
        part: causes.compiled(json.loads(json.dumps(rules.as_data("slurm", part)))) for part in ("log", "exit_code")
    }
    assert causes.cause_in_log(sent, "", log, "", str(code)) == expected


def test_the_jobs_program_is_for_python_3_6_and_needs_no_hpckit():
    tree = ast.parse(webhook.program(), feature_version=(3, 6))
    imports = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert [line for line in imports if "hpckit" in line or line.startswith(("from .", "from __future__"))] == []


@pytest.mark.parametrize(
    ("cause", "state"),
    [("TIME LIMIT", "timeout"), ("JOB REQUEUE", None), ("PREEMPTION", None), ("NODE FAILURE, SEE SLURMCTLD LOG", None)],
)
def test_a_stopped_job_is_over_only_if_the_scheduler_wont_queue_it_again(tmp_path, cause, state):
    home, slurm = tmp_path / "submissions/1", schedulers.dialect("slurm")
    for folder in (home / "0", tmp_path / "steps/main"):
        folder.mkdir(parents=True)
    (tmp_path / "steps/main/0.state").write_text("1 1 running - 5 5 7 n1 \n1 1 stopped - 5 9 7 n1 \n")
    (home / "0/0.out").write_text(f"slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2027-01-02 DUE TO {cause} ***\n")
    facts = {
        "steps": [{"name": "main", "needs": [], "jobs": {"0/0.out": [0]}}],
        "rules": {"log": rules.as_data("slurm", "log")},
        "endings": list(protocol.ENDINGS),
        "kill_messages": slurm.kill_messages,
        "cancel_message": slurm.cancel_message,
    }
    endings = outcome.RunOnNode(home, json.loads(json.dumps(facts))).endings()
    assert (endings and endings[0].state) == state


def test_a_look_up_that_hangs_is_given_up_and_sends_nothing_later(hook, monkeypatch):
    answers, looking, real = threading.Event(), queue.Queue(), socket.getaddrinfo

    def look_up(*arguments):
        looking.put(threading.current_thread())
        answers.wait()
        return real(*arguments)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with pytest.raises(message.PostError, match="timed out"):
        message.post(hook.url, "hello", seconds=0.5)
    answers.set()
    looking.get().join()
    assert hook.messages == []
