"""Slurm: what it refuses, and the flags of sbatch and srun."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from hpckit.config.profile import Profile
from hpckit.plan.steps import Problem, Step
from hpckit.schedulers.base import Scheduler
from hpckit.schedulers.slurm import demand, directives, request
from hpckit.schedulers.slurm.options import SlurmOptions
from hpckit.states import State


class Slurm(Scheduler):
    template = "slurm.sh.j2"
    attach = "terminal"
    spreads_points = True
    mpi_variables = ("SLURM_JOBID", "SLURM_NODELIST")
    array_index_shell = "$SLURM_ARRAY_TASK_ID"
    job_id_shell = "SLURM_JOB_ID"
    kill_messages: ClassVar[Mapping[str, State]] = {
        r"error: .*(Detected [0-9]+ oom[-_]kill event|Exceeded (job|step) memory limit|exceeded memory limit \()": (
            State.OUT_OF_MEMORY
        ),
        r"\*\*\* JOB .* DUE TO TIME LIMIT": State.TIMEOUT,
        r"\*\*\* JOB .* DUE TO PREEMPTION": State.PREEMPTED,
    }
    cancel_message = r"\*\*\* JOB(?!.* DUE TO JOB REQUEUE)"
    memory_figures = r"memory limit \((\d{1,18}) > ([1-9]\d{0,17})\)"

    def problems(self, step: Step, profile: Profile) -> Iterator[Problem]:
        yield from super().problems(step, profile)
        resources = step.resources
        if SlurmOptions.of(profile).memory == "none" and resources.node_memory:
            key = "resources.memory" if resources.memory else "resources.memory_per_cpu"
            yield Problem(key, f"{profile.name} takes no request for memory; its own rule decides", warning=True)
        if step.array and "max_array_size" in profile.tree and step.array[-1] > profile.max_array_size:
            problem = f"{step.array[-1]} is above the highest index on {profile.name}, {profile.max_array_size}"
            yield Problem("array", problem, "use a sweep, which is split to fit; or raise max_array_size")
        for name, value in step.environment.variables.items() if step.launcher != "none" else ():
            if used := re.search(r"(?<!\$)\$\{?(SLURM_(PROCID|LOCALID|NODEID))\b", value):
                problem = f"is set once for the job, so every rank gets the {used[1]} of the first"
                fix = f"write `rank_wrapper: env {name}=${used[1]}`"
                yield Problem(f"environment.variables.{name}", problem, fix, warning=True)
        yield from directives.problems(step)

    claims = staticmethod(directives.claims)
    demand = staticmethod(demand.demand)
    without = staticmethod(directives.without)
    overlaid = staticmethod(directives.overlaid)
    joinable = staticmethod(directives.joinable)
    streams = staticmethod(directives.streams)
    warning_signal = staticmethod(directives.warning_signal)
    directives = staticmethod(request.lines)

    def launch(self, step: Step) -> list[str]:
        # Slurm 22.05 and 23.02 don't pass --cpus-per-task from sbatch on to srun.
        cpus = step.resources.cpus_per_task
        return ["srun", "--kill-on-bad-exit=1", *([f"--cpus-per-task={cpus}"] if cpus else [])]

    def rank_variables(self, step: Step) -> Mapping[str, str]:
        # With these, srun must be given the program itself.
        if any(argument.startswith(("--multi-prog", "--bcast")) for argument in step.launcher_args):
            return {}
        return {"RANK": "SLURM_PROCID", "LOCAL_RANK": "SLURM_LOCALID", "WORLD_SIZE": "SLURM_NTASKS"}

    def mpi_hosts(self, step: Step) -> None:
        return None

    def once_per_node(self, step: Step) -> list[str]:
        resources = step.resources
        # A count of cores is also a cap, so one that the job didn't give must not be made up.
        counted = resources.cpus_per_task and not resources.exclusive
        cpus = f"--cpus-per-task={resources.node_cpus}" if counted else "--whole"
        return ["srun", f"--ntasks={resources.nodes}", "--ntasks-per-node=1", cpus, "--kill-on-bad-exit=1"]

    def flags(self, step: Step, profile: Profile, tag: str, indices: Sequence[int] | None) -> list[str]:
        log = "0.out" if indices is None else "%a.out"
        flags = [f"--output={log}", f"--error={log}", "--open-mode=append"]
        if step.script and "input" in directives.last(step):
            flags.append("--input=/dev/null")  # The supervisor opens it, in the job's own folder.
        # An SBATCH_* variable beats a directive, and a flag beats both.
        resources = step.resources
        kept = {"account": resources.account, "partition": resources.partition, "qos": resources.qos}
        passed = directives.last(step)
        kept |= {name: passed[name].value for name in ("reservation", "clusters") if name in passed}
        flags += [f"--{name}={value}" for name, value in kept.items() if value]
        if step.notice_seconds and "signal" not in passed:
            # The supervisor's cue to ask for the time limit, which may have been lowered.
            flags.append(f"--signal=B:URG@{min(step.notice_seconds, 65535)}")
        return flags if indices is None else [*flags, f"--array={request.array(step, indices)}"]

    def cancel_target(self, job_id: str, tag: str, index: int | None) -> str:
        number, semicolon, cluster = job_id.partition(";")
        return job_id if index is None else f"{number}_{index}{semicolon}{cluster}"


DIALECT = Slurm
