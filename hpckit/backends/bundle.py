"""Packs what a submission's folder holds: records, scripts, the supervisor, code and secrets."""

from __future__ import annotations

import io
import json
import re
import tarfile
from collections.abc import Iterator, Mapping
from typing import IO

from hpckit import schedulers, script, shell
from hpckit.backends import environments
from hpckit.backends.base import Order, Origin
from hpckit.plan.steps import Step
from hpckit.records import Record
from hpckit.schedulers.base import Scheduler

_RUNTIME = "backends/runtime"
_SHEBANG = "#!/usr/bin/env bash\n"

# What `preparation` calls.
LIBRARY = ("backends/commands.sh", "transfer/listing.sh", "transfer/snapshot.sh", "backends/prepare.sh")


def write(order: Order, stream: IO[bytes], *, whole: bool = False) -> None:
    """The bundle, as a tar stream. With `whole`, it doesn't count on code that the cluster has kept."""
    with tarfile.open(fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT, bufsize=1 << 16) as tar:
        if order.code and not isinstance(order.code, Origin):
            order.code.add_to(tar, "code", whole=whole)
        for name, text in _files(order):
            data = text.encode(errors="surrogateescape")
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o700 if name.endswith(".sh") else 0o600
            tar.addfile(member, io.BytesIO(data))


def preparation(order: Order, workdir: str, inputs: Mapping[str, str]) -> str:
    """Shell that turns the bundle on its input into a folder that is ready to run.

    `workdir` and the values of `inputs` are shell words.
    """
    record, number, code = order.record, order.submission.number, order.code
    earlier = f'"$workdir"/runs/{code.run.id}/submissions/{code.number}' if isinstance(code, Origin) else ""
    awaited = tuple(f"run:{run.id}/" for run in order.after)
    lines = [
        f"set_workdir {workdir}",
        f"run=$workdir/runs/{record.id}; home=$run/submissions/{number}",
        "receive",
        f"take_code {earlier}",
        "unpack" if number == 1 or (code and not earlier) else "",
        *(
            f"link_input {shell.quote(name)} {path} {'later' if order.plan.inputs[name].startswith(awaited) else ''}"
            for name, path in inputs.items()
        ),
        f"make_ready {' '.join(step.name for step in record.steps)}",
    ]
    return "\n".join(lines) + "\n"


def _files(order: Order) -> Iterator[tuple[str, str]]:
    plan, submission = order.plan, order.submission
    dialect = schedulers.dialect(plan.profile)
    steps = {batch.step: plan.step(batch.step) for batch in submission.batches}
    scripts = {name: script.render(step, plan.profile) for name, step in steps.items()}
    yield from ((f"{name}.sh", text) for name, text in scripts.items())
    yield from environments.files(order)
    supervisor = (
        f"{_RUNTIME}/processes.sh",
        f"{_RUNTIME}/sampling.sh",
        f"{_RUNTIME}/hooks.sh",
        f"schedulers/{dialect.name}.job.sh",
    )
    yield "supervise.sh", _SHEBANG + shell.source(*supervisor, f"{_RUNTIME}/supervise.sh")
    if any(map(_is_relayed, steps.values())):
        yield "relay.sh", _SHEBANG + shell.source(f"{_RUNTIME}/processes.sh", f"{_RUNTIME}/relay.sh")
    for name, sources in dialect.files.items() if isinstance(dialect, Scheduler) else ():
        yield name, _SHEBANG + shell.source(*sources)
    slots = [list(batch.slots()) for batch in submission.batches]
    for number, batch in enumerate(submission.batches):
        # The scheduler gets only the directives, and a line that starts the supervisor. So nothing that
        # a user wrote can be taken for a directive.
        yield f"{number}/script", script.header(scripts[batch.step])
        yield f"{number}/settings", _settings(order, steps[batch.step], sum(map(len, slots)))
        yield (
            f"{number}/slots",
            "".join(f"{index} {' '.join(map(str, points))}\n" for index, points in slots[number]),
        )
    if order.secrets:
        yield (
            "secrets",
            "".join(f"export {name}={shell.quote(value)}\n" for name, value in order.secrets.items()),
        )
    if submission.number == 1:
        yield "run.json", json.dumps(order.record.to_json()) + "\n"
    yield "submission.json", json.dumps(submission.to_json()) + "\n"  # Last: prepare.sh looks for it.


def _settings(order: Order, step: Step, job_count: int) -> str:
    profile, time = order.plan.profile, step.resources.time
    dialect = schedulers.dialect(profile)
    values = {
        "step": step.name,
        "own_folder": int(bool(step.sweep)),
        "gpus": step.resources.node_gpus,
        "limit": time.seconds if time else 0,
        "enforce_limit": int(bool(time) and not dialect.enforces_time),
        "notice": step.notice_seconds,
        "stop_signal": step.stop_signal or "",
        "relayed": "1" if _is_relayed(step) else "",
        "retries": step.retries,
        "retry_pause": step.retry_pause.seconds,
        "max_requeues": step.max_requeues,
        "binds": int(bool(step.environment.container) and not dialect.runs_containers),
        "job_count": job_count,
        "export HPCKIT_GIT_COMMIT": order.submission.git_commit,
    }
    lists = {
        "shell": profile.shell.split(),
        # A point gets no link to these, or it would write through to a file that all points share.
        "outputs": [
            "metrics.json",
            *(re.sub(r"^\.?/", "", output).partition("/")[0] for output in step.outputs),
        ],
        "needs": list(_needs(order, step)),
    }
    lines = [f"{name}={shell.quote(str(value))}" for name, value in values.items()]
    return "\n".join([*lines, *(f"{name}=({shell.join(words)})" for name, words in lists.items())]) + "\n"


def _needs(order: Order, step: Step) -> Iterator[str]:
    """For each step that has to complete first: its folder, its size, the oldest submission that counts, its name."""
    for name in step.needs:
        yield f"{_need(order.record, name)} step {name}"
    for run in order.after if not step.needs else ():
        yield from (f"{_need(run, other.name)} run {run.id}" for other in run.steps)


def _need(record: Record, step: str) -> str:
    submissions = [place.submission for (name, _), place in record.places().items() if name == step]
    return f"{record.id}/steps/{step} {len(submissions)} {min(submissions, default=1)}"


def _is_relayed(step: Step) -> bool:
    return bool(step.stop_signal) and step.launcher != "none"
