"""IBM Spectrum LSF, and the OpenLava family."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from hpckit.config.profile import Profile
from hpckit.plan.steps import Problem, Step
from hpckit.schedulers.base import Scheduler
from hpckit.schedulers.lsf import demand, directives, request
from hpckit.schedulers.lsf.options import LsfOptions
from hpckit.states import State

_MAX_NAME = 255 - len(".RUN-ID-OF-ANY-SIZE.999.999")
# LSF's TERM_ reasons. Any other is a failure.
TERMINATIONS = {
    State.TIMEOUT: ("RUNLIMIT", "CPULIMIT", "DEADLINE", "WINDOW"),
    State.OUT_OF_MEMORY: ("MEMLIMIT", "SWAP"),
    State.CANCELLED: ("OWNER", "ADMIN", "FORCE_OWNER", "FORCE_ADMIN", "BUCKET_KILL", "ORPHAN_SYSTEM"),
    State.PREEMPTED: ("PREEMPT", "LOAD", "CHKPNT"),
    State.PENDING: ("REQUEUE_OWNER", "REQUEUE_ADMIN"),  # It is EXIT for a moment, on its way back.
}


class Lsf(Scheduler):
    unsupported_keys: ClassVar[Mapping[str, str]] = {"resources.qos": "LSF has no qualities of service, only queues"}
    template = "lsf.sh.j2"
    attach = "pipe"
    spreads_points = True
    first_index = 1
    array_index_shell = "$((LSB_JOBINDEX - 1))"
    missing_grace_seconds = 60  # bjobs may answer from a copy of the queue that is some seconds old.
    memory_figures = r"it held (\d{1,18})M, and its limit was ([1-9]\d{0,17})M"
    kill_messages: ClassVar[Mapping[str, State]] = {
        f"^TERM_({'|'.join(terms)}): ": state for state, terms in TERMINATIONS.items() if not state.active
    }

    def problems(self, step: Step, profile: Profile) -> Iterator[Problem]:
        yield from super().problems(step, profile)
        yield from _of_values(step)
        yield from _of_site(step, profile)
        yield from _of_array(step, profile)
        yield from directives.problems(step)

    claims = staticmethod(directives.claims)
    demand = staticmethod(demand.demand)
    without = staticmethod(directives.without)
    overlaid = staticmethod(directives.overlaid)
    streams = staticmethod(directives.streams)
    warning_signal = staticmethod(directives.warning_signal)
    directives = staticmethod(request.lines)

    def mpi_hosts(self, step: Step) -> str | None:
        resources = step.resources
        one_host = resources.nodes == 1 or resources.total_tasks == 1
        return super().mpi_hosts(step) if one_host else '"$hpckit_hosts"'

    def once_per_node(self, step: Step) -> list[str]:
        return ["blaunch", '-z "$hpckit_hosts"', "-no-shell"]

    def flags(self, step: Step, profile: Profile, tag: str, indices: Sequence[int] | None) -> list[str]:
        from hpckit.runtime import protocol  # Not needed to render.

        name = f"{request.job_name(step)}.{protocol.short_tag(tag)}"
        array = "" if indices is None else request.array_suffix(step, indices)
        site = LsfOptions.of(profile)
        return [f"submit={site.submit}", f"legacy={int(site.legacy)}", f"name={name}{array}"]

    def cancel_target(self, job_id: str, tag: str, index: int | None) -> str:
        return f"{job_id}[{index}]" if index else job_id


def _of_values(step: Step) -> Iterator[Problem]:
    resources = step.resources
    if re.search(r'["\[\]]', resources.constraint or ""):
        fix = "name the resources that a host must have, as in avx2&ib"
        yield Problem("resources.constraint", 'goes into select[], which has no room for " [ or ]', fix)
    if not re.fullmatch(r"[\w.-]*", resources.gpu_type or "", re.ASCII):
        yield Problem("resources.gpu_type", "is no model's name to LSF", "use letters, digits, _ . and -")
    environment = step.environment
    command = [step.command] if isinstance(step.command, str) else []
    texts = {"command": command, "environment.setup": environment.setup, "environment.after": environment.after}
    for key, lines in texts.items():
        if re.search(r"^[ \t]*#[ \t]*BSUB\b", "\n".join(lines), re.MULTILINE):
            problem = "holds a #BSUB line, and LSF obeys those wherever they stand"
            yield Problem(key, problem, "move it to directives.lsf, or into a file of its own")


def _of_site(step: Step, profile: Profile) -> Iterator[Problem]:
    resources, site = step.resources, LsfOptions.of(profile)
    if resources.node_memory and site.memory_limit == site.memory_reserve == "none":
        key = "resources.memory" if resources.memory else "resources.memory_per_cpu"
        yield Problem(key, f"{profile.name} takes no request for memory; its own rule decides", warning=True)
    model = request.model(resources, profile) or ""
    as_gmodel = site.gpu_type == "name" and request.gpu_style(site) == "gpu"
    if as_gmodel and model.islower() and model not in profile.gpu_types.values():
        problem = f"LSF's models have names such as NVIDIAA100_SXM4_80GB, so gmodel={model} may match no host"
        fix = "write the name that `hpckit gpus` shows, here or under gpu_types in the profile"
        yield Problem("resources.gpu_type", problem, fix, warning=True)
    if site.legacy and step.launcher == "torchrun" and (resources.nodes or 1) > 1:
        problem = f"torchrun on several nodes needs blaunch, which {profile.name} may lack"
        yield Problem("launcher", problem, "use mpi, or one node")
    if site.legacy and step.points_at_once > 1 and (resources.nodes or 1) > 1:
        problem = f"points on {resources.nodes} hosts need blaunch, which {profile.name} may lack"
        yield Problem("points_at_once", problem, "use as many as one host holds")
    if (resources.tasks or 1) > 1 and request.is_placed(step, site) and not request.shape(step, profile).nodes:
        problem = f"all {resources.tasks} go on one host, since {profile.name} doesn't say how big its hosts are"
        yield Problem("resources.tasks", problem, "set resources.nodes", warning=True)


def _of_array(step: Step, profile: Profile) -> Iterator[Problem]:
    if not step.array:
        return
    if step.array[0] == 0:
        yield Problem("array", "LSF's indices start at 1", "start at 1, or use a sweep, which works everywhere")
    if "max_array_size" in profile.tree and step.array[-1] > profile.max_array_size:
        problem = f"{step.array[-1]} is above the highest index on {profile.name}, {profile.max_array_size}"
        yield Problem("array", problem, "use a sweep, which is split to fit; or raise max_array_size")
    if len(request.job_name(step) + request.array_suffix(step, step.array)) > _MAX_NAME:
        yield Problem("array", "its list of indices is too long for LSF", "use ranges, or a sweep")


DIALECT = Lsf
