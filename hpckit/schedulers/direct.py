"""No scheduler at all: a detached runner on one machine starts the jobs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from hpckit.config.profile import Profile
from hpckit.plan.steps import Objection, Step
from hpckit.schedulers.base import Queue, Row, Scheduler
from hpckit.states import State

_PROCESSES = "backends/runtime/processes.sh"
_CARDS = "schedulers/direct.cards.sh"
_LINE_UP = "schedulers/direct.line.sh"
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
    way_in = None
    cancels_by_id = False
    files: ClassVar[Mapping[str, Sequence[str]]] = {
        "runner.sh": (_CARDS, _LINE_UP, "schedulers/direct.runner.sh"),
        "claim.sh": (_PROCESSES, _CARDS, "schedulers/direct.claim.sh"),
    }

    @property
    def login_sources(self) -> Sequence[str]:
        return (_PROCESSES, _CARDS, _LINE_UP, "schedulers/direct.sh")

    def objections(self, step: Step, profile: Profile) -> Iterator[Objection]:
        yield from super().objections(step, profile)
        if (step.resources.nodes or 1) > 1:
            fix = f"add `clusters: {{{profile.name}: {{resources: {{nodes: 1}}}}}}`"
            yield Objection("resources.nodes", f"{profile.name} runs a job on one machine", fix)
        for name in _names(step.resources.nodelist or "") if profile.nodes else ():
            if not any(is_listed(machine, name) for machine in machines(profile)):
                known = ", ".join(map(short_name, machines(profile)))
                yield Objection("resources.nodelist", f"{profile.name} has no node {name}", f"it has {known}")
                break

    def flags(self, step: Step, profile: Profile, tag: str, indices: Sequence[int] | None) -> list[str]:
        asked, memory = step.resources, step.resources.node_memory
        # On shared nodes a job sees only the cards that it claimed. On one's own machine, saying nothing hides none.
        takes_any = asked.gpus is None and asked.gpus_per_node is None and not profile.nodes
        model = asked.gpu_type or ""
        return [
            str(step.max_parallel or 0),
            str(asked.node_cpus),
            "-1" if takes_any else str(asked.total_gpus),
            profile.gpu_types.get(model) or profile.gpu_types.get(model.lower(), model),
            str(memory.mib if memory else 0),
            "" if profile.nodes else " ".join(_names(asked.nodelist or "")),
        ]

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


def machines(profile: Profile) -> list[str]:
    return list(dict.fromkeys((*profile.nodes, *profile.mpi_nodes)))


def short_name(machine: str) -> str:
    """gpu1 for me@gpu1.example.edu:22. An address stays whole."""
    match = re.fullmatch(r"(?:.*@)?([A-Za-z][^.:]*)[^:]*(?::\d+)?", machine)
    return match[1] if match else machine


def is_listed(machine: str, nodelist: str) -> bool:
    return not {machine, machine.rpartition("@")[2], short_name(machine)}.isdisjoint(_names(nodelist))


def _names(nodelist: str) -> list[str]:
    """As Slurm reads `gpu[01-03,07],big`."""
    names = []
    for word in re.findall(r"(?:[^,\[]|\[[^\]]*\]?)+", nodelist):
        match = re.fullmatch(r"([^\[]*)\[(\d{1,4}(?:[-,]\d{1,4}){0,50})\]([^\[]*)", word, re.ASCII)
        if not match:
            names.append(word)
            continue
        for first, last in re.findall(r"(\d+)-?(\d*)", match[2]):
            low, high = sorted((int(first), int(last or first)))
            names += [f"{match[1]}{number:0{len(first)}}{match[3]}" for number in range(low, high + 1)]
    return names


DIALECT = Direct()
