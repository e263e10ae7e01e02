"""Whose line a traceback is blamed on."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit.diagnosis import tracebacks
from tests.diagnosis.test_real_messages import run_python
from tests.diagnosis.test_rules import died

PACKAGES = "/w/envs/a/lib/python3.12/site-packages"


def traceback(*paths, error="ValueError: bad"):
    frames = [line for n, path in enumerate(paths, 1) for line in (f'  File "{path}", line {n}, in f', "    f()")]
    return ["Traceback (most recent call last):", *frames, error]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import json\ndef load():\n  json.loads('x')\nload()", "json.decoder.JSONDecodeError at train.py:3"),
        ("import os\nos.environ['NOPE']", "KeyError at train.py:2"),
        ("\neval('1 / 0')", "ZeroDivisionError at train.py:2"),
        ("try: {}[1]\nexcept KeyError: 1 / 0", "ZeroDivisionError at train.py:2"),
        (
            "try: {}[1]\nexcept KeyError as e: raise OSError from e",
            "OSError at train.py:2, from KeyError at train.py:1",
        ),
        (
            "from multiprocessing import get_context\ndef f(): 1 / 0\nget_context('fork').Pool(1).apply(f)",
            "ZeroDivisionError at train.py:3, from ZeroDivisionError at train.py:2",
        ),
        ("\n\nx = = 1", "SyntaxError at train.py:3"),
    ],
)
def test_what_python_prints_leads_to_the_users_line(tmp_path, source, cause):
    found = run_python(tmp_path, source)
    assert found.cause == f"Python raised {cause}"
    assert all("train.py" in line for line in found.evidence if 'File "' in line)


@pytest.mark.parametrize(
    "library",
    [
        f"{PACKAGES}/torch/nn/linear.py",
        "/w/runs/r1/shared/.venv/lib/python3.12/site-packages/a.py",
        "/usr/lib/python3/dist-packages/a.py",
        "/usr/lib64/python3.9/json/decoder.py",
        "/apps/software/python/3.13/lib/python3.13t/os.py",
        "<frozen importlib._bootstrap>",
        "pandas/_libs/index.pyx",
        "/w/envs/a/bin/accelerate",
        "/home/ada/src/an_editable_install/a.py",
    ],
)
def test_a_librarys_frame_is_passed_over(library):
    found = died("\n".join(traceback(library, "/w/runs/r1/points/fit/3/src/net.py", library)))
    assert found.cause == "Python raised ValueError at src/net.py:2"
    assert len(found.evidence) == 3


def test_a_launchers_traceback_yields_to_the_programs_and_stands_in_where_that_has_none():
    launcher = traceback("/v/bin/accelerate", f"{PACKAGES}/accelerate/launch.py", error="subprocess.CalledProcessError")
    assert died("\n".join(traceback("train.py") + launcher)).cause.endswith("ValueError at train.py:1")
    assert died("\n".join(launcher)).cause.endswith("CalledProcessError at accelerate/launch.py:2")


def test_a_known_error_has_the_users_line_too():
    found = died("\n".join(traceback("train.py", f"{PACKAGES}/a.py", error="RuntimeError: CUDA out of memory.")))
    assert ("on the GPU" in found.cause, found.place) == (True, "train.py:1")


@given(st.sampled_from(["[rank{}]: ", "[1,{}]<stderr>:", " {}: ", "0: [rank{}]: ", "[default{}]:"]), st.randoms())
def test_interleaved_ranks_are_told_apart(prefix, random):
    left = [traceback(f"rank{n}.py", f"{PACKAGES}/a.py", error=f"Error{n}: bad") for n in range(3)]
    turns = [rank for rank, lines in enumerate(left) for _ in lines]
    random.shuffle(turns)
    log = "\n".join(prefix.format(rank) + left[rank].pop(0) for rank in turns)
    assert died(log).cause == f"Python raised Error{turns[-1]} at rank{turns[-1]}.py:1"


@pytest.mark.parametrize("folder", ["/work/ada/project", "$WORK/project/", "${WORK}/project", "~/project"])
def test_a_path_is_given_from_the_folder_that_the_job_started_in(folder):
    assert tracebacks.in_project("/work/ada/project/src/net.py", folder) == "src/net.py"
    assert tracebacks.in_project("/work/ada/other/net.py", folder) == "/work/ada/other/net.py"
