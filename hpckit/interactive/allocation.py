"""The ordinary runs that the live commands submit, and how they are found again."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from hpckit import backends, feedback, schedulers, script, shell
from hpckit.backends.base import Backend
from hpckit.config import clusters, layers, request, schema
from hpckit.config.document import Where
from hpckit.config.job import OVERRIDES
from hpckit.config.profile import Profile
from hpckit.config.request import Request
from hpckit.errors import InputError
from hpckit.interactive import visit
from hpckit.plan.steps import Plan, Step
from hpckit.records import Record
from hpckit.runs import index, planning, polling, submitting
from hpckit.runs.run import Run

LABEL = "live"
_DEFAULT_TIMES = ("4h", "1h")  # A site's own default may be 15 minutes, and nobody could warn of its end.
# A job file gives its resources and environment. What it would run, and how often, is set aside.
_SET_ASIDE = (
    *("launcher", "launcher_args", "sweep", "array", "max_parallel", "points_per_job", "steps", "outputs"),
    *("retries", "max_requeues", "stop_signal", "stop_notice"),
)


class Wish(NamedTuple):
    """What the user typed."""

    file: str | None = None
    cluster: str | None = None
    overrides: Mapping[str, object] = {}

    def read(self) -> Request:
        job = request.job_document(self.file or {"code": False})
        return request.read(job, cluster=self.cluster, overrides=self.overrides)


def plan(asked: Request, name: str, sources: tuple[str, ...], call: str) -> Plan:
    """A job that runs `call`, with these shell files of the package before it."""
    if type(backends.connect(asked.profile)).enter is Backend.enter:
        raise InputError(f"hpckit has no way into a running job on {asked.profile.name}", "use `hpckit submit`")
    text = shell.source("interactive/service.sh", *sources) + call
    keys = {**dict.fromkeys(_SET_ASIDE), "name": name, "command": ["bash", "-c", text]}
    asked = overridden(asked, {**keys, "environment": {"after": None}})
    has_time = schema.find(layers.stack([asked.profile.defaults, *asked.layers]), "resources.time")
    for limit in () if has_time or not schedulers.dialect(asked.profile).enforces_time else _DEFAULT_TIMES:
        with suppress(InputError):
            return planning.checked(overridden(asked, {"resources": {"time": limit}}))
    return planning.checked(asked)


def in_environment(step: Step, profile: Profile, argv: tuple[str, ...]) -> str:
    """A command for the step's modules, venv or container. Its own set-up lines are left out: they may do anything."""
    environment = replace(step.environment, setup=(), after=(), secrets=())
    bare = replace(step, environment=environment, command=argv, args=(), launcher="none")
    return f"{profile.shell} -c {shell.quote(script.render(bare, profile))}"


def submit(made: Plan, **labels: str) -> Run:
    run = Run(submitting.start(made, labels={LABEL: made.name, **labels}))
    limit = made.steps[0].resources.time
    feedback.note(f"Submitted {run.name} to {run.cluster} as run {run.id}{f', for {limit}' if limit else ''}.")
    return run


def active(kind: str, profile: Profile) -> list[Record]:
    """The cluster's runs of this kind, the newest first. They may have come from another machine."""
    known = [record for record in _indexed(kind) if record.profile.address == profile.address]
    found = polling.poll(profile, known, discover=True)
    return [record for record in (*known, *found) if record.active and record.labels.get(LABEL) == kind]


def candidates(kind: str, wish: Wish) -> list[Record]:
    """The runs that `--stop` may mean: those on the cluster that was named, or else all that this machine knows."""
    if wish.cluster or wish.file:
        return active(kind, wish.read().profile)
    known = _indexed(kind)
    polling.poll_all(known)
    return [record for record in known if record.active] if known else active(kind, clusters.load(None))


def reattach(record: Record, made: Plan, wish: Wish) -> Run:
    feedback.note(f"Going back to run {record.id}.")
    old, new = visit.stored_step(record, made.steps[0].name), made.steps[0]
    if (wish.file or wish.overrides) and (old.resources, old.environment) != (new.resources, new.environment):
        feedback.warn(f"it keeps the settings that it started with; for others, `hpckit {made.name} --stop` first")
    return Run(record)


@contextmanager
def alone(kind: str, profile: Profile) -> Iterator[None]:
    """Two commands that start together must not each queue a job."""
    name = f"{kind}-{hashlib.sha256(profile.address.encode()).hexdigest()[:12]}"
    while True:
        with index.submitting(name) as locked:
            if locked:
                yield
                return
        time.sleep(0.3)


def _indexed(kind: str) -> list[Record]:
    return [record for record in index.select("active") if record.labels.get(LABEL) == kind]


def overridden(asked: Request, keys: Mapping[str, object]) -> Request:
    return replace(asked, layers=(*asked.layers, schema.load(OVERRIDES, dict(keys), Where(asked.source))))
