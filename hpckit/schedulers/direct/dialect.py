"""No scheduler at all: a detached runner on one machine starts the jobs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from hpckit import shell
from hpckit.config.profile import Profile
from hpckit.plan import machines
from hpckit.plan.steps import Problem, Step
from hpckit.schedulers.base import Scheduler

_GPUS = ("runtime/amd_gpus.sh", "schedulers/direct/gpus.sh")
_GPU_QUEUE = (*_GPUS, "schedulers/direct/queue.sh")
_RUNNER = shell.Program("runtime/prelude.sh", *_GPU_QUEUE, "schedulers/direct/runner.sh")
_CLAIM = shell.Program("runtime/prelude.sh", "runtime/processes.sh", *_GPUS, "schedulers/direct/claim.sh")
_NO_SCHEDULER = "it has no scheduler"


class Direct(Scheduler):
    unsupported_keys: ClassVar[Mapping[str, str]] = {
        **{f"resources.{key}": _NO_SCHEDULER for key in ("partition", "account", "qos", "constraint", "exclusive")},
        "notify.when": "it has no scheduler to send mail, but takes a notify.webhook",
    }
    chooses_machine = True
    enforces_time = False
    watch_interval = 0
    missing_grace_seconds = 1
    attach = "host"
    cancels_by_id = False
    files: ClassVar[Mapping[str, shell.Program]] = {"runner.sh": _RUNNER, "claim.sh": _CLAIM}

    def shell_file(self, name: str) -> shell.Program:
        own = super().shell_file(name)
        return shell.Program("runtime/processes.sh", *_GPU_QUEUE, own) if name == "login.sh" else own

    def problems(self, step: Step, profile: Profile) -> Iterator[Problem]:
        yield from super().problems(step, profile)
        if (step.resources.nodes or 1) > 1:
            fix = f"add `clusters: {{{profile.name}: {{resources: {{nodes: 1}}}}}}`"
            yield Problem("resources.nodes", f"{profile.name} runs a job on one machine", fix)
        for name in machines.expand(step.resources.nodelist or "") if profile.nodes else ():
            if not any(machines.is_listed(machine, name) for machine in machines.of(profile)):
                known = ", ".join(map(machines.short_name, machines.of(profile)))
                yield Problem("resources.nodelist", f"{profile.name} has no node {name}", f"it has {known}")
                break

    def flags(self, step: Step, profile: Profile, tag: str, indices: Sequence[int] | None) -> list[str]:
        asked, memory = step.resources, step.resources.node_memory
        # On shared nodes a job sees only the cards that it claimed. On one's own machine, saying nothing hides none.
        takes_any = asked.gpus is None and asked.gpus_per_node is None and not profile.nodes
        return [
            f"max_parallel={step.max_parallel or 0}",
            f"cpus={asked.node_cpus}",
            f"gpus={-1 if takes_any else asked.total_gpus}",
            f"model={profile.gpu_name(asked.gpu_type or '')}",
            f"memory_mib={memory.mib if memory else 0}",
            "nodes=" + ("" if profile.nodes else " ".join(machines.expand(asked.nodelist or ""))),
        ]

    def cancel_target(self, job_id: str, tag: str, index: int | None) -> str:
        return tag if index is None else f"{tag} {index}"


DIALECT = Direct
