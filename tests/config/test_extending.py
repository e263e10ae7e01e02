import textwrap
from pathlib import Path

import pytest

from hpckit import InputError
from hpckit.config import layers, params, schema
from hpckit.runs import planning
from tests import plans


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(**files):
    for name, text in files.items():
        path = Path(f"{name.replace('_', '/')}.yaml")
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))


def test_a_base_is_the_weakest_layer_and_its_paths_are_its_own(tmp_path):
    write(
        lab_root="cluster: local\ninputs: {data: ./data}\nparams: {a: root, b: root, c: root, d: root}",
        lab_base="extends: root.yaml\ncommand: x\nparams: {b: base}\nclusters: {local: {params: {c: entry, d: entry}}}",
        mine_train="extends: ../lab/base.yaml\nparams: {d: own}",
    )
    plan = planning.plan("mine/train.yaml", None, {"params.a": "flag"}, ())
    assert plan.steps[0].params == {"a": "flag", "b": "base", "c": "entry", "d": "own"}
    assert (plan.name, plan.code.root) == ("train", str(tmp_path / "mine"))
    assert (plan.inputs, plan.request.has_cluster) == ({"data": f"local:{tmp_path}/lab/data"}, True)
    stored = list(map(schema.dump, plan.request.layers))
    assert params.stored(layers.of_step(stored, "main")) == plan.steps[0].params
    assert "extends" not in repr(stored).replace(str(tmp_path), "")


def test_null_drops_a_bases_cluster_and_its_entry():
    write(
        base="cluster: nowhere\ncommand: x\nclusters: {local: {params: {a: 1}}}",
        job="extends: base.yaml\ncluster: null\nclusters: {local: null}",
    )
    assert planning.plan("job.yaml", None, None, ()).steps[0].params == {}


@pytest.mark.parametrize(
    ("base", "fragment"),
    [
        ("command: x\nresources: {time: 45:00}", "base.yaml:2: resources.time"),
        ("command: x\n\ncluster: nowhere", "base.yaml:3: cluster: there is no"),
        ("command: x\nlauncher: srun", "base.yaml:2: launcher"),
        ("command: [x", "base.yaml:1: not valid YAML"),
        ("extends: job.yaml", "base.yaml:1: extends: the files form a cycle: job.yaml extends base.yaml extends job"),
        ("extends: gone.yaml", "base.yaml:1: extends: there is no file gone.yaml"),
    ],
)
def test_an_error_names_the_bases_file_and_line(base, fragment):
    write(base=base, job="extends: base.yaml")
    with pytest.raises(InputError) as caught:
        planning.plan("job.yaml", None, None, ())
    assert fragment in str(caught.value)


@pytest.mark.parametrize(
    ("keys", "flag", "fragment"),
    [
        ("params: {lr: 1}", "lr", "did you mean params.lr?"),
        ("params: {optim: {lr: 1}}", "optim.lr", "did you mean params.optim.lr?"),
        ("params: {optim.lr: 1}", "lr", "did you mean params.optim.lr?"),
        ("params: {lr: 1}\nsweep: {lr: [1, 2]}", "lr", "did you mean sweep.lr?"),
        ("steps: {a: {sweep: {lr: [1, 2]}}}", "lr", "did you mean steps.a.sweep.lr?"),
        ("sweep: [{lr: 1}]", "lr", "the points of `sweep` set it"),
        ("sweep: {lr: [1, 2]}", "params.lr", "use --set sweep.lr=VALUE"),
        ("sweep: {a.lr: {uniform: [1, 2]}}\nsamples: 2", "params.a.lr", "use --set sweep.a.lr=VALUE"),
        ("params: {lr: 1}\nsweep: [{lr: 1}, {lr: 2}]", "params.lr", "every point of `sweep` sets it"),
    ],
)
def test_a_flag_that_would_miss_its_param_is_refused_with_the_right_key(keys, flag, fragment):
    assert fragment in plans.refusal(f"command: x\nparams_as: hydra\n{keys}", set={flag: "0.1"})


def test_what_a_base_would_silently_beat_or_confuse_is_refused(tmp_path):
    def planned(text):
        (tmp_path / "job.yaml").write_text(f"extends: lab/base.yaml\n{text}")
        return planning.plan("job.yaml", "local", None, ())

    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/a.fq").touch()
    base = "command: x\nparams_as: hydra\nsweep: {lr: [1, 2], a: {b: [1]}}\n"
    base += "params: {optim: {wd: 1}, fastq: ./a.fq, root: .}"
    (tmp_path / "lab/base.yaml").write_text(base)
    cases = {
        "params: {lr: 5}": "sweep: {lr: null}",
        "params: {optim: null}": "optim.wd",
        "inputs: {r: $fastq}": "beside it",
    }
    cases |= {"sweep: {a: null}": "a.b: null", "inputs: {r: $root/a.fq}": "beside it"}
    for text, fragment in cases.items():
        with pytest.raises(InputError) as refusal:
            planned(text)
        assert fragment in str(refusal.value)
    assert planned("params: {lr: 5}\nsweep: {lr: null}").steps[0].params["lr"] == "5"
    assert planned("params: {fastq: ./lab/a.fq}\ninputs: {r: $fastq}").inputs == {"r": f"local:{tmp_path}/lab/a.fq"}
