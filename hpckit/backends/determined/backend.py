"""The Determined backend. A job is a command, and its run's folder lies on storage that the agents share."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from hpckit import shell
from hpckit.backends.attach.transport import JobTransport
from hpckit.backends.base import Backend, JobRejectedError, Login, MountAccess, ShellAccess, SubmitRequest
from hpckit.backends.determined import checks, credentials, launch, mounts, reaching, shells, tracking
from hpckit.backends.determined.api import DeterminedApi
from hpckit.backends.determined.mounts import TaskMount
from hpckit.backends.determined.options import DeterminedOptions, check_master
from hpckit.backends.determined.paths import Site, is_within
from hpckit.backends.determined.request import task_config
from hpckit.backends.determined.tasklog import TaskLog
from hpckit.backends.status import progress, report
from hpckit.config.profile import Profile
from hpckit.config.request import Request
from hpckit.errors import HpckitError, InputError
from hpckit.gpus import Gpus, summed
from hpckit.plan.steps import Plan
from hpckit.records import Job, Record
from hpckit.transports import Transport

if TYPE_CHECKING:
    from hpckit.transfer.engine import Options, Outcome
    from hpckit.transfer.target import UrlPlace

_MASTER = "determined.master"  # A run's label, since DET_MASTER may name another by the time that it is asked about.


class DeterminedBackend(Backend):
    polls_annotations = False

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self.shell = ShellAccess(self._file_server, on_login_node=False, check_persistent=self._check_persistent)
        self.attach, self.gpus = self._attach, self._free_gpus
        self.mounts = MountAccess(self._reach, self._check_workspace, self._mount_names)
        self.login = Login(self._log_in, self._log_out)
        self._options = DeterminedOptions.of(profile)
        self._apis: dict[str, DeterminedApi] = {}
        self._file_servers: dict[tuple[str, str], Transport] = {}  # By master and mounts.
        self._connecting = threading.Lock()
        self._log = cache(TaskLog)
        self._next_poll: dict[str, float] = {}  # By run: the earliest time for one that waits.
        self._killed: set[str] = set()  # Tasks.

    def test(self, plan: Plan) -> str:
        api = self._api()
        pools = [pool["name"] for pool in api.get("resource-pools").get("resourcePools") or []]
        for step in plan.steps:
            pool = task_config(plan, step, self._site())["resources"].get("resource_pool")
            if pool and pool not in pools:
                raise JobRejectedError(self.profile, f"there is no pool {pool}; the pools are {', '.join(pools)}")
        return f"{api.url} knows you as {api.user}. It checks the image and the mounts only when a task starts."

    def submit(self, request: SubmitRequest) -> Record:
        if request.submission.number == 1:
            request = replace(request, record=_on_master(request.record, self._url()))
        return launch.submit(self._api(request.record), self._site(request.record), request, self)

    def poll(
        self, records: Sequence[Record], *, known: Collection[str] | None = None, waiting: bool = False
    ) -> list[Record]:
        interval, now = self.profile.poll_interval.seconds if self.profile.poll_interval else 1, time.monotonic()
        if waiting and all(each.submit_resolved and now < self._next_poll.get(each.id, 0) for each in records):
            return list(records)
        self._next_poll |= {record.id: now + interval for record in records}
        polled = []
        for api in dict.fromkeys([*map(self._api, records), *([] if known is None else [self._api()])]):
            own = [record for record in records if self._api(record) is api]
            tasks = tracking.Tasks(api, {*map(launch.kind, own)} if known is None else ("commands", "shells"))
            for run in sorted(tasks.runs() - {*known, *(record.id for record in own)}) if known is not None else ():
                if found := tasks.stored(run, self.profile):
                    found = _on_master(found, api.url)
                    own.append(replace(found, dir=f"{self._site(found).workdir}/runs/{run}"))
            polled += [progress.added(tasks.updated(record, self._killed)) for record in own]
        return polled

    def read_log(self, record: Record, job: Job, start: int, size: int) -> tuple[int, bytes]:
        if not job.scheduler_id:
            return max(start, 0), b""
        return self._log(self._api(record), job.scheduler_id).read(start, size)

    def read_notes(self, record: Record, job: Job) -> str:
        return self._log(self._api(record), job.scheduler_id).notes() if job.scheduler_id else ""

    def read_metrics(self, record: Record) -> dict[str, bytes]:
        if not any(job.attempt for job in record.jobs):
            return {}
        call = f"set_workdir {shell.quote(self._site(record).workdir)}\nread_metrics {record.id}"
        reply = self.transport(record).run(report.LIBRARY.text() + call)
        if reply.status:
            raise HpckitError(f"{self.profile.name}: {reply.stderr.strip()}")
        return report.parse_metrics(reply.stdout)

    def fetch(
        self, record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Path | UrlPlace, options: Options
    ) -> Outcome:
        from hpckit.backends.files import outputs

        def in_mount(pattern: str) -> str:
            if not (mount := mounts.holding(pattern, mounts.of_record(record, self._site(record)))):
                return ""
            way = mounts.way_out(pattern, mount, self.profile.name)
            return f"{mount.name} is a mount, whose files are not the run's; bring them with {way}"

        return outputs.fetch(self.transport(record, bulk=True), record, jobs, globs, to, options, in_mount)

    def cancel(self, record: Record, jobs: Sequence[Job]) -> None:
        for task in filter(None, (job.scheduler_id for job in jobs)):
            self._api(record).kill(launch.kind(record), task)
            self._killed.add(task)

    def close(self) -> None:
        for transport in self._file_servers.values():
            transport.close()
        for api in self._apis.values():
            api.close()

    def _log_in(self) -> str:
        url, named = self._url(), credentials.chosen_user(self._options.user)
        with suppress(HpckitError):
            self._api().token()
            return f"Already logged in to {self.profile.name} as {self._api().user}."
        credentials.run_det(url, "user", "login", *filter(None, [named]))
        return f"Logged in to {self.profile.name}. `det` keeps the token, which is good for about a week."

    def _log_out(self) -> str:
        credentials.run_det(self._url(), "--user", self._api().user, "user", "logout")
        return f"Logged out of {self.profile.name}."

    def _free_gpus(self) -> list[Gpus]:
        rows = []
        for agent in self._api().every("agents"):
            slots = [slot for slot in (agent.get("slots") or {}).values() if slot["device"].get("type") != "TYPE_CPU"]
            for pool, slot in product(agent.get("resourcePools") or [""], slots):
                usable = all(each.get("enabled", True) and not each.get("draining") for each in (agent, slot))
                free = usable and not slot.get("container")
                rows.append(Gpus(pool, slot["device"].get("brand", ""), int(free), 1))
        return summed(sorted(rows))

    def _file_server(self, record: Record | None, bulk: bool, more: Sequence[TaskMount] = ()) -> Transport:
        api, site = self._api(record), self._site(record)
        # A new transport has yet to connect, so one that loses a race between threads costs nothing.
        new = shells.ShellTaskTransport(api, site, partial(shells.file_server, api, site, more))
        return self._file_servers.setdefault((api.url, repr(mounts.config(more, site))), new)

    def _reach(self, job: Request, typed: Sequence[str], writing: bool) -> tuple[Transport, list[str], dict[str, str]]:
        return reaching.reach(job, typed, writing, self._site(), partial(self._file_server, None, True))

    def _mount_names(self, plan: Plan) -> list[str]:
        return mounts.linked_names(plan, Site(self.profile))

    def _check_workspace(self, plan: Plan, folder: str, project: Path | None) -> None:
        checks.of_workspace(plan, folder, project, self._site(), self.transport())

    def _check_persistent(self, path: str) -> None:
        site = self._site()
        full, storage = site.path(path, self.profile.name), site.storage
        if not is_within(full, storage):
            problem = f"hpckit reaches only {storage} on {self.profile.name}; {full} would vanish with its container"
            raise InputError(problem, f"name a path inside {storage}")

    def _attach(self, record: Record, job: Job) -> Transport:
        api, task = self._api(record), str(job.scheduler_id)
        if launch.kind(record) == "commands":
            return shells.ProxyPorts(api, record.id, task)
        return JobTransport(shells.ShellTaskTransport(api, self._site(record), lambda: task), record, job)

    def _url(self) -> str:
        if not (url := self._options.address):
            fix = "set DET_MASTER, or determined.master in a profile"
            raise InputError(f"{self.profile.name} names no master", fix)
        try:
            return check_master(url)
        except InputError as error:
            raise InputError("DET_MASTER is not an address", error.fix) from None

    def _api(self, record: Record | None = None) -> DeterminedApi:
        url = (record.labels.get(_MASTER) if record else None) or self._url()
        with self._connecting:
            if url not in self._apis:
                self._apis[url] = DeterminedApi(url, credentials.user(url, self._options.user), self.profile.name)
            return self._apis[url]

    def _site(self, record: Record | None = None) -> Site:
        return Site(self.profile, self._api(record).url)


def _on_master(record: Record, url: str) -> Record:
    return replace(record, labels={**record.labels, _MASTER: url})


BACKEND = DeterminedBackend
