"""No scheduler at all: a detached runner on one machine starts the jobs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from hpckit.config.profile import Profile
from hpckit.plan.steps import Objection, Step
from hpckit.schedulers.base import Queue, Row, Scheduler
from hpckit.states import State

_NO_SCHEDULER = "it has no scheduler"
_LINE = re.compile(r"(waiting|running) (\d+) (\w+/submissions/\d+/\d+) ?(.*)", re.ASCII)


class Direct(Scheduler):
    name = "direct"
    refuses: ClassVar[Mapping[str, str]] = {
        **{f"resources.{key}": _NO_SCHEDULER for key in ("partition", "account", "qos", "constraint", "exclusive")},
        "notify.when": "it has no scheduler to send mail",
    }
    enforces_time = False
    watch_interval = 0
    patience = 1
    files: ClassVar[Mapping[str, Sequence[str]]] = {
        "runner.sh": ("backends/runtime/processes.sh", "schedulers/direct.runner.sh")
    }

    @property
    def login_sources(self) -> Sequence[str]:
        return ("backends/runtime/processes.sh", "schedulers/direct.sh")

    def objections(self, step: Step, profile: Profile) -> Iterator[Objection]:
        yield from super().objections(step, profile)
        if (step.resources.nodes or 1) > 1:
            fix = f"add `clusters: {{{profile.name}: {{resources: {{nodes: 1}}}}}}`"
            yield Objection("resources.nodes", f"{profile.name} runs a job on one machine", fix)

    def flags(self, step: Step, profile: Profile, tag: str, indices: Sequence[int] | None) -> list[str]:
        return [str(step.max_parallel or 0), str(step.resources.node_cpus)]

    def parse_queue(self, reply: str) -> Queue:
        rows: dict[tuple[str, int | None], Row] = {}
        for kind, runner, tag, rest in (match.groups() for match in map(_LINE.fullmatch, reply.split("\n")) if match):
            if kind == "waiting":
                rows[tag, None] = Row(State.PENDING, runner, rest)
            elif rest.isdecimal():
                rows[tag, int(rest)] = Row(State.RUNNING, runner)
        return Queue(rows, "" if "listed" in reply.split("\n") else "ps failed")

    def cancel_target(self, job_id: str, tag: str, index: int | None) -> str:
        return tag if index is None else f"{tag} {index}"


DIALECT = Direct()
