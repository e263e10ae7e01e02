"""Sizes the job in which a sweep's points run side by side, or in turn.

The job is merged like any other, from the point's layers and one more with the larger request. So the site's rules and
limits judge what the scheduler will get.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from hpckit import registry
from hpckit.config.job import AUTO
from hpckit.config.profile import Profile
from hpckit.config.schema import Tree
from hpckit.config.units import Duration, Memory
from hpckit.plan.merging import Merged
from hpckit.plan.steps import FOREVER, Problem, Step

_LONGEST_SECONDS = 24 * 3600  # Of a job of several rounds, where the profile doesn't know the partition's limit.
_AUTO_JOBS, _AUTO_SECONDS = 8, 4 * 3600  # `auto` makes so many jobs, or more if they would be longer than this.


class Room(NamedTuple):
    """What the place where the job runs lets it grow to."""

    spans_nodes: bool
    limits_time: bool


def pack(one: Merged, merge: Callable[[Mapping[str, object]], Merged], profile: Profile, room: Room) -> Merged:
    """`one` is the step of a single point, and `merge` gives it again with these `resources` above all its layers."""
    point = one.step
    at_once = min(point.points_at_once, point.point_count, point.points_per_job if _is_grouped(one.tree) else 1 << 30)
    if obstacles := list(_obstacles(point, profile)):
        return one._replace(problems=[*one.problems, *obstacles])
    if at_once <= 1:
        return one._replace(step=replace(point, points_at_once=1))
    time = point.resources.time

    def job(nodes: int, rounds: int = 1) -> Merged:
        keys = _request(point, nodes, -(-at_once // nodes))
        return merge(keys | ({"time": str(Duration(time.seconds * rounds))} if time else {}))

    counts = sorted({-(-at_once // on_each) for on_each in range(1, at_once + 1)}) if room.spans_nodes else [1]
    tries: dict[int, Merged] = {}
    for nodes in counts:
        tries[nodes] = job(nodes)
        if not _errors(tries[nodes]):
            break
    nodes = min(tries, key=lambda count: _errors(tries[count]))
    packed, per_job = tries[nodes], point.points_per_job
    if not _is_grouped(one.tree):
        rounds = -(-point.point_count // at_once)
        if time and room.limits_time:
            most = _most_rounds(rounds, packed, lambda count: job(nodes, count), profile)
            rounds = -(-rounds // -(-rounds // most))  # The jobs get even shares.
        per_job, packed = rounds * at_once, job(nodes, rounds)
    step = replace(
        packed.step,
        points_at_once=at_once,
        points_per_job=per_job,
        shares_job=True,
        point=replace(point.resources, partition=packed.step.resources.partition),
        point_time=None if _is_grouped(one.tree) else time,
    )
    of_point = [problem for problem in one.problems if problem.key == "stop_notice" and problem not in packed.problems]
    problems = [*(_in_context(problem, step) for problem in packed.problems), *of_point, *_doubts(step, room)]
    return packed._replace(step=step, problems=problems)


def in_turn(one: Merged, merge: Callable[[Mapping[str, object]], Merged], profile: Profile, room: Room) -> Merged:
    """As `pack`, for `points_per_job: auto`: a few jobs of one point's size each run their share of the points."""
    point, time = one.step, one.step.resources.time
    has_own_jobs = "backend" in registry.get(profile.scheduler).parts or point.max_requeues
    if has_own_jobs or not point.point_count or point.demand.resources.time != time:
        return one

    def job(rounds: int) -> Merged:
        return merge({"time": str(Duration(time.seconds * rounds))}) if time else one

    count = point.point_count
    rounds = -(-count // min(point.max_parallel or _AUTO_JOBS, profile.max_jobs or count))
    if time and room.limits_time:
        wanted = max(min(rounds, _AUTO_SECONDS // time.seconds), -(-count // (profile.max_jobs or count)))
        rounds = -(-count // -(-count // _most_rounds(wanted, one, job, profile)))  # The jobs get even shares.
    if rounds == 1:
        return one
    packed = job(rounds)
    alone = replace(point.resources, partition=packed.step.resources.partition)
    return packed._replace(step=replace(packed.step, points_per_job=rounds, point=alone, point_time=time))


def is_auto(tree: Tree) -> bool:
    return bool((given := tree.get("points_per_job")) and given.value == AUTO)


def _is_grouped(tree: Tree) -> bool:
    """Whether the job says how many points a job takes. Its `time` then covers them all, packed or not."""
    return bool(tree.get("points_per_job")) and not is_auto(tree)


def _request(point: Step, nodes: int, on_each: int) -> dict[str, object]:
    one = point.resources
    keys: dict[str, object] = {"nodes": nodes, "tasks_per_node": one.node_tasks * on_each}
    if one.cpus_per_task:
        keys["cpus_per_task"] = one.cpus_per_task
    if one.total_gpus:  # A scheduler may spread a total unevenly.
        keys["gpus" if one.gpus and nodes == 1 else "gpus_per_node"] = one.total_gpus * on_each
    if one.memory:
        keys["memory"] = str(Memory(one.memory.mib * on_each))
    return keys


def _errors(merged: Merged) -> int:
    return sum(not problem.warning for problem in merged.problems)


def _most_rounds(wanted: int, shortest: Merged, job: Callable[[int], Merged], profile: Profile) -> int:
    """As many as the site takes in one job, without moving it to a queue for longer ones."""
    asked = shortest.step.resources
    partition = profile.partitions.get(asked.partition or "")
    longest = partition.max_time.seconds if partition and partition.max_time else _LONGEST_SECONDS
    wanted = min(wanted, max(1, longest // asked.time.seconds)) if asked.time else wanted

    def is_too_long(rounds: int) -> bool:
        longer = job(rounds)
        queue = longer.step.resources.partition, longer.step.resources.qos
        return _errors(longer) > _errors(shortest) or queue != (asked.partition, asked.qos)

    return 1 + bisect_left(range(2, wanted + 1), True, key=is_too_long) if is_too_long(wanted) else wanted


def _obstacles(point: Step, profile: Profile) -> Iterator[Problem]:
    key, asked, sure = "points_at_once", point.resources, point.demand.resources
    if point.script:
        problem = "a batch script counts on having the whole job"
        yield Problem(key, problem, "write `command: bash SCRIPT`, and one point's request under `resources`")
    elif (sure.nodes or 1) > 1:
        yield Problem(key, f"a point takes {sure.nodes} nodes, and only points within one node are packed", "delete it")
    elif starter := point.step_command(profile):
        problem = f"{starter} would give each point all of the job's GPUs and cores"
        yield Problem(key, problem, "start the program without it; `launcher: mpi` and `torchrun` work")
    elif sure.total_gpus != asked.total_gpus or point.demand.open_ends or sure.time == FOREVER:
        problem = "a directive asks for resources in a way that hpckit can't multiply"
        yield Problem(key, problem, "put one point's request under `resources`")


def _in_context(problem: Problem, step: Step) -> Problem:
    """Its figures are not the ones in the job file."""
    if not problem.key.startswith("resources."):
        return problem
    return problem._replace(problem=f"for {step.points_at_once} points at once, {problem.problem}")


def _doubts(step: Step, room: Room) -> Iterator[Problem]:
    nodes, at_once = step.resources.nodes or 1, step.points_at_once
    if step.demand.resources.total_gpus < at_once * step.as_point.resources.total_gpus:
        yield Problem("points_at_once", "a directive of the profile fixes the job's GPUs", "delete it")
    if room.limits_time and not step.resources.time and step.points_per_job > at_once:
        problem = f"the site's default time limit has to last for all {step.point_count:,} points"
        yield Problem("points_at_once", problem, "set resources.time to what one point needs", warning=True)
    if at_once % nodes and at_once < step.point_count:
        places = -(-at_once // nodes) * nodes
        problem = f"{at_once} don't divide evenly over {nodes} nodes, so the job pays for {places}"
        yield Problem("points_at_once", problem, f"use {places}", warning=True)
