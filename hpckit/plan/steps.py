"""A plan, and the steps in it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import NamedTuple

from hpckit import registry
from hpckit.config import params
from hpckit.config.job import Code, Resources, StepSettings
from hpckit.config.profile import Profile
from hpckit.config.request import Request
from hpckit.config.units import Duration

ONLY_STEP = "main"  # The step of a job that has no `steps`.
MANY = 10**10  # More than a rule can name.
FOREVER = Duration(MANY * 60)


class Problem(NamedTuple):
    """One reason why a step can't run as written. A `warning` is shown, and doesn't stop it.

    A check knows only the key. The planner finds its file and line, and adds the message to a `schema.Problems`.
    """

    key: str  # Dotted, such as resources.time.
    problem: str
    fix: str | None = None
    warning: bool = False


class Demand(NamedTuple):
    """What a step's keys and directives ask for together. It is judged, and never written into a script."""

    resources: Resources  # What is sure.
    open_ends: Mapping[str, Resources] = MappingProxyType({})  # By directive: the other end of what it may come to.


@dataclass(frozen=True)
class Step(StepSettings):
    """Settings with every layer applied and the resources worked out."""

    name: str = ONLY_STEP
    title: str = ""  # The name that the scheduler shows.
    args: tuple[str, ...] = ()
    site_setup: tuple[str, ...] = ()
    joined_directives: tuple[str, ...] = ()  # The site's, where the job's option of that name adds to it.
    chdir: str = ""  # The job's, for all of its steps: a path on the cluster, in which `~` and variables expand.
    demand: Demand = field(default=Demand(Resources()), compare=False)
    point: Resources | None = None  # One point's, where `resources` are those of a job that runs several.
    point_time: Duration | None = None  # Each point's own limit in such a job.
    shares_job: bool = False  # Other points or runs have a part of the GPUs or cores that its job's steps would get.
    points_left: int | None = None  # In a resume.
    # `outputs` and `metrics` have the patterns of all points. In these of `outputs`, swept names aren't filled in.
    output_templates: tuple[str, ...] = ()
    point_inputs: Mapping[str, tuple[str, ...]] = field(
        default_factory=dict
    )  # By name: the plan's input for each point.

    @property
    def as_point(self) -> "Step":
        """As one point of a packed job meets it."""
        return replace(self, resources=self.point, demand=Demand(self.point), point=None) if self.point else self

    @property
    def node_gpus(self) -> int:
        """Whether a key or a directive asks for them."""
        return self.resources.node_gpus or self.demand.resources.node_gpus

    @property
    def is_array(self) -> bool:
        return bool(self.sweep or self.array)

    @property
    def points(self) -> Sequence[int]:
        return self.array or range(self.sweep.size if self.sweep else 1)

    @property
    def point_count(self) -> int:
        """How many of them this submission runs."""
        return len(self.points) if self.points_left is None else self.points_left

    @property
    def job_count(self) -> int:
        return -(-self.point_count // self.points_per_job)

    @property
    def text(self) -> str:
        """The command or the script, for whatever searches it."""
        if self.script and not self.command:
            return self.script.text
        return self.command if isinstance(self.command, str) else " ".join(self.command)

    @property
    def param_names(self) -> list[str]:
        return list(dict.fromkeys([*self.params, *(self.sweep.names if self.sweep else [])]))

    @property
    def passes_params(self) -> bool:
        """Whether the command gets them as arguments."""
        return self.params_as != "none" and bool(self.params or self.sweep)

    def values_of(self, name: str) -> list[str]:
        """All that a param is at any point."""
        if self.sweep and name in self.sweep.grid:
            return list(self.sweep.grid[name])
        default = self.params.get(name)
        given = (point.get(name, default) for point in (self.sweep and self.sweep.chosen) or [{}])
        return [value for value, _ in {(value, type(value)): None for value in given} if value is not None]

    @property
    def variable_names(self) -> list[str]:
        """Every variable that the job file gives to the command."""
        own = filter(None, map(params.variable, self.param_names))
        return list(dict.fromkeys([*own, *self.environment.variables, *self.environment.secrets]))

    @property
    def workers_per_node(self) -> int:
        """How many processes torchrun starts on each node."""
        resources = self.resources
        return resources.node_tasks if resources.node_tasks > 1 else self.node_gpus or 1

    @property
    def threads(self) -> int | None:
        """How many threads each rank has cores for, if the job says."""
        if self.script and self.launcher == "none":
            return None  # The scheduler itself would set nothing.
        text = "\n".join([*self.environment.setup, self.text])
        if "OMP_NUM_THREADS" in self.environment.variables or "OMP_NUM_THREADS=" in text:
            return None  # The job has its own idea, and MKL would prefer ours to it.
        if self.launcher == "torchrun" and self.resources.cpus_per_task:
            return max(1, self.resources.node_cpus // self.workers_per_node)
        return self.resources.cpus_per_task

    @property
    def notice_seconds(self) -> int:
        """How long before its time limit the job is warned. 0: it isn't."""
        time = self.point_time or self.resources.time
        if not (time and (self.max_requeues or self.stop_signal or self.stop_notice)):
            return 0
        return self.stop_notice.seconds if self.stop_notice else max(1, min(300, time.seconds // 5))

    def step_command(self, profile: Profile) -> str:
        """The scheduler's program by which it starts job steps, or nothing if it starts none."""
        entry = registry.get(profile.scheduler)
        if self.launcher == entry.launcher:
            return self.launcher
        mpi_command = profile.mpi_command if self.launcher == "mpi" else ""
        text = re.sub(r"(?m)^\s*#.*", "", "\n".join([*self.environment.setup, self.text, f"{mpi_command or ''} "]))
        is_used = entry.step_command and re.search(rf"(?<![\w.-]){entry.step_command}\s", text)
        return entry.step_command if is_used else ""


@dataclass(frozen=True)
class Plan:
    request: Request
    name: str
    steps: tuple[Step, ...]  # Each stands after those that it needs.
    code: Code
    inputs: dict[str, str]
    warnings: tuple[str, ...] = ()
    explanations: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # By step: what the rules did.
    tags: tuple[str, ...] = ()
    note: str = ""

    @property
    def profile(self) -> Profile:
        return self.request.profile

    @property
    def chdir(self) -> str:
        return self.steps[0].chdir

    def step(self, name: str) -> Step:
        return next(step for step in self.steps if step.name == name)
