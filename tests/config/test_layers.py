import pytest

from tests.plans import plan, refusal, step

SITE = """
    scheduler: slurm
    setup: [site]
    defaults:
      resources: {account: lab, memory_per_cpu: 1G, qos: low}
      environment: {modules: [gcc], setup: [default], venv: ~/venv}
"""


def test_mappings_merge_lists_replace_and_null_unsets():
    job = """
        command: x
        resources: {qos: null, time: 1h, nodes: 4}
        environment: {modules: [cuda]}
        clusters:
          site: {resources: {nodes: 2, time: 2h}}
          other: {resources: {nodes: 9}}
    """
    made = step(job, SITE, set={"resources.time": "3h"})
    resources = made.resources
    assert (resources.account, resources.qos, resources.nodes, str(resources.time)) == ("lab", None, 2, "3h")
    assert made.environment.modules == ("cuda",)


def test_two_ways_to_ask_for_one_thing_displace_each_other():
    job = "command: x\nresources: {memory: 8G, gpus_per_node: 2}\nenvironment: {conda: ml}"
    made = step(job, SITE, set={"resources.gpus": "1"})
    assert (made.resources.memory_per_cpu, made.resources.gpus_per_node, made.environment.venv) == (None, None, None)


def test_the_profiles_set_up_always_runs_first():
    made = step("command: x\nenvironment: {setup: [own]}", SITE)
    assert (*made.site_setup, *made.environment.setup) == ("site", "default", "own")


def test_a_step_inherits_and_a_flag_beats_it():
    job = """
        command: x
        resources: {time: 1h, gpus: 1}
        steps: {a: {resources: {time: 2h, memory: 1G}}, b: {command: y}}
    """
    a, b = plan(job, set={"resources.memory": "4G", "steps.b.resources.gpus": "2"}).steps
    assert [(s.command, str(s.resources.time), str(s.resources.memory), s.resources.gpus) for s in (a, b)] == [
        ("x", "2h", "4G", 1),
        ("y", "1h", "4G", 2),
    ]


def test_a_flags_value_is_text_unless_the_key_takes_more():
    overrides = {
        "params.a": "[1, 2]",
        "environment.modules": "[x, y]",
        "inputs.vae.h5": "/v",
        "command": "[ -f x ] || y",
    }
    made = plan("command: x\nparams: {a: 1}", set=overrides)
    (only,) = made.steps
    assert (only.params, only.environment.modules) == ({"a": "[1, 2]"}, ("x", "y"))
    assert (made.inputs, only.command) == ({"vae.h5": "/v"}, "[ -f x ] || y")


@pytest.mark.parametrize(
    ("key", "fragment"),
    [
        ("params.rate", "did you mean params.lrate?"),
        ("params.seed", "sweep.seed"),
        ("steps.x.command", "doesn't have it"),
        ("resources.gpu", "did you mean gpus?"),
        ("name.x", "expected one value"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(key, fragment):
    assert fragment in refusal("command: x\nparams: {lrate: 1, seed: 0}\nsweep: {seed: 0..1}", set={key: "1"})


def test_arguments_that_the_command_never_uses_are_refused():
    assert "never uses the arguments 'b c'" in refusal("command: echo $1", args=["a", "b c"])
    assert step('command: echo "$@"', args=["a", "b"]).args == ("a", "b")
