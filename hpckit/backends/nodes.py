"""Several machines without a scheduler, behind one login or none. A run lives on the one that it was given."""

from __future__ import annotations

import random
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from hpckit import feedback, shell, transports
from hpckit.backends.base import Backend, Order, RefusedError
from hpckit.backends.host import HostBackend
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError, InputError, NoConnectionError, UnreachableError
from hpckit.plan.steps import Plan
from hpckit.records import Job, Record
from hpckit.schedulers import direct
from hpckit.transports import Ssh, Transport
from hpckit.transports.local import Local

if TYPE_CHECKING:
    from hpckit.gpus import Gpus

T = TypeVar("T")


class _Offer(NamedTuple):
    refusal: str = ""
    spare_gpus: int = 0  # What would be left idle, after the jobs that wait there and this one.
    load: float = 0  # For each core.


class _Node(HostBackend):
    def __init__(self, profile: Profile, name: str, transport: Transport) -> None:
        super().__init__(profile, transport)
        self.name = name

    def offer(self, plan: Plan, related: Sequence[Record]) -> _Offer:
        needs = dict.fromkeys(shell.join(self.scheduler.flags(step, self.profile, "", None)) for step in plan.steps)
        lines = [f"has_run {run.id} || exit 0" for run in related] + [f"offer {need} || exit 0" for need in needs]
        reply = self.ask("\n".join(lines)).decode(errors="replace").splitlines()
        if refusal := next((line for line in reply if not line.startswith("offer ")), None):
            return _Offer(refusal)
        figures = [line.split()[1:] for line in reply]
        spare = [int(spare) for spare, _ in figures if spare != "-"]
        return _Offer("", min(spare, default=0), float(figures[0][1]))

    def _read_records(self, runs: Sequence[str]) -> Iterator[Record]:
        # With a shared home folder it sees the other nodes' runs, but not their processes.
        return (record for record in super()._read_records(runs) if record.node == self.name)


class NodesBackend(Backend):
    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self._login = transports.connect(profile.route) if profile.route else Local(self._route_to)
        self._nodes: dict[str, _Node] = {}

    def warm_up(self) -> None:
        self._login.warm_up()

    def choose_node(self, plan: Plan, related: Sequence[Record]) -> str:
        offers = self._ask_all(_candidates(plan, related), lambda node: node.offer(plan, related))
        able = [name for name, offer in offers.items() if not offer.refusal]
        if not able:
            raise RefusedError(self.profile, "\n".join(f"{name}: {offer.refusal}" for name, offer in offers.items()))
        for name, offer in offers.items():
            if "nvidia-smi says" in offer.refusal:
                feedback.warn(f"skipping {name}: {offer.refusal}")
        random.shuffle(able)  # Commands that see the same figures at the same moment should spread out.
        return min(able, key=lambda name: (-offers[name].spare_gpus, round(offers[name].load, 1)))

    def test(self, plan: Plan) -> str:
        return f"It would run on {self.choose_node(plan, ())}."

    def submit(self, order: Order) -> None:
        self._node(order.record.node).submit(order)

    def poll(
        self, records: Sequence[Record], *, known: Collection[str] | None = None, waiting: bool = False
    ) -> list[Record]:
        def poll(node: _Node) -> list[Record]:
            return node.poll([record for record in records if record.node == node.name], known=known, waiting=waiting)

        names = [record.node or "" for record in records] + ([] if known is None else direct.machines(self.profile))
        found = self._ask_all(names, poll)
        for record in records:
            record.stale = record.node not in found
        return [record for new in found.values() for record in new]

    def read_log(self, record: Record, job: Job, start: int, size: int) -> tuple[int, bytes]:
        return self._node(record.node).read_log(record, job, start, size)

    def read_notes(self, record: Record, job: Job) -> str:
        return self._node(record.node).read_notes(record, job)

    def read_metrics(self, record: Record) -> dict[str, bytes]:
        return self._node(record.node).read_metrics(record)

    def cancel(self, record: Record, jobs: Sequence[Job]) -> None:
        self._node(record.node).cancel(record, jobs)

    def forget_secrets(self, record: Record) -> None:
        self._node(record.node).forget_secrets(record)

    def enter(self, record: Record, job: Job) -> Transport:
        return self._node(record.node).enter(record, job)

    def gpus(self) -> list[Gpus]:
        found = self._ask_all(self.profile.nodes, lambda node: node.gpus())
        return [row._replace(place=direct.short_name(name)) for name, rows in found.items() for row in rows]

    def transport(self, record: Record | None = None, *, bulk: bool = False) -> Transport:
        return self._node(record.node).transport() if record else self._login

    def login(self) -> str:
        def log_in(node: _Node) -> bool:
            return transports.login(self._route_to(node.name), realm=self)

        held = ", ".join(map(direct.short_name, self._ask_all(direct.machines(self.profile), log_in)))
        return f"Logged in to {held}, until `hpckit logout` or {self.profile.ssh.idle} without use."

    def logout(self) -> str:
        ended = [name for name in direct.machines(self.profile) if transports.logout(self._route_to(name))]
        return f"{'Logged out of' if ended else 'hpckit holds no connection to'} {self.profile.name}."

    def close(self) -> None:
        for node in self._nodes.values():
            node.close()
        self._login.close()

    def _node(self, name: str | None) -> _Node:
        if not name:
            raise HpckitError(f"this run's records don't say which of {self.profile.name}'s nodes it is on")
        return self._nodes.get(name) or self._nodes.setdefault(name, _Node(self.profile, name, self._login.hop(name)))

    def _route_to(self, name: str) -> Ssh:
        """Without a login host, the profile's other ssh keys are for the nodes themselves."""
        route = replace(self.profile, ssh=replace(self.profile.ssh, host=(name,), copy_host=None)).route
        assert route
        return route

    def _ask_all(self, names: Iterable[str], ask: Callable[[_Node], T]) -> dict[str, T]:
        """Ask these nodes at once. Those that fail are skipped with a warning, unless all do."""
        answers: dict[str, T] = {}
        errors: dict[str, Exception] = {}

        def work(name: str) -> None:
            try:
                answers[name] = ask(self._node(name))
            except Exception as error:
                errors[name] = error

        # Daemons, so that Ctrl-C needn't wait for a node that doesn't answer.
        threads = {name: threading.Thread(target=work, args=(name,), daemon=True) for name in names}
        for thread in threads.values():
            thread.start()
        for thread in threads.values():
            thread.join()
        failures = {}
        for name in filter(errors.__contains__, threads):
            if not isinstance(error := errors[name], HpckitError) or isinstance(error, InputError):
                raise error
            failures[name] = error
        if failures and not answers:
            first = next(iter(failures.values()))
            problems = "\n  ".join(dict.fromkeys(error.problem for error in failures.values()))
            raise (NoConnectionError if isinstance(first, UnreachableError) else HpckitError)(problems, first.fix)
        for name, error in failures.items():
            feedback.warn(f"skipping {name}: {error.problem}")
        return {name: answers[name] for name in threads if name in answers}


def _candidates(plan: Plan, related: Sequence[Record]) -> list[str]:
    profile = plan.profile
    # A run can wait only for processes on its own machine.
    awaited = {run.node for run in related if run.active}
    lists = [step.resources.nodelist for step in plan.steps if step.resources.nodelist]
    if awaited or lists:
        names = [name for name in direct.machines(profile) if awaited <= {name}]
        names = [name for name in names if all(direct.is_listed(name, nodelist) for nodelist in lists)]
        if not names:
            wishes = [*(f"nodelist {it}" for it in lists), *(f"{r.id} on {r.node}" for r in related if r.active)]
            raise InputError(f"a run stays on one machine, and none suits all of: {', '.join(wishes)}")
        return names
    uses_mpi = any(step.launcher in ("mpi", "horovod") for step in plan.steps)
    uses_gpus = any(step.resources.total_gpus for step in plan.steps)
    return list(profile.mpi_nodes if profile.mpi_nodes and uses_mpi and not uses_gpus else profile.nodes)


BACKEND = NodesBackend
