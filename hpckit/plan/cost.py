"""The most GPU-hours that a plan can be billed for."""

from typing import NamedTuple

from hpckit.config.profile import Profile
from hpckit.config.units import Duration
from hpckit.errors import InputError
from hpckit.plan.steps import FOREVER, MANY, Plan, Step

LARGE = 24  # GPU-hours, from which a submit states them.


class _Bill(NamedTuple):
    """One step's."""

    jobs: int
    gpus: int | None  # None: a directive leaves it open.
    time: Duration | None  # None: nothing says when a job ends.
    starts: int

    @property
    def gpu_hours(self) -> float | None:
        return self.jobs * self.gpus * self.time.seconds * self.starts / 3600 if self.gpus and self.time else None

    def __str__(self) -> str:
        factors = [f"{self.jobs:,} jobs" * (self.jobs > 1), f"{self.gpus} GPU{'s' * (self.gpus != 1)}", str(self.time)]
        return " x ".join(filter(None, [*factors, f"{self.starts:,} starts" * (self.starts > 1)]))


def gpu_hours(plan: Plan) -> float | None:
    """None if nothing bounds them."""
    hours = [bill.gpu_hours for bill in _bills(plan)]
    return None if None in hours else sum(filter(None, hours))


def statement(plan: Plan, least: float = 0) -> str:
    """A sentence, or nothing for a run that can't reach `least` GPU-hours."""
    bills, hours = _bills(plan), gpu_hours(plan)
    if hours is None:
        is_large = not least or sum(bill.jobs * (bill.gpus or 1) for bill in bills) >= 8
        return f"hpckit can't tell how many GPU-hours it may use: {_why_open(plan)}." if is_large else ""
    return f"It can use up to {_shown(hours)} GPU-hours: {_sum(plan)}." if bills and hours >= least else ""


def check(plan: Plan, most: int | None) -> None:
    """Refuses what could use more than a profile's `max_gpu_hours`."""
    if most is None:
        return
    allows = f"{plan.profile.name} allows a run {most:,} (max_gpu_hours in its profile)"
    if (hours := gpu_hours(plan)) is None:
        problem = f"{plan.request.source}: {_why_open(plan)}, so nothing bounds its GPU-hours, and {allows}"
        raise InputError(problem, "set resources.time, and an exact number of GPUs")
    if hours > most:
        problem = f"{plan.request.source}: it could use {_shown(hours)} GPU-hours ({_sum(plan)}), and {allows}"
        raise InputError(problem, "ask for less time, or for fewer GPUs, points or requeues")


def _bills(plan: Plan) -> list[_Bill]:
    if plan.request.allocation:  # That is paid for already.
        return []
    return [bill for step in plan.steps if (bill := _bill(step, plan.profile)).jobs and bill.gpus != 0]


def _bill(step: Step, profile: Profile) -> _Bill:
    ends = [step.demand.resources, *step.demand.open_ends.values()]
    named = [profile.partitions.get(name) for name in (step.resources.partition or "").split(",")]
    gpus = max(each.total_gpus for each in (step.resources, *ends))
    for partition in filter(None, named):
        if partition.whole_nodes or step.resources.exclusive:
            gpus = max(gpus, (partition.gpus_per_node or 0) * max(each.nodes or 1 for each in ends))
    time = max((each.time for each in (step.resources, *ends) if each.time), default=FOREVER)
    if time == FOREVER:  # The site's default is at most the partition's limit.
        time = max((partition and partition.max_time) or FOREVER for partition in named)
    seconds = time.seconds + (step.keep_alive.seconds if step.keep_alive else 0)
    # Points that run in turn each have requeues of their own.
    turns = min(step.points_per_job, step.point_count) if step.points_at_once == 1 else 1
    limit = None if time == FOREVER else Duration(seconds)
    return _Bill(step.job_count, gpus if gpus < MANY else None, limit, 1 + step.max_requeues * turns)


def _why_open(plan: Plan) -> str:
    has_times = all(bill.time for bill in _bills(plan))
    return "a directive leaves the number of GPUs open" if has_times else "it has no time limit"


def _sum(plan: Plan) -> str:
    return " + ".join(map(str, _bills(plan)))


def _shown(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 and hours == int(hours) else f"{hours:,.2f}".rstrip("0").rstrip(".")
