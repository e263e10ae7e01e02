"""The formats, as docs/protocol.md shows them and as the programs that can't import protocol.py repeat them."""

import re
import subprocess
import sys
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from hpckit import runtime, schedulers, shell
from hpckit.backends.determined import log_relay, tasklog
from hpckit.backends.gce.agent import job as agent
from hpckit.runtime import protocol
from hpckit.runtime.protocol import Receipt, Verdict

MANUAL = (Path(__file__).parents[2] / "docs/protocol.md").read_text()
PARTS = protocol.sections(MANUAL, r"## (.+)\n")


def example(title):
    return re.search(r"```text\n(.*?)```", PARTS[title], re.DOTALL)[1]


def test_the_manuals_examples_are_true():
    tag = protocol.tag("k3x9fa", 1, 0)
    assert example("Tag").split() == [tag, protocol.short_tag(tag)]
    receipt = Receipt()
    for line in example("Receipt").splitlines():
        receipt.read(line)
    assert receipt == Receipt(1767225600, {0: "4101", 1: "4102;north"}, "ok")
    assert protocol.job_number(receipt.ids[1]) == "4102"
    verdict = Verdict(1, 2, "retrying", 3, 1767225660, 1767225720, "4101", "n17", "exit code 3; trying again")
    assert Verdict.parse(example("Verdict").strip()) == verdict
    assert example("Settings") == protocol.settings({"step": "train", "own_folder": True, "shell": ["bash", "-l"]})
    assert example("Attempt mark") == protocol.attempt_line(2)
    assert protocol.sections(example("Sections")) == {"hosts": "n17 ok\n", "queues": "gpu\n"}
    statuses = {name: int(status) for status, name in re.findall(r"\| (\d+) \| `(\w+)`", PARTS["Exit statuses"])}
    assert statuses == {name: value for name, value in vars(protocol).items() if isinstance(value, int)}


def test_the_supervisor_writes_the_events_that_the_manual_lists():
    ongoing, interrupted, endings = (
        re.findall(r"`(\w+)`", row) for row in re.findall(r"(?m)^\| `.*", PARTS["Verdict"])
    )
    assert (tuple(ongoing), set(endings)) == (protocol.ONGOING, protocol.ENDINGS.keys() - {"unknown"})
    supervisor = runtime.SUPERVISOR.text(schedulers.dialect("direct").shell_file)
    written = re.findall(r"(?m)(?:^ +|then |else |if |\{ )record (\w+)", supervisor)
    assert set(written) == {*ongoing, *interrupted, *endings}


@given(st.from_regex(r"[a-z][a-z0-9]{0,12}", fullmatch=True), st.integers(1, 10**6), st.integers(0, 10**6))
def test_a_tag_survives_a_jobs_name(run, submission, batch):
    tag = protocol.tag(run, submission, batch)
    assert re.fullmatch(protocol.TAG, tag)
    assert re.fullmatch(protocol.SHORT_TAG, protocol.short_tag(tag))
    assert protocol.long_tag(protocol.short_tag(tag)) == tag


def test_an_attempt_that_ended_inside_a_progress_bar_is_not_taken_for_the_last():
    assert protocol.last_attempt(f"CUDA out of memory\n40%|####{protocol.attempt_line(2)}KeyError\n") == "KeyError\n"


def test_the_compute_engine_agent_continues_the_supervisors_verdicts(tmp_path, monkeypatch):
    monkeypatch.setattr(agent, "Bucket", str)  # Nothing is to be sent.
    settings = {"submission": 1, "storage": "", "folder": "", "run": "r", "step": "main", "inputs": {}, "vm": "vm1"}
    on_vm = agent.Agent(tmp_path, settings)
    on_vm._state.parent.mkdir(parents=True)
    on_vm._state.write_text(example("Verdict"))
    assert on_vm._event() == "retrying"
    on_vm._conclude(*agent._PREEMPTED)
    added = Verdict.parse(" ".join(on_vm._verdicts()[-1]))
    assert added._replace(time=0) == (1, 2, "preempted", None, 1767225660, 0, "vm1", "vm1", agent._PREEMPTED[1])
    assert agent._ACTIVE == protocol.ONGOING


def test_determineds_container_hands_on_verdicts_and_failures(tmp_path):
    (tmp_path / "state").write_text(example("Verdict"))
    relay = [sys.executable, "-I", log_relay.__file__, tmp_path / "log", tmp_path / "state", "true"]
    start = ["bash", "-c", shell.source("backends/determined/start.sh") + "refuse 1 'no room'", tmp_path / "start.sh"]
    stderr = "".join(subprocess.run(command, capture_output=True, text=True).stderr for command in (relay, start))

    class Master:
        def logs(self, task, **query):
            return [{"log": line} for line in stderr.splitlines() if query["searchText"] in line]

    found = tasklog.TaskLog(Master(), "task").verdicts()
    assert found == ([Verdict.parse(example("Verdict").strip())], "no room")
