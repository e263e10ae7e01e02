"""The stand-in's mbatchd: it keeps the queue moving, and answers the commands over a socket."""

import json
import os
import select
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from . import control, job_output, job_reports, site_reports
from .batch import BatchSystem
from .call import CommandCall, NeedsInput
from .jobs import Job
from .site import CommandError, Settings

TICK = 0.15


def granted(batch: BatchSystem, call: CommandCall) -> None:
    """Not one of LSF's commands: it tells a test what a job was really given."""
    job = batch.find(call.argv[1], history=True)[0]
    reserved = sum(job.reserved_mib(slots) for slots in job.slots.values())
    facts = {"slots": job.slots, "gpus": job.gpus, "options": job.submission.options}
    call.stdout.append(
        json.dumps({**facts, "reserved_mib": reserved, "limit_mib": job.limit_mib(batch.site.limit_per)})
    )


COMMANDS: dict[str, Callable[[BatchSystem, CommandCall], None]] = {
    command.__name__: command
    for command in (
        *(control.bsub, control.bmod, control.bkill, control.brequeue, control.bresume, control.preempt, granted),
        *(job_reports.bjobs, job_reports.bhist, job_output.bpeek),
        *(site_reports.bqueues, site_reports.bhosts, site_reports.lshosts, site_reports.lsid),
    )
}


def answer(batch: BatchSystem, call: CommandCall) -> dict[str, object]:
    if batch.site.down and call.argv[0] != "bhist":  # bhist reads the event log, and needs no daemon.
        old = "batch system daemon not responding ... still trying"
        return {"down": old if batch.site.openlava else "LSF is down. Please wait ..."}
    try:
        COMMANDS[call.argv[0]](batch, call)
    except NeedsInput as need:
        return {"needs": str(need)}
    except CommandError as refusal:
        call.complain(str(refusal), refusal.status)
    except Exception:
        call.complain(f"The LSF stand-in has a fault:\n{traceback.format_exc()}", 70)
    return {"stdout": call.stdout, "stderr": call.stderr, "status": None if call.awaits else call.status}


class Waiter:
    """A `bsub -I` or `bsub -K` that stays until its job ends."""

    def __init__(self, job: Job, connection: socket.socket, stream: TextIO) -> None:
        self.job, self._connection, self._stream = job, connection, stream
        self._announced = False

    def update(self, batch: BatchSystem) -> bool:
        """Tell the client the news. False once there will be no more."""
        job = self.job
        left = bool(select.select([self._connection], [], [], 0)[0])
        if left and job.submission.terminal and not job.finished:
            batch.kill(job, "TERM_OWNER")
        with suppress(OSError):
            if job.slots and not self._announced:
                self._announced = True
                _send(self._stream, {"stderr": [f"<<Starting on {next(iter(job.slots))}>>"]})
            if job.finished:
                _send(self._stream, {"status": 255 if job.exit_code is None else job.exit_code})
        if job.finished and job.submission.terminal:
            os.close(job.submission.terminal)
            job.submission.terminal = None
        return not job.finished


def _send(stream: TextIO, message: dict[str, object]) -> None:
    print(json.dumps(message), file=stream, flush=True)


def serve(folder: Path) -> None:
    batch = BatchSystem(folder / "spool")
    waiters: list[Waiter] = []
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(folder / "spool" / "socket"))
    listener.listen(200)
    due = 0.0
    while True:
        is_idle = not waiters and all(job.finished for job in batch.jobs())
        waiting = select.select([listener], [], [], None if is_idle else max(0, due - time.monotonic()))[0]
        batch.site = Settings(**json.loads((folder / "settings.json").read_text()))
        if waiting:
            with suppress(OSError, ValueError):  # A client may be killed at any moment.
                waiters += _serve_one(batch, listener.accept()[0])
        if time.monotonic() >= due:
            batch.tick()
            waiters = [waiter for waiter in waiters if waiter.update(batch)]
            due = time.monotonic() + TICK


def _serve_one(batch: BatchSystem, connection: socket.socket) -> list[Waiter]:
    connection.settimeout(30)
    _, terminals, _, _ = socket.recv_fds(connection, 1, 1)
    stream = connection.makefile("rw")
    call = CommandCall(**json.loads(stream.readline()), terminal=terminals[0] if terminals else None)
    _send(stream, answer(batch, call))
    if call.awaits:
        return [Waiter(batch.submissions[call.awaits].jobs[0], connection, stream)]
    stream.close()
    connection.close()
    return []


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
