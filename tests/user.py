"""Drives the `hpckit` command as a person would."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time

import yaml

COMMAND = [sys.executable, "-m", "hpckit"]


def until(condition, seconds=120):
    """Wait for a true value, and give it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "what the test waits for never happened"
        time.sleep(0.3)
    return value


class User:
    def __init__(self, project):
        self.project = project
        self.env = {}
        self._children = []
        self._submitted = False
        project.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for child in self._children:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)  # With what it has started, such as TensorBoard.
            child.communicate()
        if self._submitted:
            runs = json.loads(self("status", "--json", status=None).stdout or "[]")
            if active := [run["id"] for run in runs if run["state"] in ("pending", "running")]:
                self("cancel", *active, status=None)

    def __call__(self, *words, status=0, input="", env=None, timeout=300, program=None):
        """Run a command to its end, and check its exit status unless that is None."""
        child = self.start(*words, env=env, program=program)
        stdout, stderr = child.communicate(input, timeout)
        self._children.remove(child)
        assert "in _dispatch\n" not in stderr, stderr  # hpckit's own traceback, and not a job's.
        assert status in (None, child.returncode), f"exit status {child.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(words, child.returncode, stdout, stderr)

    def python(self, *words, **options):
        """As a call, for a program of the user's own that uses hpckit."""
        self._submitted = True
        return self(*words, program=[sys.executable], **options)

    def start(self, *words, env=None, program=None):
        self._submitted |= bool({"submit", "run", "alloc", "jupyter", "ide", "shell"} & set(words[:1]))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        child = subprocess.Popen(
            [*(program or COMMAND), *map(str, words)],
            cwd=self.project,
            env=os.environ | self.env | (env or {}),
            encoding="utf-8",
            errors="replace",  # A log comes as the job's own bytes.
            start_new_session=True,
            **pipes,
        )
        self._children.append(child)
        return child

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def job(self, command=None, file="job.yaml", **keys):
        """Write a job file, and give its name."""
        keys = keys if command is None else {"command": command, **keys}
        (self.project / file).write_text(yaml.safe_dump(keys, sort_keys=False), encoding="utf-8")
        return file

    def submit(self, command=None, *flags, **keys):
        """Write a job file and submit it. Gives the run's id."""
        return json.loads(self("submit", self.job(command, **keys), "--json", *flags).stdout)["id"]

    def status(self, run):
        (found,) = json.loads(self("status", run, "--json").stdout)
        return found

    def wait(self, run):
        """The run once it is over, whichever way it ended."""
        return json.loads(self("wait", run, "--json", status=None).stdout)

    def log(self, run):
        return self("logs", run).stdout

    def await_log(self, run, text):
        until(lambda: text in self.log(run))
