from functools import partial
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from hpckit.runs import planning
from hpckit.runs.calls import labels, returns
from hpckit.runtime.call import running
from hydra_plugins.hpckit_launcher import _batches
from hydra_plugins.hpckit_launcher.config import HpckitLauncherConf


def train(data, lr, token="", **more):
    pass


def planned(points):
    return planning.plan({"command": "python3", "params_as": "hydra", "sweep": points}, "local", None, ()).steps[0]


def test_only_what_is_no_secret_describes_a_call():
    call = (0.1,), {"token": "hunter2", "model": "big", "debug": True, "weights": [1.0], "huge": 10**5000}
    shown = labels.params(partial(train, Path("a b")), call, declared=["model"])
    assert shown == {"data": "a b", "lr": "0.1", "model": "big", "debug": "True"}


@given(st.dictionaries(st.text(), st.floats() | st.integers() | st.text().map(Path), max_size=4))
def test_any_arguments_give_params_that_a_job_takes(named):
    shown = labels.params(dict, ((), named), ()) | {"n": "1"}
    assert planned([shown]).sweep.values(0) == shown


@given(st.lists(st.from_regex(r"(\+|\+\+|~)?[\w$@/.-]{1,8}(=.{0,8})?", fullmatch=True), min_size=1, max_size=3))
def test_any_overrides_give_params_that_a_job_takes(overrides):
    shown = dict(_batches._params(overrides))
    assert planned([shown]).sweep.values(0) == shown


@given(st.dictionaries(st.text(max_size=50), st.floats() | st.integers(-(10**30), 10**30)), st.binary())
def test_a_results_numbers_are_read_without_its_pickle(tmp_path_factory, numbers, other):
    path = tmp_path_factory.getbasetemp() / "result"
    running.publish(str(path), other, {"metrics": running._metrics({**numbers, None: other})})
    assert returns._facts(path.read_bytes()) == {"metrics": {name: repr(value) for name, value in numbers.items()}}


def test_submitits_keys_become_a_jobs():
    keys = HpckitLauncherConf(
        name="a", timeout_min=90, mem_gb=1.5, gpus_per_node=0, max_num_timeout=2, signal_delay_s=60
    )
    assert keys.as_job() == {
        "name": "a",
        "resources": {"gpus_per_node": 0, "time": "90m", "memory": "1.5G"},
        "max_requeues": 2,
        "stop_notice": "60s",
    }
    keys = HpckitLauncherConf(comment="it's mine", additional_parameters={"mail_type": "END", "hold": True, "x": False})
    assert keys.sbatch_options() == {"comment": "it's mine", "mail-type": "END", "hold": None}
