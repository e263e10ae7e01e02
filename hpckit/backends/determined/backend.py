"""The Determined backend. A job is a command, and its run's folder lies on storage that the agents share."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product

from hpckit import feedback, gpus, shell
from hpckit.backends import inputs, rest
from hpckit.backends.base import Backend, Order, Origin, RefusedError, UnsureError
from hpckit.backends.determined import account, request
from hpckit.backends.determined.request import Site
from hpckit.config.options.determined import check_master
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.plan.steps import Plan
from hpckit.records import Job, Record
from hpckit.transports import Transport

rest.require_extra("determined", "requests", "websocket")

from hpckit.backends.determined import launch, shells, tracking  # noqa: E402
from hpckit.backends.determined.master import ApiError, Json, Master  # noqa: E402
from hpckit.backends.determined.tasklog import TaskLog  # noqa: E402

_MASTER = "determined.master"  # A run's label, since DET_MASTER may name another by the time that it is asked about.


class DeterminedBackend(Backend):
    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self._masters: dict[str, Master] = {}
        self._file_servers: dict[str, Transport] = {}
        self._log = cache(TaskLog)
        self._asked: dict[str, float] = {}  # When each run was last polled.
        self._killed: set[str] = set()  # Tasks.

    def login(self) -> str:
        url, named = self._url(), account.chosen_user(self.profile.determined.user)
        with suppress(HpckitError):
            self._master().token()
            return f"Already logged in to {self.profile.name} as {self._master().user}."
        account.run_det(url, "user", "login", *filter(None, [named]))
        return f"Logged in to {self.profile.name}. `det` keeps the token, which is good for about a week."

    def logout(self) -> str:
        account.run_det(self._url(), "--user", self._master().user, "user", "logout")
        return f"Logged out of {self.profile.name}."

    def test(self, plan: Plan) -> str:
        master = self._master()
        pools = [pool["name"] for pool in master.get("resource-pools").get("resourcePools") or []]
        for step in plan.steps:
            pool = request.task_config(plan, step, self._site())["resources"].get("resource_pool")
            if pool and pool not in pools:
                raise RefusedError(self.profile, f"there is no pool {pool}; the pools are {', '.join(pools)}")
        return f"{master.url} knows you as {master.user}. It checks the image and the mounts only when a task starts."

    def submit(self, order: Order) -> None:
        record, plan = order.record, order.plan
        if order.submission.number == 1:
            record.labels = record.labels | {_MASTER: self._url()}
        _check(order)
        master, site = self._master(record), self._site(record)
        elsewhere = {name: source for name, source in plan.inputs.items() if not request.is_mounted(source)}
        placed = (
            {} if order.inputs_in_place else inputs.place(replace(order, plan=replace(plan, inputs=elsewhere)), self)
        )
        bodies = launch.bodies(_from_first_copy(order), site, placed)
        master.token()  # A master that is down must not leave a run in doubt.
        record.dir = f"{site.workdir}/runs/{record.id}"
        order.record_intent()
        ids: dict[tuple[str, int], str] = {}
        try:
            for job, body in bodies:
                ids[job.key] = self._launch(master, launch.kind(record), body, warn=not ids)
        except HpckitError as error:
            if ids:
                self._withdraw(record, list(ids.values()), error)
            raise
        record.jobs = [replace(job, scheduler_id=ids[job.key]) if job.key in ids else job for job in record.jobs]

    def poll(
        self, records: Sequence[Record], *, known: Collection[str] | None = None, waiting: bool = False
    ) -> list[Record]:
        least, now = self.profile.poll_interval.seconds if self.profile.poll_interval else 1, time.monotonic()
        if waiting and all(record.settled and now < self._asked.get(record.id, -least) + least for record in records):
            return []
        self._asked |= {record.id: now for record in records}
        found = []
        for master in dict.fromkeys([*map(self._master, records), *([] if known is None else [self._master()])]):
            own = [record for record in records if self._master(record) is master]
            tasks = tracking.Tasks(master, {*map(launch.kind, own)} if known is None else ("commands", "shells"))
            for run in sorted(tasks.runs() - {*known, *(record.id for record in own)}) if known is not None else ():
                if stranger := tasks.stored(run, self.profile):
                    stranger.labels[_MASTER] = master.url
                    stranger.dir = f"{self._site(stranger).workdir}/runs/{run}"
                    found.append(stranger)
                    own.append(stranger)
            for record in own:
                tasks.update(record, self._killed)
        return found

    def read_log(self, record: Record, job: Job, start: int, size: int) -> tuple[int, bytes]:
        if not job.scheduler_id:
            return max(start, 0), b""
        return self._log(self._master(record), job.scheduler_id).read(start, size)

    def read_notes(self, record: Record, job: Job) -> str:
        return self._log(self._master(record), job.scheduler_id).notes() if job.scheduler_id else ""

    def read_metrics(self, record: Record) -> dict[str, bytes]:
        if not any(job.attempt for job in record.jobs):
            return {}
        library = shell.source("backends/commands.sh", "backends/report.sh")
        script = f"{library}\nworkdir={shell.quote(self._site(record).workdir)}\nread_metrics {record.id}"
        reply = self.transport(record).run(script)
        if reply.status:
            raise HpckitError(f"{self.profile.name}: {reply.stderr.strip()}")
        pieces = re.split(rb"(?m)^==> (\S+)/metrics\.json <==\n", reply.stdout)
        return {folder.decode(): text for folder, text in zip(pieces[1::2], pieces[2::2], strict=True)}

    def cancel(self, record: Record, jobs: Sequence[Job]) -> None:
        for task in filter(None, (job.scheduler_id for job in jobs)):
            self._kill(record, task)
            self._killed.add(task)

    def gpus(self) -> list[gpus.Gpus]:
        rows = []
        for agent in self._master().every("agents"):
            slots = [slot for slot in (agent.get("slots") or {}).values() if slot["device"].get("type") != "TYPE_CPU"]
            for pool, slot in product(agent.get("resourcePools") or [""], slots):
                usable = all(each.get("enabled", True) and not each.get("draining") for each in (agent, slot))
                free = usable and not slot.get("container")
                rows.append(gpus.Gpus(pool, slot["device"].get("brand", ""), int(free), 1))
        return gpus.summed(sorted(rows))

    def transport(self, record: Record | None = None, *, bulk: bool = False) -> Transport:
        master, site = self._master(record), self._site(record)
        if master.url not in self._file_servers:
            self._file_servers[master.url] = shells.Shell(master, site, partial(shells.file_server, master, site))
        return self._file_servers[master.url]

    def check_lasting(self, path: str) -> None:
        site = self._site()
        full, storage = site.path(path, self.profile.name), site.storage()["host_path"]
        if not f"{full}/".startswith(f"{storage}/"):
            problem = f"hpckit reaches only {storage} on {self.profile.name}; {full} would vanish with its container"
            raise InputError(problem, f"name a path inside {storage}")

    def enter(self, record: Record, job: Job) -> Transport:
        from hpckit.backends.inside import Inside

        master, task = self._master(record), str(job.scheduler_id)
        if launch.kind(record) == "commands":
            return shells.ProxyPorts(master, record.id, task)
        return Inside(shells.Shell(master, self._site(record), lambda: task), record, job)

    def close(self) -> None:
        for transport in self._file_servers.values():
            transport.close()
        for master in self._masters.values():
            master.close()

    def _url(self) -> str:
        if not (url := self.profile.determined.address):
            raise InputError(
                f"{self.profile.name} names no master", "set DET_MASTER, or determined.master in a profile"
            )
        try:
            return check_master(url)
        except InputError as error:
            raise InputError("DET_MASTER is not an address", error.fix) from None

    def _master(self, record: Record | None = None) -> Master:
        url = (record.labels.get(_MASTER) if record else None) or self._url()
        if url not in self._masters:
            self._masters[url] = Master(url, account.user(url, self.profile.determined.user), self.profile.name)
        return self._masters[url]

    def _site(self, record: Record | None = None) -> Site:
        return Site(self.profile, self._master(record).url)

    def _launch(self, master: Master, kind: str, body: Json, *, warn: bool) -> str:
        try:
            reply = master.post(kind, body)
        except ApiError as error:
            raise RefusedError(self.profile, error.words) from None
        if warn and "LAUNCH_WARNING_CURRENT_SLOTS_EXCEEDED" in (reply.get("warnings") or []):
            feedback.warn("no agent of the pool has that many slots, so the job waits until one joins")
        return str(reply[kind.removesuffix("s")]["id"])

    def _withdraw(self, record: Record, tasks: Sequence[str], error: HpckitError) -> None:
        """Some of a sweep's commands are queued. They go again if the master refused the rest, and stay otherwise."""
        if not isinstance(error, UnreachableError):
            with suppress(HpckitError):
                for task in tasks:
                    self._kill(record, task)
                return
        raise UnsureError(f"only {len(tasks)} of the run's jobs are known to be queued: {error.problem}") from None

    def _kill(self, record: Record, task: str) -> None:
        try:
            self._master(record).post(f"{launch.kind(record)}/{task}/kill", repeatable=True)
        except ApiError as error:
            if error.status != 404:  # It is over, and forgotten.
                raise


def _check(order: Order) -> None:
    """Refuse what needs a thing that Determined lacks, or that only a started job leaves on the agents' storage."""
    if order.after:
        awaited = order.after[0].id
        problem = f"--after: one Determined command can't wait for another, and {awaited} is still active"
        raise InputError(problem, f"run `hpckit wait {awaited}` first")
    earlier = (
        order.code.run if isinstance(order.code, Origin) else order.record if order.submission.number > 1 else None
    )
    if earlier and not any(job.attempt for job in earlier.jobs):
        problem = f"run {earlier.id} never started, so its code never reached the agents' storage"
        raise HpckitError(problem, f"use: hpckit rerun {earlier.id} --fresh-code")


def _from_first_copy(order: Order) -> Order:
    """A later submission of the same code may have been cancelled before it made its own copy."""
    if not isinstance(order.code, Origin):
        return order
    same = [each.number for each in order.code.run.submissions if each.code == order.submission.code]
    return replace(order, code=order.code._replace(number=same[0]))


BACKEND = DeterminedBackend
