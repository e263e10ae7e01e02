"""Finds the allocation that `--in` names, and checks what a run in it may wait for."""

import time
from collections.abc import Sequence
from dataclasses import replace

from hpckit import feedback
from hpckit.config import clusters, layers, schema
from hpckit.config.job import Resources
from hpckit.config.profile import Profile
from hpckit.config.request import Allocation, Request
from hpckit.config.schema import Tree
from hpckit.errors import HpckitError, InputError
from hpckit.formatting import roughly
from hpckit.plan.allocations import INHERITED
from hpckit.plan.steps import ONLY_STEP, Plan
from hpckit.records import Record
from hpckit.runs import index, job_ids, polling
from hpckit.runs.planning import ClusterName
from hpckit.runtime import protocol
from hpckit.states import State

_NEW_ONE = "`hpckit alloc` holds one; or leave out --in, to queue the job"


def find(reference: str, cluster: ClusterName | Profile = None) -> Record:
    """One that was last seen running isn't asked about, since the submit itself finds out if it has ended."""
    if not reference.strip():
        raise InputError("--in: an empty word names no allocation", "give its id or name")
    profile = cluster if isinstance(cluster, Profile) else clusters.load(cluster) if cluster else None
    job_id = job_ids.parse(reference)
    record = job_ids.find(job_id, profile)[0] if job_id else _named(reference, profile)
    if not record.is_allocation:
        raise InputError(f"--in: run {record.id} ({record.name}) is no allocation", _NEW_ONE)
    if record.jobs[0].state is not State.RUNNING:
        (record,) = polling.poll(record.profile, [record])
    if not record.jobs[0].state.active or not record.jobs[0].scheduler_id:
        raise HpckitError(f"allocation {record.id} is {record.jobs[0].state}, and takes no more runs", _NEW_ONE)
    return record


def _named(reference: str, cluster: Profile | None) -> Record:
    """Of several with that name, the latest that is still held."""
    held = [run for run in index.runs(name=reference, cluster=cluster, active=True) if run.is_allocation]
    return held[0] if held else index.find(reference, cluster)


def entered(request: Request, allocation: Record | None) -> Request:
    return replace(request, allocation=Allocation(allocation.id, _resources(allocation))) if allocation else request


def moved(stored: Request, allocation: Record | None) -> Request:
    """As `entered`, for a run's job. What that has from an earlier allocation gives way to what this one has."""
    request = entered(stored, allocation)
    held = request.allocation.resources if allocation and request.allocation else None
    if not held or stored.files is None or stored.flags is None:
        return request
    # After the job files' layers, a key of `resources` that no flag has set is one that an allocation has given.
    start = 1 + sum(file["layers"] for file in stored.files)
    later = []
    for layer in stored.layers[start:]:
        steps = {
            name: part and _refitted(part, name, stored, held) for name, part in (layer.get("steps") or {}).items()
        }
        later.append(_refitted(layer, None, stored, held) | ({"steps": steps} if steps else {}))
    return replace(request, layers=(*stored.layers[:start], *later))


def _refitted(part: Tree, step: str | None, stored: Request, held: Resources) -> Tree:
    """It keeps as many of its GPUs as there is room for, and at least one."""
    prefix, given = f"steps.{step}." if step else "", part.get("resources") or {}
    taken = {name for name in INHERITED if name in given and f"{prefix}resources.{name}" not in (stored.flags or {})}
    if not taken:
        return part
    resources = {name: value for name, value in given.items() if name not in taken}
    if "gpus_per_node" in taken and (had := given["gpus_per_node"]):
        whole = layers.stack(layers.of_step([stored.profile.defaults, *stored.layers], step))
        found = schema.find(whole, "points_at_once")
        most = found.value if found else 1
        at_once = max(1, min(most, stored.points_left.get(step or ONLY_STEP, most)))
        gpus = max(1, min(had.value, held.node_gpus // at_once))
        is_overridden = schema.find(whole, "resources.gpus_per_node") is not had
        if gpus < had.value and held.node_gpus and not is_overridden:
            each = f"{f'step {step}' if step else 'the job'} had {had.value} GPUs from its earlier allocation"
            feedback.warn(f"{each}, and this one has room for {gpus}")
        resources["gpus_per_node"] = had._replace(value=gpus, written=str(gpus))
    return part | {"resources": resources}


def _resources(allocation: Record) -> Resources:
    from hpckit.runs import stored_job

    return stored_job.plan(allocation).steps[0].demand.resources


def warn_of_its_end(plan: Plan, allocation: Record) -> None:
    held, started = plan.request.allocation and plan.request.allocation.resources, allocation.jobs[0].started
    longest = max((step.resources.time.seconds for step in plan.steps if step.resources.time), default=0)
    if held and held.time and started and 0 < (left := started + held.time.seconds - time.time()) < longest:
        feedback.warn(
            f"allocation {allocation.id} ends in about {roughly(left)}, and the run may take {roughly(longest)}"
        )


def check_awaited(awaited: Sequence[Record], allocation: Record | None) -> None:
    """The scheduler can't wait for a run inside an allocation, nor an allocation for the scheduler's jobs."""
    for run in awaited:
        slots = run.array_slots()
        places = {
            protocol.run_of(slots[job.key].allocation) for job in run.jobs if job.state.active and job.key in slots
        }
        if places != {allocation.id if allocation else ""}:
            where = f"in allocation {inside}" if (inside := max(places, default="")) else "in the queue"
            fix = f"submit it there too, or after `hpckit wait {run.id}`"
            raise InputError(
                f"--after: run {run.id} is {where}, and a run can wait only for one in the same place", fix
            )
