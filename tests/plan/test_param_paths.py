from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit.config import params
from hpckit.plan import param_paths
from hpckit.runs import planning
from hpckit.transfer import sources
from tests import plans


def test_a_plain_jobs_paths_take_its_params():
    plan = plans.plan("""
        command: x
        params: {set: a$b, seed: 3, here: ./x, there: $WORK/y}
        inputs: {a: $WORK/$set/$$seed, b: ./sets/$set, c: "run:train/${seed}.pt", d: $here/$seed, e: $there}
        outputs: [ckpt/$seed/, $seed.png]
        metrics: out/$seed/m.json
    """)
    here = f"local:{Path.cwd()}"
    expected = ["$WORK/a$$b/$$seed", f"{here}/sets/a$b", "run:train/3.pt", f"{here}/x/3", "$WORK/y"]
    assert list(plan.inputs.values()) == expected
    assert (plan.steps[0].outputs, plan.steps[0].metrics) == (("ckpt/3/", "3.png"), ("out/3/m.json",))


def test_each_point_has_its_own_paths_also_when_it_is_run_alone():
    plan = plans.plan("""
        command: x
        params: {seed: 9}
        sweep: [{set: a, seed: 1}, {set: A}, {set: a}]
        inputs: {data: /sets/$set}
        metrics: $set/$seed.json
    """)
    (step,) = plan.steps
    assert [plan.inputs[place] for place in step.point_inputs["data"]] == ["/sets/a", "/sets/A", "/sets/a"]
    assert len({place.lower() for place in plan.inputs}) == 2
    assert step.metrics == ("a/1.json", "A/9.json", "a/9.json")
    alone = planning.checked(plan.request.at_point(step.sweep.values(1), "main"))
    assert (alone.inputs, alone.steps[0].metrics) == ({"data": "/sets/A"}, ("A/9.json",))


@given(st.text(" ab*?[]{},\\!#$", min_size=1, max_size=6))
def test_a_value_in_a_pattern_matches_only_itself(value):
    rules = sources.rules(params.patterns(["x/$v"], {"v": value}))
    assert rules.covers(f"x/{value}", False)
    assert rules.covers("x/a", False) == (value == "a")


def test_pinning_a_run_leaves_the_params_in_its_input():
    plan = plans.plan("command: x\nsweep: {k: [1, 2]}\ninputs: {a: run:train/$k.pt, b: run:train/b.pt}")
    after = {name: source.replace("train", "id") for name, source in plan.inputs.items()}
    request = param_paths.pinned(plan.request, plan.inputs, after)
    assert planning.checked(request).inputs == after
    assert planning.checked(request.at_point({"k": "7"}, None)).inputs == {"a": "run:id/7.pt", "b": "run:id/b.pt"}


@pytest.mark.parametrize(
    ("keys", "fragment"),
    [
        ("inputs: {a/b: /x/$k}\nsweep: {k: [1, 2]}", "use a name without /"),
        ("inputs: {a: /x/$k}\nsweep: {k: 0..1000}", "1,001 inputs"),
        ("inputs: {a: /x/$k}\nsweep: {k: [1, '']}", "no part of a path"),
        ("inputs: {a: $k}\nparams: {k: x}", "on the laptop or on the cluster"),
        ("inputs: {a: /x/$k}\nsteps: {s: {params: {k: 1}}, t: {params: {k: 2}}}", "step s has no sweep"),
        ("outputs: [x/$k]\nsweep: {k: [a, ../../b]}", "no place inside the job's folder"),
        ("metrics: $k/m.json\nparams: {k: /tmp}", "no place inside the job's folder"),
    ],
)
def test_a_path_that_cannot_be_given_is_refused(keys, fragment):
    message = plans.refusal(f"command: x\n{keys}")
    assert message.startswith("job.yaml:2: ")
    assert fragment in message


def test_a_value_that_is_empty_or_ends_in_a_slash_still_gives_a_pattern():
    assert params.patterns(["o/$a/f", "$b/", "x/$c/y"], {"a": "", "b": "w/", "c": "./z"}) == ("o/f", "w/", "x/z/y")


@pytest.mark.parametrize(
    ("keys", "fragment"),
    [
        ("outputs: [ckpt/$sed/]", "did you mean $seed?"),
        ("environment: {variables: {seed: 5}}", "replaces the sweep's $seed"),
        ("params_as: flags", "the command gives it too"),
    ],
)
def test_what_would_take_a_swept_values_place_is_warned_of(keys, fragment):
    assert fragment in "".join(plans.plan(f"command: x --seed 1\nsweep: {{seed: 0..1}}\n{keys}").warnings)
    assert not plans.plan("command: x\nparams: {a.b: 1}\nparams_as: hydra\nmetrics: ${a.b}/$HPCKIT_POINT.json").warnings


def test_an_input_that_differs_cant_be_an_output():
    assert "can't be under `outputs`" in plans.refusal(
        "{command: x, sweep: {d: [a, b]}, inputs: {in: /$d}, outputs: in/}"
    )
