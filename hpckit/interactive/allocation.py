"""The ordinary runs that the live commands submit, and how they are found again."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from hpckit import backends, feedback, schedulers, script, shell
from hpckit.config import clusters, schema
from hpckit.config.profile import Profile
from hpckit.config.request import Request
from hpckit.errors import HpckitError, InputError
from hpckit.interactive import job_source
from hpckit.plan import param_paths
from hpckit.plan.steps import Plan, Step
from hpckit.records import INTERACTIVE_LABEL, Record
from hpckit.runs import index, planning, polling, stored_job, submitting
from hpckit.runs.run import Run

_DEFAULT_TIMES = ("4h", "1h")  # A site's own default may be 15 minutes, and nobody could warn of its end.
_VM_SECONDS = 4 * 3600
# A job file gives its resources and environment. What it would run, and how often, is set aside.
_SET_ASIDE = (
    *("launcher", "launcher_args", "sweep", "array", "max_parallel", "points_per_job", "points_at_once"),
    *("steps", "outputs", "metrics", "samples", "sweep_seed", "sweep_file", "params_as"),
    *("rank_wrapper", "retries", "retry_pause", "max_requeues", "stop_signal", "stop_notice", "keep_alive"),
)


class InteractiveRequest(NamedTuple):
    """The flags of `jupyter`, `ide` or `shell`. `resolve` reads them into a `Request`, which `--stop` may not need."""

    file: str | None = None
    cluster: str | None = None
    overrides: Mapping[str, object] = {}
    folder: str | None = None  # To work in, on the cluster.
    yes: bool = False  # Don't ask before making a VM.

    def resolve(self) -> Request:
        return job_source.read(self.file, self.cluster, self.overrides)

    def resolve_quietly(self) -> Request:
        """For a command that starts no job, to which it doesn't matter what of the file counts."""
        with feedback.Context(feedback.Muted()):
            return self.resolve()

    def in_place(self, asked: Request) -> "InteractiveRequest":
        """With the job's `chdir` as the folder, unless one was named."""
        chdir = schema.find(asked.merged, "chdir")
        return self._replace(folder=chdir.value.path) if chdir and not self.folder else self


def plan_service(asked: Request, name: str, program: shell.Program, call: str) -> Plan:
    """A job that runs `call`, which the program defines."""
    backend = backends.connect(asked.profile)
    if not backend.attach:
        raise InputError(f"hpckit has no way into a running job on {asked.profile.name}", "use `hpckit submit`")
    keys: dict[str, object] = {
        **dict.fromkeys(_SET_ASIDE),
        "name": name,
        "command": ["bash", "-c", program.text() + call],
    }
    settled = param_paths.unswept_inputs(asked)
    if unsettled := [
        name for name, found in (asked.merged.get("inputs") or {}).items() if found and name not in settled
    ]:
        feedback.note(f"These inputs depend on a point or a step, and are left out: {', '.join(unsettled)}")
        keys["inputs"] = dict.fromkeys(unsettled)
    asked = asked.with_layer({**keys, "environment": {"after": None}})
    has_time = schema.find(asked.merged, "resources.time")
    # The profile's limit is meant for batch jobs, and a VM that someone forgets is billed for all of it.
    is_default = has_time and has_time == schema.find(asked.profile.defaults, "resources.time")
    if backend.machines and has_time and is_default and has_time.value.seconds > _VM_SECONDS:
        asked = asked.with_layer({"resources": {"time": f"{_VM_SECONDS}s"}})
    needs_time = schedulers.dialect(asked.profile.scheduler).enforces_time and not (has_time or asked.allocation)
    for limit in _DEFAULT_TIMES if needs_time else ():
        with suppress(InputError):
            return planning.checked(asked.with_layer({"resources": {"time": limit}}))
    return planning.checked(asked)


def in_environment(step: Step, profile: Profile, argv: tuple[str, ...]) -> str:
    """A command for the step's modules, venv or container. Its own set-up lines are left out: they may do anything."""
    environment = replace(step.environment, setup=(), after=(), secrets=())
    bare = replace(
        step, environment=environment, command=argv, args=(), launcher="none", params_as="none", point_inputs={}
    )
    return f"{profile.shell} -c {shell.quote(script.render(bare, profile))}"


def submit(plan: Plan, yes: bool = False, held: Record | None = None, /, **labels: str) -> Run:
    run = Run(submitting.start(plan, labels={INTERACTIVE_LABEL: plan.name, **labels}, yes=yes, allocation=held))
    limit = plan.steps[0].resources.time
    feedback.note(f"Submitted {run.name} to {run.cluster} as run {run.id}{f', for {limit}' if limit else ''}.")
    return run


def active(kind: str, profile: Profile) -> list[Record]:
    """The cluster's runs of this kind, the newest first. They may have come from another machine."""
    known = [record for record in _indexed(kind) if record.profile.same_cluster(profile)]
    polled = polling.poll(profile, known, discover=True)
    return [record for record in polled if record.active and record.labels.get(INTERACTIVE_LABEL) == kind]


def candidates(kind: str, request: InteractiveRequest) -> list[Record]:
    """The runs that `--stop` may mean: those on the cluster that was named, or else all that this machine knows."""
    if request.cluster or request.file:
        return active(kind, request.resolve_quietly().profile)
    known = polling.poll_all(_indexed(kind))
    return [record for record in known if record.active] if known else active(kind, clusters.load(None))


def reattach(record: Record, plan: Plan, request: InteractiveRequest, stop_command: str = "") -> Run:
    machines = backends.connect(record.profile).machines
    if machines and machines.is_leaving(record, record.jobs[0]):
        problem = f"run {record.id} was asked to stop, and its VM goes once it has uploaded its files"
        raise HpckitError(problem, f"`hpckit cancel {record.id}` waits for that; then start a new session")
    feedback.note(f"Going back to run {record.id}.")
    old, new = stored_job.plan(record).step(plan.steps[0].name), plan.steps[0]
    if (request.file or request.overrides) and (old.resources, old.environment) != (new.resources, new.environment):
        stop_command = stop_command or f"hpckit {plan.name} --stop"
        feedback.warn(f"it keeps the settings that it started with; for others, `{stop_command}` first")
    return Run(record)


def exclusive(kind: str, profile: Profile) -> AbstractContextManager[None]:
    """Two commands that start together must not each queue a job."""
    return waiting_for_lock(f"{kind}-{hashlib.sha256(profile.address.encode()).hexdigest()[:12]}")


@contextmanager
def waiting_for_lock(name: str) -> Iterator[None]:
    while True:
        with index.lock(name, keep=True) as locked:
            if locked:
                yield
                return
        time.sleep(0.3)


def _indexed(kind: str) -> list[Record]:
    return [record for record in index.runs(active=True) if record.labels.get(INTERACTIVE_LABEL) == kind]
