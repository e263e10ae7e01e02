"""`params_as`, by running the rendered scripts."""

import argparse
import json
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hpckit
from hpckit.config import layers, params, schema
from hpckit.runs import planning
from tests import plans

SHOW = "printf '%s\\0'"
AWKWARD = [
    "a b",
    "a,b",
    "it's",
    'say "hi"',
    "k=v",
    "$HOME",
    "a$$b",
    "`id`",
    "[MASK]",
    "{a:1}",
    "-x",
    "",
    " x ",
    "a\\",
    "é\nb",
]
texts = st.text(st.sampled_from(list(" \t\n'\"\\$,=:[]{}()*#@~-+.;aé")), max_size=8).filter(lambda text: text != "--")


def received(job, point=0, shell="bash", cwd=None, **options):
    script = job if isinstance(job, str) else hpckit.render(job, cluster="local", **options)
    done = plans.execute(script, shell, env={**os.environ, "HPCKIT_POINT": str(point)}, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().split("\0")[:-1]


@pytest.mark.parametrize("command", [SHOW, ["printf", "%s\\0"]])
@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_hydra_gets_dotted_keys_groups_lists_and_null(command, shell):
    if not shutil.which(shell):
        pytest.skip(f"no {shell}")
    job = {
        "command": command,
        "shell": shell,
        "params_as": "hydra",
        "params": {"optim": {"lr": 0.1, "+eps": "1e-8"}, "db/engine": "mysql", "ckpt": None, "prompt": "a cat"},
        "sweep": {"layers": [[64, 64], [["a b"], []]], "++amp": [True, False], "path": ["x", "y"]},
    }
    fixed = ["--multirun", "optim.lr=0.1", "+optim.eps=1e-8", "db/engine=mysql", "ckpt=null", "prompt='a cat'"]
    options = {"shell": shell, "args": ["--multirun"]}
    assert received(job, 0, **options) == [*fixed, "layers=[64,64]", "++amp=true", "path=x"]
    assert received(job, 7, **options) == [*fixed, "layers=[['a b'],[]]", "++amp=false", "path=y"]


def test_argparse_reads_flags_lists_switches_and_negative_numbers():
    parser = argparse.ArgumentParser()
    parser.add_argument("file")
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--layers", type=int, nargs="+")
    parser.add_argument("--shift", type=float)
    parser.add_argument("--ckpt")
    parser.add_argument("--amp", action="store_true")
    job = {
        "command": SHOW,
        "params_as": "flags",
        "params": {"batch-size": 8, "shift": "-1e-3", "ckpt": None, "layers": [64, -1]},
        "sweep": [{"--amp": True}, {"--amp": False, "ckpt": "a b", "layers": [2]}],
    }
    first, second = (vars(parser.parse_args(received(job, point, args=["in.txt"]))) for point in (0, 1))
    assert first == {"file": "in.txt", "batch_size": 8, "layers": [64, -1], "shift": -0.001, "ckpt": None, "amp": True}
    assert second == first | {"layers": [2], "ckpt": "a b", "amp": False}


@settings(max_examples=40)
@given(texts, texts)
def test_argparse_gets_any_text_as_it_is(fixed, swept):
    parser = argparse.ArgumentParser()
    parser.add_argument("--a")
    parser.add_argument("--b")
    job = {"command": SHOW, "params_as": "flags", "params": {"a": fixed}, "sweep": {"b": ["x", swept]}}
    assert vars(parser.parse_args(received(job, 1))) == {"a": fixed, "b": swept}


@pytest.mark.parametrize(
    ("value", "word"),
    [("it's", r"'it\'s'"), ("a\\", r"'a\\'"), (r"a\'b\c", r"'a\\\'b\c'"), ("[MASK]", "'[MASK]'"), ("", "''")],
)
def test_text_is_quoted_by_hydras_grammar(value, word):
    assert received({"command": SHOW, "params_as": "hydra", "params": {"k": value}}) == [f"k={word}"]


@settings(max_examples=5)
@given(st.lists(texts, min_size=100, max_size=100))
def test_hydras_own_parser_reads_any_text_back(drawn):
    values = [*AWKWARD, *drawn, AWKWARD, drawn]
    job = {"command": SHOW, "params_as": "hydra", "params": {f"a.k{n}": value for n, value in enumerate(values)}}
    program = """import json, sys
from hydra.core.override_parser.overrides_parser import OverridesParser
print(json.dumps([each.value() for each in OverridesParser.create().parse_overrides(sys.argv[1:])]))"""
    assert json.loads(subprocess.check_output([sys.executable, "-c", program, *received(job)])) == values


@pytest.mark.parametrize(
    ("command", "args", "expected"),
    [
        (f'{SHOW} "$@" | cat # Or a "$1".', ["w"], ["w", "--lr", "1"]),
        (f'echo one >/dev/null\n{SHOW} "$@" end\n', [], ["--lr", "1", "end"]),
        (f"mkdir -p sub && cd sub && A=1 {SHOW} \\\n  x 2>&1", ["w"], ["x", "w", "--lr", "1"]),
        (f'{SHOW} "${{1:-none}}" "$lr"', [], ["none", "1", "--lr", "1"]),
        (f'{SHOW} "${{@:2}}" end', [], ["--lr", "1", "end"]),
        (f'{SHOW} "$1" mid', ["w", "v"], ["w", "mid", "v", "--lr", "1"]),
        (f"{SHOW} 'a | b # $1' \"$(echo c | cat)\"", [], ["a | b # $1", "c", "--lr", "1"]),
    ],
)
def test_they_go_where_the_command_takes_arguments(command, args, expected, tmp_path):
    job = {"command": command, "params_as": "flags", "params": {"lr": 1}, "environment": {"after": ["true"]}}
    assert received(job, cwd=tmp_path, args=args) == expected


@pytest.mark.parametrize(
    ("command", "fragment"),
    [
        ("python a.py | tee log", "a |"),
        ("python a.py # fast", "a comment"),
        ('python a.py # "$@"', "a comment"),
        ("python a.py\necho done", "several lines"),
        ("python a.py && echo done", "a &"),
        ("python a.py &", "a &"),
        ("python a.py >", "a >"),
        ("python a.py > >(tee log)", "a >"),
        ('python - <<END\nprint("$@")\nEND', "a here-document"),
        ("python a.py $@", "without quotes"),
        ('shift; python a.py "$@"', "`shift`"),
        ('go() { python a.py "$@"; }; go', "its end may not"),
        ("bash -lc 'python a.py \"$@\"'", "a shell keeps them"),
        (["bash", "-c", 'python a.py "$@"'], "a shell keeps them"),
        ("""sh -c 'python a.py "$@"' "$@" | cat""", "a shell keeps them"),
        ("cd src;", "starts no program"),
    ],
)
def test_a_command_that_would_run_without_them_is_refused(command, fragment):
    message = plans.refusal(f"params_as: flags\ncommand: {json.dumps(command)}\nparams: {{lr: 1}}")
    assert message.startswith("job.yaml:2: command: can't take the params")
    assert fragment in message


@pytest.mark.parametrize(
    ("keys", "args", "fragment"),
    [
        ("params_as: hydra\nparams: {lr: 1}", ["lr=2"], "--set params.lr="),
        ("params_as: flags\nsweep: {lr: [1, 2]}", ["--lr", "2"], "--set sweep.lr="),
        ("params_as: flags\nparams: {+lr: 1}", [], "call it lr"),
        ("params_as: flags\nparams: {--amp: maybe}", [], "neither true nor false"),
        ("params_as: flags\nparams: {range: [-1e-3, 1]}", [], "taken for an option"),
        ("params_as: hydra\nparams: {a.b: 1, a_b: 2}", [], "both be $a_b"),
        ("params: {batch-size: 1}", [], "call it batch_size, or set params_as"),
        ("params: {lr: [1, 2]}", [], "not a list"),
        ("params_as: hydra\nparams: {a b: 1}", [], "call it a_b"),
    ],
)
def test_a_param_that_could_not_arrive_is_refused(keys, args, fragment):
    assert fragment in plans.refusal(f"command: train\n{keys}", args=args)


def test_a_command_that_only_prints_them_draws_a_warning():
    plan = plans.plan("""command: 'echo "$@"; train'\nparams_as: flags\nparams: {lr: 1}""")
    assert "only its echo gets the params" in plan.warnings[0]


def test_a_batch_script_gets_them_as_its_arguments(tmp_path):
    job = {"script": str(tmp_path / "train.sh"), "params_as": "flags", "params": {"lr": "a b"}}
    (tmp_path / "train.sh").write_text(f'#!/bin/bash\n{SHOW} "$@"\n')
    assert received(job, cwd=tmp_path, args=["w"]) == ["w", "--lr", "a b"]
    (tmp_path / "train.sh").write_text("#!/bin/bash\npython train.py\n")
    with pytest.raises(hpckit.InputError, match="script: can't take the params"):
        hpckit.render(job, cluster="local")


@pytest.mark.parametrize("command", [SHOW, f'{SHOW} "$@" | cat', ["printf", "%s\\0"]])
@pytest.mark.parametrize(
    "keys",
    [
        "launcher: srun",
        "launcher: mpi",
        "launcher: horovod",
        "launcher: torchrun",
        "launcher: srun\nenvironment: {container: /etc/passwd}",
    ],
)
def test_launchers_and_containers_hand_them_on(keys, command, tmp_path, monkeypatch):
    starter = 'while [[ $1 != bash && $1 != printf ]]; do shift; done\nexec "$@"'
    for name in ("srun", "mpirun", "torchrun", "apptainer"):
        (tmp_path / name).write_text(f"#!/bin/bash\n{starter}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    job = f'command: {json.dumps(command)}\n{keys}\nparams_as: flags\nsweep: {{a.b: [x, "it\'s $HOME, ok"]}}'
    assert received(plans.script(job, args=["w"]), 1, cwd=tmp_path) == ["w", "--a.b", "it's $HOME, ok"]


def test_a_sites_template_that_drops_them_is_refused(tmp_path):
    (tmp_path / "site.j2").write_text("#!/bin/bash\n{{ command }}\n")
    with pytest.raises(hpckit.InputError, match="leaves out params_as"):
        plans.script("command: x\nparams_as: flags\nparams: {a: 1}", f"scheduler: slurm\ntemplate: {tmp_path}/site.j2")


def test_set_gives_a_list_only_where_the_param_can_be_one():
    job = {"command": SHOW, "params_as": "hydra", "params": {"layers": [1], "mask": "[MASK]", "ckpt": "a"}}
    flags = {"params.layers": "[2, 3]", "params.mask": "[CLS]", "params.ckpt": "null"}
    assert received(job, set=flags) == ["layers=[2,3]", "mask='[CLS]'", "ckpt=null"]
    assert plans.step("command: x\nparams: {a: 1}", set={"params.a": "[2, 3]"}).params == {"a": "[2, 3]"}


@pytest.mark.parametrize("style", ["hydra", "flags"])
@pytest.mark.parametrize(
    "keys",
    [
        {"sweep": {"z.lr": [1, "a b"], "layers": [[1, "x y"], "[MASK]", None]}, "points_per_job": 2, "max_parallel": 1},
        {"sweep": [{"layers": [3], "z.lr": 1}, {"z.lr": 2}]},
        {"sweep": {"z.lr": {"loguniform": [0.001, 1]}, "layers": [[1], [2]]}, "samples": 3, "sweep_seed": 1},
    ],
)
def test_one_point_as_a_plain_job_gets_what_the_point_had(style, keys):
    job = {
        "params_as": style,
        "params": {"layers": None, "epochs": 1},
        "steps": {"train": {"command": f'{SHOW} "$z_lr" "$layers"', "outputs": ["out/${z.lr}/"], **keys}},
    }
    whole = planning.plan(job, "local", None, ["w"])
    sweep = whole.steps[0].sweep
    for point in range(sweep.size):
        values = json.loads(json.dumps(sweep.values(point)))
        one = planning.checked(whole.request.at_point(values, "train"))
        assert (one.steps[0].sweep, one.warnings) == (None, ())
        assert received(planning.scripts(one)) == received(planning.scripts(whole), point)
        assert one.steps[0].outputs == params.patterns(whole.steps[0].output_templates, values)
        assert params.stored(layers.of_step(map(schema.dump, one.request.layers), "train")) == one.steps[0].params
        changed = one.request.overridden({"params.z.lr": "7"}, problems := schema.Problems())
        assert (planning.checked(changed).steps[0].params["z.lr"], problems.found) == ("7", {})


def test_hydra_resolves_an_interpolation_that_holds_quotes():
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from omegaconf import OmegaConf

    job = {"command": SHOW, "params_as": "hydra", "params": {"k": "${oc.env:HPCKIT_UNSET,'a b'}"}}
    (override,) = OverridesParser.create().parse_overrides(received(job))
    assert OmegaConf.create({"k": override.value()}).k == "a b"
