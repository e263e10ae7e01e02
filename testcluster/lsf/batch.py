"""The queue: which jobs exist, which may start and where, and what becomes of them."""

import re
import time
from pathlib import Path

from .execution import Execution, process_table
from .jobs import NEW, Job, Submission
from .site import GPUS, HOSTS, MEMORY_MIB, SLOTS, Settings


class BatchSystem:
    def __init__(self, spool: Path) -> None:
        self.site = Settings()
        self.submissions: dict[int, Submission] = {}
        self.running: dict[str, Execution] = {}
        self._spool = spool

    def jobs(self, *, history: bool = False) -> list[Job]:
        """The jobs that bjobs knows, or bhist. An array is forgotten as a whole."""
        horizon = 0 if history and self.site.history else time.time() - self.site.clean_period
        kept = (s for s in self.submissions.values() if any((j.finished or horizon) >= horizon for j in s.jobs))
        return [job for submission in kept for job in submission.jobs]

    def find(self, wanted: str, *, history: bool = False) -> list[Job]:
        """By id, by id and indices as in 12[1,3-5], or by name."""
        jobs = self.jobs(history=history)
        match = re.fullmatch(r"(\d+)(?:\[(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)\])?", wanted)
        if not match:
            pattern = re.escape(wanted).replace(r"\*", ".*")
            return [j for j in jobs if re.fullmatch(pattern, j.submission.request.name) or j.name == wanted]
        spans = [[int(end) for end in span.split("-")] for span in match[2].split(",")] if match[2] else []
        jobs = [job for job in jobs if job.submission.id == int(match[1])]
        return [job for job in jobs if not spans or any(s[0] <= job.index <= s[-1] for s in spans)]

    def kill(self, job: Job, term: str, *, requeue: bool = False) -> None:
        if execution := self.running.get(job.id):
            execution.requeue = requeue and (execution.requeue or job.term is None)
            execution.terminate(term, self.site)
        else:
            job.term = term
            self._finish(job)

    def requeue(self, job: Job) -> None:
        job.stat, job.pending_reason, job.slots, job.gpus, job.max_mib = "PEND", NEW, {}, {}, 0
        job.started = job.finished = job.exit_code = job.term = None
        job.note("Pending: Requeued job is waiting for rescheduling;")

    def tick(self) -> None:
        table = process_table() if self.running else {}
        for execution in list(self.running.values()):
            if execution.watch(table, self.site):
                job = self.running.pop(execution.job.id).job
                again = execution.requeue or (not job.term and job.exit_code in job.submission.request.requeue_codes)
                self._finish(job)
                execution.deliver(self.site)
                if again:
                    self.requeue(job)
        for submission in () if self.site.down else self.submissions.values():
            for position, job in enumerate(submission.jobs):
                if job.stat == "PEND":
                    self._consider(job, position)

    def _finish(self, job: Job) -> None:
        # A script that catches the signal and exits 0 is DONE, whatever was tried on it.
        job.stat, job.finished = "DONE" if job.exit_code == 0 else "EXIT", time.time()
        cpu = f"The CPU time used is {job.cpu_seconds:.1f} seconds;"
        if job.stat == "DONE":
            job.term = None
            job.note(f"Done successfully. {cpu}")
            return
        job.note("Exited;" if job.exit_code is None else f"Exited with exit code {job.exit_code}. {cpu}")
        if not self.site.openlava:
            job.note(f"Completed <exit>; {job.exit_reason};" if job.term else "Completed <exit>;")

    def _consider(self, job: Job, position: int) -> None:
        submission = job.submission
        ready = submission.condition(position) if submission.condition else True
        siblings = sum(other.job.submission is submission for other in self.running.values())
        if ready is None and "-ti" in submission.options:
            self.kill(job, "TERM_ORPHAN_SYSTEM")
        elif ready is None:
            job.pending_reason = "Dependency condition invalid or never satisfied"
        elif not ready:
            job.pending_reason = "Job dependency condition not satisfied"
        elif siblings >= (submission.request.throttle or len(submission.jobs)):
            job.pending_reason = "The job array has reached its running element limit"
        elif not self._place(job):
            job.pending_reason = f"Job's resource requirements not satisfied: {len(HOSTS)} hosts"
        else:
            job.stat, job.started = "RUN", time.time()
            job.note("Dispatched to " + " ".join(f"<{n}*{host}>" for host, n in job.slots.items()) + ";")
            self.running[job.id] = Execution(job, self._spool)

    def tenants(self, host: str) -> list[Job]:
        return [execution.job for execution in self.running.values() if host in execution.job.slots]

    def _place(self, job: Job) -> bool:
        request = job.submission.request
        slots: dict[str, int] = {}
        gpus: dict[str, list[int]] = {}
        for host in request.hosts:
            tenants = self.tenants(host)
            if tenants and any("-x" in other.submission.options for other in (job, *tenants)):
                continue
            free = SLOTS - sum(other.slots[host] for other in tenants)
            memory = MEMORY_MIB - sum(other.reserved_mib(other.slots[host]) for other in tenants)
            cards = [card for card in range(GPUS) if all(card not in other.gpus[host] for other in tenants)]
            # Without span[], LSF may scatter the slots. This one always does, so that a missing span shows.
            share = request.per_host or -(-request.slots // len(request.hosts))
            share = min(share, request.slots - sum(slots.values()))
            wanted = request.gpus * (share if request.gpus_per_slot else 1)
            if 0 < share <= free and job.reserved_mib(share) <= memory and wanted <= len(cards):
                slots[host], gpus[host] = share, cards[:wanted]
        if sum(slots.values()) < request.slots:
            return False
        job.slots, job.gpus = slots, gpus
        return True
