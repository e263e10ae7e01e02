"""What holds for the `directives` of every scheduler, beside a job's keys, the profile's defaults and flags."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hpckit
from hpckit.errors import InputError
from tests.plans import plan, refusal
from tests.schedulers.directives import CLASHES, job, options, site


@pytest.mark.parametrize(
    ("scheduler", "directive", "problem"),
    [
        ("slurm", "--arr=1-3", "`array` key"),
        ("slurm", "-HW", "keep sbatch waiting"),
        ("slurm", "--test-only", "queue nothing"),
        ("slurm", "--comment=two words", "stray word words"),
        ("slurm", "--comment='open", "never closed"),
        ("slurm", "-p", "has no value"),
        ("lsf", "-J1", "`name`"),
        ("lsf", "-R 'open", "never closed"),
        ("lsf", "-q", "has no value"),
    ],
)
def test_a_directive_that_cannot_work_is_refused_with_its_line(scheduler, directive, problem):
    assert re.match(
        rf"(?s)job.yaml:3: directives.{scheduler}: .*{problem}", refusal(job(scheduler, [directive]), scheduler)
    )


@pytest.mark.parametrize(
    ("scheduler", "directive"),
    [("slurm", "--res=course"), ("slurm", "--image docker:x"), ("slurm", r"--comment=a\ b"), ("lsf", "-newflag")],
)
def test_an_option_of_another_release_or_a_plugin_passes(scheduler, directive):
    assert directive in options(plan(job(scheduler, [directive]), scheduler))


def asked(made):
    return " ".join(line for line in options(made) if line != "-n 1")


@pytest.mark.parametrize(("scheduler", "key", "directive", "spelled"), CLASHES)
def test_of_a_key_and_a_directive_the_stronger_stands_alone(scheduler, key, directive, spelled):
    name, _, value = key.partition(": ")
    over_a_default = plan(job(scheduler, [directive]), site(scheduler, key))
    assert (asked(over_a_default), over_a_default.warnings) == (directive, ())

    in_one_file = plan(job(scheduler, [directive], key), scheduler)
    assert asked(in_one_file) == directive
    assert f"job.yaml:2: resources.{name}: gives way to the directive" in in_one_file.warnings[0]

    under_a_flag = plan(job(scheduler, [directive]), scheduler, set={f"resources.{name}": value})
    assert asked(under_a_flag) == " ".join(spelled)
    assert f"gives way to resources.{name}" in under_a_flag.warnings[0]

    profile = f"scheduler: {scheduler}\ndefaults: {{directives: {{{scheduler}: {json.dumps([directive])}}}}}"
    as_a_default = plan(f"command: x\nresources: {{{key}}}", profile)
    assert (asked(as_a_default), as_a_default.warnings) == (" ".join(spelled), ())


@pytest.mark.parametrize(
    ("scheduler", "directive", "flag", "left"),
    [
        ("slurm", "--nice=1 -t5 --comment 'a b'", {"time": "1h"}, ["--time=01:00:00", "--nice=1", '--comment="a b"']),
        ("slurm", "--gres=gpu:a100:2,tmp:9", {"gpus_per_node": 1}, ["--gres=gpu:a100:1,tmp:9"]),
        ("slurm", "--gres=gpu:a100:2", {"gpu_type": "h100"}, ["--gres=gpu:h100:2"]),
        (
            "lsf",
            "-R 'select[mem=9] rusage[mem=2GB:tmp=5]'",
            {"memory": "1G"},
            ["-n 1", '-R "rusage[mem=1GB]"', "-M 1GB", '-R "select[mem=9] rusage[tmp=5]"'],
        ),
        ("lsf", "-gpu num=2:mps=yes", {"gpus": 1}, ["-n 1", '-gpu "num=1:j_exclusive=yes:mps=yes"']),
    ],
)
def test_a_flag_takes_only_its_own_part_of_a_directive(scheduler, directive, flag, left):
    flags = {f"resources.{name}": value for name, value in flag.items()}
    assert options(plan(job(scheduler, [directive]), scheduler, set=flags)) == left


PIECES = "-n -N -R -W -M -t -c -G -q -gpu --mem --gres= --gpus --tres-per-task= --mail-type gpu: cpu= num= gmodel= ]"
PIECES += " rusage[mem= span[ptile= 0 1 4 99999999999999 G : - , \" ' \\ # = \u0663 \xb2"
SOUP = st.lists(st.sampled_from([*PIECES.split(), *" " * 12]), max_size=10).map("".join)


@settings(max_examples=300)
@given(
    st.sampled_from(PIECES.split()[:15]),
    SOUP,
    st.sampled_from(["slurm", "lsf"]),
    st.sampled_from([{}, {"resources.gpus": 2, "resources.memory": "1G", "resources.nodes": 2}]),
)
def test_any_directive_is_rendered_or_refused_by_name(first, rest, scheduler, flags):
    job = {"command": "x", "launcher": "mpi", "directives": {scheduler: [first + rest]}}
    try:
        assert "\nmpirun " in hpckit.render(job, cluster=scheduler, set=flags)
    except InputError as error:
        assert f"directives.{scheduler}" in str(error)
