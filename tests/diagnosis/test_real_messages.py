"""Rules for what shells, Python, git and Open MPI print, tried on what they really print."""

import os
import subprocess
import sys

import pytest

from hpckit import shell
from tests import stacks
from tests.diagnosis.test_rules import TRACEBACK, died
from tests.services import require


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("./go", "#!/bin/bash\n"),
        ("./go", "#!/usr/bin/env python3\n"),
        ("bash go", "set -eo pipefail\n"),
        ("bash go", "\nls\n"),
        ("bash go", "for a in 1; do\n:\ndone\n"),
    ],
)
def test_windows_line_endings_are_named(tmp_path, command, text):
    (tmp_path / "go").write_text(text, newline="\r\n")
    (tmp_path / "go").chmod(0o755)
    done = subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True)
    assert "Windows line endings" in died(done.stderr.decode(), done.returncode).cause


@pytest.mark.parametrize(
    ("log", "code", "words"),
    [
        (f"{TRACEBACK}PermissionError: [Errno 13] Permission denied: 'model.pt'", 1, "may not write"),
        ("main.sh: line 9: model.pt: Permission denied", 1, "may not write"),
        ("main.sh: line 9: ./go: Permission denied", 126, "isn't executable"),
        (f"rm: cannot remove 'a': Permission denied\n{TRACEBACK}ValueError: bad", 1, "ValueError"),
    ],
)
def test_a_read_only_file_is_told_from_a_script_that_cannot_run(log, code, words):
    assert words in died(log, code).cause


@pytest.mark.parametrize("program", ["no-such-program", "/no/such/program"])
def test_a_program_that_a_ranks_shell_does_not_find_is_named(program):
    done = subprocess.run(["bash", "-pc", 'exec "$@"', "rank", program], capture_output=True, text=True)
    assert died(done.stderr, done.returncode).cause == f"the command {program} wasn't found"


def run_python(folder, source, *arguments):
    (folder / "train.py").write_text(source)
    env = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    done = subprocess.run([sys.executable, "train.py", *arguments], cwd=folder, env=env, capture_output=True, text=True)
    return died(done.stderr.replace(str(folder), "/w/runs/r1/shared"), done.returncode)


PARSER = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--optimizer", choices=["adam"])
parser.add_argument("--options")
parser.add_argument("--amp", action="store_true")
parser.parse_args()
"""


@pytest.mark.parametrize(
    ("arguments", "cause", "fix"),
    [
        ([], "needs --lr", "`params_as: flags`"),
        (["--lr", "1", "seed=3"], "doesn't take the arguments seed=3", "`params_as: hydra`"),
        (["--lr"], "no value for --lr", "check that it is set"),
        (["--lr", ""], "no value for --lr", "check that it is set"),
        (["--lr", "x"], "--lr: invalid float value: 'x'", "after `--`"),
        (["--optimizer", "lion"], "--optimizer: invalid choice", "sweep"),
        (["--opt", "adam"], "--opt: could match", "correct it"),
        (["--amp=true"], "--amp is a switch", "alone"),
    ],
)
def test_argparses_errors_are_explained(tmp_path, arguments, cause, fix):
    found = run_python(tmp_path, PARSER, *arguments)
    assert cause in found.cause
    assert fix in found.fix
    assert [line.startswith("train.py: error: ") for line in found.evidence] == [True]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("check_output(['git', 'rev-parse', 'HEAD'], stderr=DEVNULL)", "not a git repository"),
        ("check_output(['git', 'log'])", "not a git repository"),
        ("raise SystemExit(call(['git', 'status']))", "not a git repository"),
        ("call(['git', 'status']); 1 / 0", "ZeroDivisionError"),
        ("call(['git', 'status']); raise SystemExit('bad label')", "doesn't know"),
    ],
)
def test_git_is_blamed_only_where_its_failure_ended_the_job(tmp_path, source, cause):
    assert cause in run_python(tmp_path, f"from subprocess import *\n{source}").cause


@pytest.mark.offline
@pytest.mark.parametrize(
    ("handling", "cause"),
    [
        ("raise", "can't reach the network"),
        ("raise RuntimeError('no weights') from error", "can't reach the network"),
        ("traceback.print_exc(); 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_node_without_a_network_is_blamed_unless_the_program_went_on(tmp_path, handling, cause):
    source = "import traceback, urllib.request\ntry: urllib.request.urlopen('http://192.0.2.1')\n"
    assert cause in run_python(tmp_path, f"{source}except OSError as error: {handling}").cause


def test_the_refusal_of_a_step_in_a_shared_job_is_explained(tmp_path):
    (tmp_path / "srun").write_text(shell.Program("runtime/no_steps.sh").text())
    env = os.environ | {"HPCKIT_SHARED_JOB": "JOB 7", "JOB": "7"}
    done = subprocess.run(["bash", tmp_path / "srun", "true"], env=env, capture_output=True, text=True)
    assert "without srun; or give it a job of its own" in died(done.stderr, done.returncode).fix


@pytest.mark.offline
def test_mpiruns_banners_are_not_quoted(prefix):
    rank = "[ $OMPI_COMM_WORLD_RANK = 0 ] || exec sleep 100; echo last words; exit 3"
    argv = [prefix / "bin/mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2", "sh", "-c", rank]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=200)
    found = died(done.stdout + done.stderr, done.returncode)
    assert ("rank 0 failed first" in found.cause, found.evidence) == (True, ("last words",))


@pytest.fixture
def prefix():
    require(stacks.is_built("openmpi5"), "Open MPI 5 is not installed: run `python -m tests.stacks`")
    return stacks.open_mpi_5()


@pytest.mark.offline
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-bind-to none -np 1 true", "two dashes"),
        ("-np 9999 true", "tasks_per_node"),
        ("--prtemca plm_ssh_agent /bin/false -H other.invalid -np 1 true", "MPI module"),
    ],
)
def test_open_mpi_5s_failures_are_explained(prefix, arguments, words):
    argv = [prefix / "bin/mpirun", "--allow-run-as-root", *arguments.split()]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=200)
    assert words in died(done.stdout + done.stderr, done.returncode).fix


@pytest.mark.offline
@pytest.mark.parametrize(
    ("page", "topic"),
    [("prte/help-errmgr-base.txt", "daemon has unexpectedly failed"), ("openmpi/help-mpi-runtime.txt", "PMIx server")],
)
def test_so_are_those_that_take_a_broken_site(prefix, page, topic):
    lines = [line for line in (prefix / "share" / page).read_text().splitlines() if topic in line]
    assert lines and all("launcher: mpi" in died(line).fix for line in lines)
