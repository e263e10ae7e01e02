import decimal
import math
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpckit.config import sampling
from tests import plans

SEARCH = "command: x\nparams_as: hydra\nsweep: {optim.lr: {loguniform: [1e-5, 1e-2]}, depth: [2, 4]%s}\n"


def points(more="", axes="", **flags):
    return list(plans.step(SEARCH % axes + more, set=flags).sweep.chosen)


def test_the_draws_never_change():
    """Stored runs draw their points again when they are resumed."""
    sampling.draw.cache_clear()
    with decimal.localcontext(decimal.Context(prec=2, rounding=decimal.ROUND_UP)):
        found = points("samples: 2", ", p: {uniform: [-1, 1]}, n: {randint: [1, 1000]}")
    assert [list(point.values()) for point in found] == [
        ["0.0000252568", "4", "-0.665527", "59"],
        ["0.00617438", "2", "-0.651571", "78"],
    ]


def test_more_samples_and_more_params_keep_the_earlier_draws():
    first = points("samples: 5")
    assert points("samples: 50")[:5] == first
    assert [{name: each[name] for name in first[0]} for each in points("samples: 5", ", a: [1, 2]")] == first
    assert points("samples: 5\nsweep_seed: 1") != first


def test_the_draws_follow_their_distributions():
    found = points("samples: 2000", ", p: {uniform: [2, 4]}, n: {randint: [-1, 1]}")
    exponents = statistics.quantiles(math.log10(float(point["optim.lr"])) for point in found)
    assert exponents == pytest.approx([-4.25, -3.5, -2.75], abs=0.1)
    assert statistics.quantiles(float(point["p"]) for point in found) == pytest.approx([2.5, 3, 3.5], abs=0.1)
    assert {point["n"] for point in found} == {"-1", "0", "1"}


@settings(max_examples=40)
@given(
    st.sampled_from(["uniform", "loguniform"]), st.lists(st.floats(1e-30, 1e30), min_size=2, max_size=2, unique=True)
)
def test_a_draw_lies_within_its_bounds(kind, bounds):
    low, high = sorted(bounds)
    drawn = sampling.draw((("x", sampling.Distribution(kind, repr(low), repr(high))),), 5, 0)
    assert all(low <= float(point["x"]) <= high for point in drawn)


def test_no_point_is_drawn_twice():
    sweep = plans.step("command: x\nsweep: {a: 1..5, b: {randint: [1, 2]}}\nsamples: 10").sweep
    assert len({tuple(point.values()) for point in sweep.chosen}) == 10


def test_set_fixes_a_drawn_param_or_moves_its_bounds():
    assert {point["optim.lr"] for point in points("samples: 2", **{"sweep.optim.lr": "0.1"})} == {"0.1"}
    moved = points("samples: 9", **{"sweep.optim.lr": "{uniform: [5, 6]}"})
    assert all(5 <= float(point["optim.lr"]) <= 6 for point in moved)


@pytest.mark.parametrize(
    ("keys", "fragment"),
    [
        ("sweep: {a: {uniform: [0, 1]}}", "add `samples"),
        ("sweep: {a: {log_uniform: [1, 2]}}\nsamples: 2", "did you mean loguniform"),
        ("sweep: {a: {min: 1, max: 2}}\nsamples: 2", "no distribution"),
        ("sweep: {a: {loguniform: [-5, -2]}}\nsamples: 2", "not their exponents"),
        ("sweep: {a: {uniform: [2, 1]}}\nsamples: 2", "lower bound first"),
        ("sweep: {a: {uniform: [0, nan]}}\nsamples: 2", "two numbers"),
        ("sweep: {a: {randint: [0, 1.5]}}\nsamples: 2", "two whole numbers"),
        ("sweep: {a: [1, 2]}\nsamples: 3", "only 2 different points"),
        ("sweep: [{a: 1}]\nsamples: 1", "to draw from"),
        ("samples: 100001", "not between"),
    ],
)
def test_a_search_that_cannot_be_drawn_is_refused(keys, fragment):
    message = plans.refusal(f"command: x\n{keys}")
    assert message.startswith(("job.yaml:2: s", "job.yaml:3: s"))
    assert fragment in message
