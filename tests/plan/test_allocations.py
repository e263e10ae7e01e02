from dataclasses import replace
from types import SimpleNamespace

import pytest

from hpckit import InputError
from hpckit.config.request import Allocation
from hpckit.config.schema import Problems
from hpckit.runs import allocations, planning
from tests import plans

SITE = """
    scheduler: slurm
    partitions: {big: {gpus_per_node: 4, min_gpus: 2, whole_nodes: true, gpu_type: [a100, h100]}}
    defaults: {resources: {time: 1d, cpus_per_task: 16}}
"""
HELD = "command: x\nresources: {gpus: 2, gpu_type: a100, cpus_per_task: 4, memory: 8G, time: 4h, account: lab}"


def inside(text, allocation=HELD):
    held = plans.step(allocation, SITE).demand.resources
    asked = plans.plan("command: x\nresources: {gpus: 2}", SITE).request
    asked = planning.read(plans.yaml_reader.parse(text, plans.yaml_reader.Where("job.yaml")), asked.profile, None)
    return planning.checked(replace(asked, allocation=Allocation("k3", held)))


def test_what_the_job_leaves_open_is_the_allocations_and_the_profiles_defaults_shrink():
    found = inside("command: x")
    (step,) = found.steps
    asked = step.resources
    assert (asked.node_gpus, asked.gpu_type, asked.account, asked.cpus_per_task, asked.time) == (
        2,
        "a100",
        "lab",
        4,
        None,
    )
    assert not found.warnings
    queued = planning.checked(replace(found.request, allocation=None)).steps[0].resources
    assert (queued.node_gpus, queued.account) == (2, "lab")


def test_points_that_name_no_gpus_divide_the_allocations_or_are_told_that_they_get_none():
    sweep = "command: x\nresources: {cpus_per_task: 1}\nsweep: {n: 1..%d}\npoints_at_once: 4"
    enough, too_few = inside(sweep % 2), inside(sweep % 9)
    assert (enough.steps[0].point.node_gpus, enough.warnings) == (1, ())
    assert (too_few.steps[0].node_gpus, too_few.steps[0].points_at_once) == (0, 4)
    assert "--set points_at_once=2 gives each one" in too_few.warnings[0]


def moved(monkeypatch, request, allocation):
    monkeypatch.setattr(allocations, "_resources", lambda _: plans.step(allocation, SITE).demand.resources)
    return planning.checked(allocations.moved(request, SimpleNamespace(id="m4")))


@pytest.mark.parametrize("job", ["command: x", "steps: {a: {command: x}}"])
def test_what_came_from_one_allocation_gives_way_to_the_next(monkeypatch, job):
    stored = inside(job, HELD.replace("gpus: 2", "gpus: 4")).request
    found = moved(monkeypatch, stored, HELD.replace("a100", "h100").replace("lab", "other"))
    asked = found.steps[0].resources
    assert (asked.node_gpus, asked.gpu_type, asked.account, found.warnings) == (2, "h100", "other", ())
    assert moved(monkeypatch, found.request, HELD.replace("gpus: 2", "gpus: 4")).steps[0].node_gpus == 2


def test_what_a_flag_has_asked_for_doesnt_give_way(monkeypatch):
    stored = inside("command: x").request.overridden({"resources.gpus_per_node": 4}, Problems())
    with pytest.raises(InputError, match="4 GPUs, and allocation m4 has 2"):
        moved(monkeypatch, stored, HELD)


def test_a_sweep_that_has_had_gpus_never_goes_on_without(monkeypatch):
    job = "command: x\nresources: {cpus_per_task: 1}\nsweep: {n: 1..9}\npoints_at_once: 4"
    with pytest.raises(InputError, match="--set points_at_once=2"):
        moved(monkeypatch, inside(job, HELD.replace("gpus: 2", "gpus: 4")).request, HELD)


def test_the_queues_limits_dont_hold_inside():
    found = inside("command: x\nresources: {gpus: 1}")
    assert (found.steps[0].node_gpus, found.warnings) == (1, ())
    assert inside("command: x\nresources: {gpus: 0}").steps[0].node_gpus == 0
    assert inside("command: x\nresources: {gpus: null}").steps[0].node_gpus == 2


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("resources: {gpus: 3}", "job.yaml:2: resources.gpus: it asks for 3 GPUs, and allocation k3 has 2"),
        ("resources: {cpus_per_task: 5}", "5 cores, and allocation k3 has 4"),
        ("resources: {memory: 9G}", "9G of memory, and allocation k3 has 8G"),
        ("resources: {time: 5h}", "5h, and allocation k3 has 4h"),
        ("resources: {tasks: 9, cpus_per_task: null}", "9 cores, and allocation k3 has 4"),
        ("resources: {nodes: 2}", "2 nodes, and allocation k3 has 1"),
        ("resources: {gpus: 1, gpu_type: h100}", "h100, and allocation k3 has a100"),
        ("directives: {slurm: [--gres=gpu:4]}", "4 GPUs, and allocation k3 has 2"),
        ("resources: {gpus: 1}\nsweep: {n: 1..9}\npoints_at_once: 3", "3 GPUs for 3 points at once"),
    ],
)
def test_a_request_larger_than_the_allocation_is_refused(keys, words):
    with pytest.raises(InputError) as caught:
        inside(f"command: x\n{keys}")
    assert words in str(caught.value)


@pytest.mark.parametrize("keys", ["resources: {account: other}", "max_requeues: 2", "notify: [end]"])
def test_what_only_the_queue_could_honour_is_named(keys):
    (warning,) = inside(f"command: x\n{keys}").warnings
    assert "has no effect inside allocation k3" in warning


def test_a_model_that_the_allocations_partition_lacks_is_refused():
    def fits(model):
        return inside(f"command: x\nresources: {{gpu_type: {model}}}", HELD.replace(" gpu_type: a100,", ""))

    assert "whichever model it was given" in fits("h100").warnings[0]
    with pytest.raises(InputError, match="has a100 or h100"):
        fits("v100")


def test_files_that_are_named_by_the_shared_job_id_get_a_warning():
    def warnings(text):
        return "".join(inside(text).warnings)

    assert "its indices overwrite" in warnings("command: x >$SLURM_JOB_ID.txt\narray: 1-3")
    assert "the runs in it overwrite" in warnings("command: x >$SLURM_JOBID\nchdir: ~/p")
    assert not warnings("command: x $(date +%j) >$SLURM_ARRAY_JOB_ID.$HPCKIT_POINT\narray: 1-3")
