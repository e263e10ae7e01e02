"""IBM Spectrum LSF, and the OpenLava family."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from hpckit.config.profile import Profile
from hpckit.plan.steps import Objection, Step
from hpckit.schedulers import lsf_replies, lsf_request
from hpckit.schedulers.base import Queue, Scheduler
from hpckit.states import State

_MAX_NAME = 255 - len(".RUN-ID-OF-ANY-SIZE.999.999")
_BY_HAND = "counts only with bsub by hand"


class Lsf(Scheduler):
    name = "lsf"
    refuses: ClassVar[Mapping[str, str]] = {"resources.qos": "LSF has no qualities of service, only queues"}
    directive_prefix = "#BSUB"
    first_index = 1
    point_word = "$((LSB_JOBINDEX - 1))"
    patience = 60  # bjobs may answer from a copy of the queue that is some seconds old.
    notes: ClassVar[Mapping[str, State]] = {
        f"^TERM_({'|'.join(terms)}): ": state for state, terms in lsf_replies.TERMINATIONS.items() if not state.active
    }

    def objections(self, step: Step, profile: Profile) -> Iterator[Objection]:
        yield from super().objections(step, profile)
        yield from _of_values(step)
        yield from _of_site(step, profile)
        yield from _of_array(step, profile)
        yield from _of_directives(step)

    def directives(self, step: Step, profile: Profile) -> list[str]:
        return lsf_request.directives(step, profile)

    def mpi_hosts(self, step: Step) -> str | None:
        resources = step.resources
        one_host = resources.nodes == 1 or resources.total_tasks == 1
        return super().mpi_hosts(step) if one_host else '"$hpckit_hosts"'

    def once_per_node(self, step: Step) -> list[str]:
        return ["blaunch", '-z "$hpckit_hosts"', "-no-shell"]

    def flags(self, step: Step, profile: Profile, tag: str, indices: Sequence[int] | None) -> list[str]:
        run, _, submission, batch = tag.split("/")
        name = f"{lsf_request.job_name(step)}.{run}.{submission}.{batch}"
        array = "" if indices is None else lsf_request.array_suffix(step, indices)
        return [profile.lsf.submit, "legacy" if profile.lsf.legacy else "current", name + array]

    def parse_queue(self, reply: str) -> Queue:
        return lsf_replies.parse_queue(reply)

    def cancel_target(self, job_id: str, tag: str, index: int | None) -> str:
        return f"{job_id}[{index}]" if index else job_id


def _of_values(step: Step) -> Iterator[Objection]:
    resources = step.resources
    if re.search(r'["\[\]]', resources.constraint or ""):
        fix = "name the resources that a host must have, as in avx2&ib"
        yield Objection("resources.constraint", 'goes into select[], which has no room for " [ or ]', fix)
    if not re.fullmatch(r"[\w.-]*", resources.gpu_type or "", re.ASCII):
        yield Objection("resources.gpu_type", "is no model's name to LSF", "use letters, digits, _ . and -")
    environment = step.environment
    command = [step.command] if isinstance(step.command, str) else []
    texts = {"command": command, "environment.setup": environment.setup, "environment.after": environment.after}
    for key, lines in texts.items():
        if re.search(r"^[ \t]*#[ \t]*BSUB\b", "\n".join(lines), re.MULTILINE):
            problem = "holds a #BSUB line, and LSF obeys those wherever they stand"
            yield Objection(key, problem, "move it to directives.lsf, or into a file of its own")


def _of_site(step: Step, profile: Profile) -> Iterator[Objection]:
    resources, site = step.resources, profile.lsf
    if resources.node_memory and site.memory_limit == site.memory_reserve == "none":
        key = "resources.memory" if resources.memory else "resources.memory_per_cpu"
        yield Objection(key, f"{profile.name} takes no request for memory; its own rule decides", warning=True)
    if site.legacy and step.launcher == "torchrun" and (resources.nodes or 1) > 1:
        problem = f"torchrun on several nodes needs blaunch, which {profile.name} may lack"
        yield Objection("launcher", problem, "use mpi, or one node")
    if (resources.tasks or 1) > 1 and lsf_request.is_placed(step, site) and not lsf_request.shape(step, profile).nodes:
        problem = f"all {resources.tasks} go on one host, since {profile.name} doesn't say how big its hosts are"
        yield Objection("resources.tasks", problem, "set resources.nodes", warning=True)


def _of_array(step: Step, profile: Profile) -> Iterator[Objection]:
    if not step.array:
        return
    if step.array[0] == 0:
        yield Objection("array", "LSF's indices start at 1", "start at 1, or use a sweep, which works everywhere")
    if "max_array_size" in profile.tree and step.array[-1] > profile.max_array_size:
        problem = f"{step.array[-1]} is above the highest index on {profile.name}, {profile.max_array_size}"
        yield Objection("array", problem, "use a sweep, which is split to fit; or raise max_array_size")
    if len(lsf_request.job_name(step) + lsf_request.array_suffix(step, step.array)) > _MAX_NAME:
        yield Objection("array", "its list of indices is too long for LSF", "use ranges, or a sweep")


def _of_directives(step: Step) -> Iterator[Objection]:
    key = "directives.lsf"
    for name, value in lsf_request.passed_options(step):
        if not name or ('"' in value and "'" in value):
            yield Objection(key, f"bsub can't read {value}", "put an option's whole value in one pair of quotes")
        elif name == "-J":
            yield Objection(key, "hpckit finds its jobs by their names", "use the `name` and `array` keys, not -J")
        elif name == "-K" or name.startswith("-I"):
            yield Objection(key, f"{name} would keep bsub waiting for the job", "use --follow, or `hpckit shell`")
        elif name == "-XF":
            problem = f"-XF needs a live X11 connection, which a submitted job lacks, so it {_BY_HAND}"
            yield Objection(key, problem, warning=True)
        elif name in ("-o", "-oo", "-e", "-eo", "-cwd"):
            yield Objection(key, f"{name} {_BY_HAND}: a run has its own folder and log", warning=True)


DIALECT = Lsf()
