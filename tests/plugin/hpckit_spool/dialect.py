"""What spool refuses, its options, and the reply of `spool list`."""

import re

from hpckit_spool.options import SpoolOptions

from hpckit import State
from hpckit.plugin import Problem, QueueSnapshot, Scheduler, SchedulerStatus

_STATES = {"queued": State.PENDING, "running": State.RUNNING, "cancelled": State.CANCELLED}
_JOB = re.compile(r"^(\d+) (\d+) (\w+) (\S+) (\S+)$", re.MULTILINE)


class Spool(Scheduler):
    unsupported_keys = dict.fromkeys(
        (
            *(f"resources.{key}" for key in ("gpus", "gpus_per_node", "gpu_type", "memory", "memory_per_cpu")),
            *(f"resources.{key}" for key in ("nodelist", "constraint", "exclusive", "account", "qos")),
            "notify.when",
        ),
        "spool only takes turns",
    )
    enforces_time = False
    attach = "host"
    array_index_shell = "$SPOOL_INDEX"
    watch_interval = 0
    missing_grace_seconds = 5

    def problems(self, step, profile):
        yield from super().problems(step, profile)
        if (step.resources.nodes or 1) > 1:
            yield Problem("resources.nodes", "spool has one machine", "ask for one")

    def directives(self, step, profile):
        queue = step.resources.partition
        return [*([f"--queue {queue}"] if queue else []), *super().directives(step, profile)]

    def flags(self, step, profile, tag, indices):
        most = SpoolOptions.of(profile).at_once
        return [f"--array={','.join(map(str, indices or [0]))}", f"--at-once={min(step.max_parallel or most, most)}"]

    def parse_queue(self, reply):
        rows = {}
        for job_id, index, state, code, tag in _JOB.findall(reply):
            if state == "ended":
                status = SchedulerStatus(State.FAILED if int(code) else State.COMPLETED, job_id, exit_code=int(code))
            else:
                status = SchedulerStatus(_STATES[state], job_id)
            rows[tag, int(index)] = status
        return QueueSnapshot(rows, "" if "listed" in reply.split("\n") else reply.strip() or "no reply")

    def cancel_target(self, job_id, tag, index):
        return job_id if index is None else f"{job_id}.{index}"


DIALECT = Spool
