"""Several machines without a scheduler, behind one login or none. A run lives on the one that it was given."""

import random
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from hpckit import feedback, shell, threads, transports
from hpckit.backends.base import JobRejectedError, Login
from hpckit.backends.host.backend import HostBackend
from hpckit.backends.host.host import Host
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError, InputError, NoConnectionError, UnreachableError
from hpckit.gpus import Gpus
from hpckit.plan import machines
from hpckit.plan.steps import Plan
from hpckit.records import Record
from hpckit.transports import Ssh
from hpckit.transports.local import Local

T = TypeVar("T")


class _Offer(NamedTuple):
    refusal: str = ""
    spare_gpus: int = 0  # What would be left idle, after the jobs that wait there and this one.
    load: float = 0  # For each core.
    is_broken: bool = False  # It is down, or its driver fails.


class NodesBackend(HostBackend):
    def __init__(self, profile: Profile) -> None:
        super().__init__(profile, None if profile.route else Local(self._route_to))
        self.login = Login(self._log_in, self._log_out)
        self._nodes: dict[str, Host] = {}

    def choose_node(self, plan: Plan, related: Sequence[Record]) -> str:
        offers = self._offers(plan, related)
        if not (able := [name for name, offer in offers.items() if not offer.refusal]):
            refusals = (f"{name}: {offer.refusal}" for name, offer in offers.items())
            raise JobRejectedError(self.profile, "\n".join(refusals))
        random.shuffle(able)  # Commands that see the same figures at the same moment should spread out.
        chosen = min(able, key=lambda name: (-offers[name].spare_gpus, round(offers[name].load, 1)))
        _explain(chosen, offers, _mpi_nodes(plan), _demands(plan, related))
        return chosen

    def test(self, plan: Plan) -> str:
        return f"It would run on {self.choose_node(plan, ())}."

    def poll(
        self, records: Sequence[Record], *, known: Collection[str] | None = None, waiting: bool = False
    ) -> list[Record]:
        def poll(host: Host) -> list[Record]:
            return host.poll([record for record in records if record.node == host.node], known, waiting)

        names = [record.node or "" for record in records] + ([] if known is None else machines.of(self.profile))
        return [record for polled in self._ask_all(names, poll).values() for record in polled]

    def close(self) -> None:
        for node in self._nodes.values():
            node.close()
        super().close()

    def _host(self, record: Record | None) -> Host:
        return self._node(record.node) if record else self._login_host

    def _free_gpus(self) -> list[Gpus]:
        found = self._ask_all(machines.of(self.profile), Host.free_gpus)
        return [row._replace(place=machines.short_name(name)) for name, rows in found.items() for row in rows]

    def _log_in(self) -> str:
        def log_in(host: Host) -> bool:
            return transports.login(self._route_to(str(host.node)), realm=self)

        held = ", ".join(map(machines.short_name, self._ask_all(machines.of(self.profile), log_in)))
        return f"Logged in to {held}, until `hpckit logout` or {self.profile.ssh.idle} without use."

    def _log_out(self) -> str:
        ended = [name for name in machines.of(self.profile) if transports.logout(self._route_to(name))]
        return f"{'Logged out of' if ended else 'hpckit holds no connection to'} {self.profile.name}."

    def _node(self, name: str | None) -> Host:
        if not name:
            raise HpckitError(f"this run's records don't say which of {self.profile.name}'s nodes it is on")
        return self._nodes.get(name) or self._nodes.setdefault(
            name, Host(self.profile, self.scheduler, self._login_host.transport.hop(name), self.annotations, name)
        )

    def _route_to(self, name: str) -> Ssh:
        """Without a login host, the profile's other ssh keys are for the nodes themselves."""
        route = replace(self.profile, ssh=replace(self.profile.ssh, host=(name,), copy_host=None)).route
        assert route
        return route

    def _offers(self, plan: Plan, related: Sequence[Record]) -> dict[str, _Offer]:
        """Those of all the nodes that had to be asked, to find one that can take the run."""
        offers: dict[str, _Offer] = {}
        for names, must_answer in _choices(plan, related):
            unasked = (name for name in names if name not in offers)
            answers, failures = self._ask_each(unasked, lambda host: _offer(host, plan, related))
            if failures and not answers and must_answer:
                _warn_of_skipped({name: offer.refusal for name, offer in offers.items()})
                raise _all_failed(failures)
            offers |= answers | {name: _Offer(error.problem, is_broken=True) for name, error in failures.items()}
            if any(not offer.refusal for offer in answers.values()):
                break
        return offers

    def _ask_all(self, names: Iterable[str], ask: Callable[[Host], T]) -> dict[str, T]:
        """Ask these nodes at once. Those that fail are skipped with a warning, unless all do."""
        answers, failures = self._ask_each(names, ask)
        if failures and not answers:
            raise _all_failed(failures)
        _warn_of_skipped({name: error.problem for name, error in failures.items()})
        return answers

    def _ask_each(self, names: Iterable[str], ask: Callable[[Host], T]) -> tuple[dict[str, T], dict[str, HpckitError]]:
        def ask_one(name: str) -> T | HpckitError:
            try:
                return ask(self._node(name))
            except InputError:
                raise
            except HpckitError as error:
                return error

        names = list(dict.fromkeys(names))
        results = dict(zip(names, threads.fan_out(ask_one, names), strict=True))
        answers = {name: result for name, result in results.items() if not isinstance(result, HpckitError)}
        return answers, {name: result for name, result in results.items() if isinstance(result, HpckitError)}


def _all_failed(failures: Mapping[str, HpckitError]) -> HpckitError:
    first = next(iter(failures.values()))
    problems = "\n  ".join(dict.fromkeys(error.problem for error in failures.values()))
    return (NoConnectionError if isinstance(first, UnreachableError) else HpckitError)(problems, first.fix)


def _warn_of_skipped(reasons: Mapping[str, str]) -> None:
    for name, reason in reasons.items():
        feedback.warn(f"skipping {name}: {reason}")


def _offer(host: Host, plan: Plan, related: Sequence[Record]) -> _Offer:
    needs = dict.fromkeys(shell.join(host.scheduler.flags(step, host.profile, "", None)) for step in plan.steps)
    lines = [f"has_run {run.id} || exit 0" for run in related] + [f"offer {need} || exit 0" for need in needs]
    reply = host.query("\n".join(lines)).splitlines()
    if refusal := next((line for line in reply if not line.startswith("offer ")), None):
        return _Offer(refusal, is_broken="refused 2" in reply)
    figures = [line.split()[1:] for line in reply]
    spare = [int(spare) for spare, _ in figures if spare != "-"]
    return _Offer("", min(spare, default=0), float(figures[0][1]))


def _explain(chosen: str, offers: Mapping[str, _Offer], mpi_nodes: Sequence[str], demands: Sequence[str]) -> None:
    passed_over = () if demands or chosen in mpi_nodes else mpi_nodes
    _warn_of_skipped({name: it.refusal for name, it in offers.items() if it.is_broken and name not in passed_over})
    if mpi_nodes and chosen not in mpi_nodes:
        reasons = "".join(f"\n  {name}: {offers[name].refusal}" for name in passed_over)
        reasons = reasons or f" it follows {', '.join(demands)}."
        feedback.note(f"This MPI job goes to {chosen}, not to mpi_nodes:{reasons}")
    elif mpi_nodes and not demands and offers[chosen].spare_gpus < 0:
        waits = f"This MPI job waits on {chosen}, of mpi_nodes, where too few GPUs are idle."
        feedback.note(f"{waits} For another node, set resources.nodelist.")


def _choices(plan: Plan, related: Sequence[Record]) -> list[tuple[Sequence[str], bool]]:
    """Groups of nodes, to ask in turn until one can take the run. With each: whether it is an error if none answers."""
    profile = plan.profile
    if demands := _demands(plan, related):
        # A run can wait only for processes on its own machine.
        names = [name for name in machines.of(profile) if all(run.node == name for run in related if run.active)]
        names = [name for name in names if all(machines.is_listed(name, nodelist) for nodelist in _nodelists(plan))]
        if not names:
            raise InputError(f"a run stays on one machine, and none suits all of: {', '.join(demands)}")
        return [(names, True)]
    mpi_nodes = _mpi_nodes(plan)
    if mpi_nodes and any(step.resources.total_gpus for step in plan.steps):
        return [(mpi_nodes, False), (profile.nodes, True)]
    # Where homes aren't shared, an earlier run's folder may be on a machine of the other kind.
    holders = [name for name in machines.of(profile) if any(run.node == name for run in related)]
    return [(mpi_nodes or profile.nodes, True), (holders, True)]


def _mpi_nodes(plan: Plan) -> Sequence[str]:
    """Empty unless it is an MPI job."""
    return plan.profile.mpi_nodes if any(step.launcher in ("mpi", "horovod") for step in plan.steps) else ()


def _nodelists(plan: Plan) -> list[str]:
    return [step.resources.nodelist for step in plan.steps if step.resources.nodelist]


def _demands(plan: Plan, related: Sequence[Record]) -> list[str]:
    """What ties the run to certain machines, of whichever kind."""
    awaited = (f"run {run.id} on {run.node}" for run in related if run.active)
    return [*(f"nodelist {nodelist}" for nodelist in _nodelists(plan)), *awaited]
