"""Runs whatever a run has left undone, and checks a stored job against what has changed since."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hpckit import feedback, importing
from hpckit.backends.base import EarlierCode, SubmitRequest
from hpckit.backends.status import reconcile
from hpckit.config import clusters, layers, schema
from hpckit.config.job import JOB_FILE
from hpckit.config.profile import Profile
from hpckit.config.request import Request, file_layers
from hpckit.config.schema import Problems, yaml_reader
from hpckit.config.schema.yaml_reader import Where
from hpckit.errors import HpckitError, InputError
from hpckit.importing import conversion, scripts
from hpckit.plan import cost, param_paths
from hpckit.plan.steps import Plan
from hpckit.records import CALLS_LABEL, HYDRA_LABEL, Job, Record, Submission
from hpckit.runs import allocations, finding, index, planning, preparing, stored_job, submitting
from hpckit.runs.selection import Selection
from hpckit.states import State

_NOT_OF_JOBS = {"version", "description", "notes", "ssh", "max_gpu_hours"}
_OF_CALLS = {"command", "script", "steps", "launcher", "params", "params_as", "sweep", "sweep_file", "samples", "array"}
_KILL_SECONDS, _ENDING_SECONDS = 4, 60


def resume(
    selection: Selection,
    overrides: Mapping[str, object],
    *,
    args: Sequence[str] | None,
    fresh_code: bool,
    from_step: str | None,
    yes: bool,
    allocation: Record | None = None,
) -> None:
    record = selection.record
    if key := next((key for key in overrides if key in ("tags", "note")), None):
        raise InputError(f"a resume doesn't change the run's {key}", f"use `hpckit annotate {record.id}` for that")
    if "name" in overrides:
        feedback.warn(f"--set name= renames only the scheduler's job; `hpckit annotate {record.id}` renames the run")
    record = _await_end(selection)
    if not stored_job.last_sent(record):
        raise HpckitError(f"run {record.id} never reached the scheduler", "submit its job file again")
    forced = _with_dependents(record, from_step) if from_step else set()
    undone = [job for job in selection.jobs if job.state is not State.COMPLETED or job.step in forced]
    if not undone:
        raise HpckitError(f"all of run {record.id} has completed", f"for a new run: hpckit rerun {record.id}")
    if allocation and allocation.node != record.node:
        raise InputError(
            f"run {record.id} stays on {record.node}, and allocation {allocation.id} is on {allocation.node}"
        )
    undone = _with_outdated(record, undone)
    stored = replace(stored_job.request(record), points_left=stored_job.counts(record, (job.step for job in undone)))
    plan = planned(record, stored.with_arguments(args), overrides, fresh_code, allocation)
    if plan.chdir != record.chdir:
        raise InputError("a resume can't change chdir", f"use `hpckit rerun {record.id}` for that")
    shapes = [
        [step._replace(outputs=(), needs_end=list(step.needs_end), unread={}) for step in steps]
        for steps in (map(submitting.describe, plan.steps), record.steps)
    ]
    if shapes[0] != shapes[1]:
        raise InputError("a resume can't change the run's steps or points", f"use `hpckit rerun {record.id}` for that")
    plan, secrets = preparing.prepare(plan, [plan.step(name) for name in {job.step for job in undone}])
    code = submitting.snapshot(plan) if fresh_code else earlier_code(record, plan, stored_job.latest(record))
    before = stored_job.plan(record) if overrides else plan
    _check_paths(record, before, plan, overrides)
    kept = _kept_inputs(before, plan, overrides)
    earlier = list(filter(None, map(index.get, record.submissions[0].after)))
    after = submitting.still_active(earlier, plan)
    request = SubmitRequest(record, plan, code, secrets, after, kept_inputs=kept, yes=yes)
    try:
        submitting.send(replace(request, allocation=allocation), undone)
    finally:  # An interrupted submit has left its intent there.
        selection.record = index.get(record.id) or record


def _await_end(selection: Selection) -> Record:
    """A kill takes a moment to show, and a job that is told to end gets time to save. Any other is an error."""
    whole, began = Selection(selection.record), time.monotonic()
    has_waited = False
    while whole.record.active:
        running = [job for job in whole.jobs if job.state is State.RUNNING]
        is_ending = bool(running) and all(map(reconcile.is_ending, running))
        if not running or time.monotonic() > began + (_ENDING_SECONDS if is_ending else _KILL_SECONDS):
            if is_ending:
                fix = f"resume it after `hpckit wait {whole.record.id}`"
                raise HpckitError(f"run {whole.record.id} has yet to end: {running[0].reason}", fix)
            raise HpckitError(f"run {whole.record.id} is still active", "wait for it, or cancel it first")
        if is_ending and not has_waited:
            feedback.note(f"Waiting for run {whole.record.id} to end: {running[0].reason}.")
            has_waited = True
        time.sleep(1)
        selection.record = whole.refresh(waiting=True).record
    return whole.record


def _check_paths(record: Record, before: Plan, plan: Plan, overrides: Mapping[str, object]) -> None:
    """The points' folders were set up for the old ones."""
    fix = f"use `hpckit rerun {record.id}` for that"
    pairs = list(zip(before.steps, plan.steps, strict=True))
    if name := next((name for old, new in pairs for name in old.point_inputs.keys() ^ new.point_inputs.keys()), None):
        raise InputError(f"inputs.{name}: a resume can't change whether it differs between points", fix)
    names = {name for key in overrides for name in key.split(".")}
    if "params" in names and "outputs" not in names and any(old.outputs != new.outputs for old, new in pairs):
        raise InputError("a resume can't change a param that `outputs` uses", fix)


def _kept_inputs(before: Plan, plan: Plan, overrides: Mapping[str, object]) -> set[str]:
    """One that a flag names is taken as it is now, even from the same path."""
    named = {key.partition(".")[2] for key in overrides if key.startswith("inputs.")}
    same = (name for name, source in plan.inputs.items() if before.inputs.get(name) == source)
    return set() if "inputs" in overrides else {name for name in same if param_paths.input_name(name) not in named}


def planned(
    record: Record, stored: Request, overrides: Mapping[str, object], fresh_code: bool, allocation: Record | None
) -> Plan:
    """`stored` is the run's job, or a part of it, on the cluster that is to run it."""
    if allocation and record.is_allocation:
        raise InputError(f"run {record.id} is an allocation itself", "leave out --in")
    if CALLS_LABEL in record.labels:
        _check_call(record, stored, overrides)
    if HYDRA_LABEL in record.labels and fresh_code:
        feedback.warn(
            f"run {record.id} keeps the config that Hydra composed for it, whatever the YAML files say now"
            "\n  to change that, launch the sweep again"
        )
    problems = Problems()
    request = allocations.moved(stored.overridden(overrides, problems), allocation)
    keeps_profile = stored.profile is record.profile
    for key in overrides:
        if key.partition(".")[0] == "code" and not fresh_code:
            problems.add(Where("--set"), key, "the code is frozen", "add --fresh-code")
    problems.check()
    if keeps_profile:
        _check_template(record)
    plan = planning.checked(planning.with_scripts(request, again=fresh_code))
    if not fresh_code:
        scripts.warn_of_changes(plan.request)
    if keeps_profile and (present := _present_profile(record)):
        cost.check(plan, present.max_gpu_hours)  # A cap that was set since holds too.
        _warn_if_profile_changed(record.profile, present)
    if fresh_code:
        _warn_if_job_file_changed(record, request)
        if isinstance(plan.code.root, str) and not any(key.partition(".")[0] == "code" for key in overrides):
            _check_fresh_folder(record, Path(plan.code.root))
    return plan


def _check_call(record: Record, stored: Request, overrides: Mapping[str, object]) -> None:
    """Its params only describe the pickled arguments, and its command knows how one launcher numbers the ranks."""
    changed = [key for key in overrides if key.partition(".")[0] in _OF_CALLS]
    launcher = schema.find(stored.merged, "launcher")
    changed += ["launcher"] if launcher and launcher.value != record.labels[CALLS_LABEL] else []
    if changed := changed + ["arguments"] * bool(stored.args):
        raise InputError(f"run {record.id} is a function call, whose {changed[0]} can't change", "make a new call")


def _check_template(record: Record) -> None:
    """A run remembers its template's path, but not its text."""
    if not record.profile.template:
        return
    template = Path(record.profile.template)
    if not template.is_file():
        raise InputError(f"run {record.id} needs its template, {template}", "put it back, or submit the job file")
    if template.stat().st_mtime > record.submissions[-1].created:
        feedback.warn(f"{template} has been saved since run {record.id} was submitted, and is used as it is now")


def _present_profile(record: Record) -> Profile | None:
    with suppress(InputError):  # It was given by its path, or is gone.
        if (present := clusters.load(record.profile.name)).same_cluster(record.profile):
            return present
    return None


def _warn_if_profile_changed(stored: Profile, present: Profile) -> None:
    then, now = (schema.dump(profile.tree) for profile in (stored, present))
    if keys := sorted(key for key in {*then, *now} - _NOT_OF_JOBS if then.get(key) != now.get(key)):
        feedback.warn(
            f"the profile {stored.name} has changed ({', '.join(keys)}), but a run keeps the one that it had\n"
            "  submit the job file to use the new one"
        )


def _check_fresh_folder(record: Record, root: Path) -> None:
    """In a second checkout, the files at hand are not the ones that are shipped."""
    fix = "--set code=. ships this folder"
    if not root.is_dir():
        raise InputError(f"run {record.id} took its code from {root}, which this machine lacks", fix)
    if not Path(finding.working_directory() or root).is_relative_to(root.resolve()):
        feedback.warn(f"--fresh-code ships {root}, where the run's code came from; {fix}")


def earlier_code(record: Record, plan: Plan, sent: Submission) -> EarlierCode | None:
    """That submission's frozen code. Says so if this machine's files have changed since."""
    if not sent.batches:
        raise HpckitError(f"run {record.id} never reached the cluster, so its code isn't there", "add --fresh-code")
    if not sent.code or plan.chdir:
        return None
    with suppress(HpckitError):  # The folder may be on another machine.
        if (present := submitting.snapshot(plan)) and present.id != sent.code:
            feedback.warn(f"the files in {present.root} differ from the frozen code that runs; --fresh-code ships them")
    return EarlierCode(record, sent.number)


def _with_dependents(record: Record, first: str) -> set[str]:
    """A step, and all that need it."""
    if first not in (names := [step.name for step in record.steps]):
        raise InputError(f"run {record.id} has no step {first}", f"its steps are {', '.join(names)}")
    found = {first}
    for step in record.steps:
        if found.intersection([*step.needs, *step.needs_end]):
            found.add(step.name)
    return found


def _with_outdated(record: Record, undone: Sequence[Job]) -> list[Job]:
    """A step that has followed another's end runs again with it, or its result would be that of the earlier try."""
    keys, again = {job.key for job in undone}, {job.step for job in undone}
    outdated: set[str] = set()
    for step in record.steps:
        if again.intersection(step.needs_end) or outdated.intersection([*step.needs, *step.needs_end]):
            outdated.add(step.name)
    more = [job for job in record.jobs if job.step in outdated and job.state is State.COMPLETED and job.key not in keys]
    if names := dict.fromkeys(job.step for job in more):
        feedback.note(f"These steps run again too, since they follow the end of one that does: {', '.join(names)}")
    keys.update(job.key for job in more)
    return [job for job in record.jobs if job.key in keys]


def _warn_if_job_file_changed(record: Record, stored: Request) -> None:
    """Whoever ships fresh code expects a fresh job file with it. `stored` is the stored job, with its overrides."""
    if not ((path := stored_job.file_name(record)) and path.is_file()):
        return
    try:
        keys = _changed_keys(path, stored)
    except InputError:
        keys = ["it has errors"]
    if keys:
        feedback.warn(
            f"{path} has changed ({', '.join(keys)}), but --fresh-code doesn't read it again\n"
            "  the job runs as it was submitted: change it with --set, or submit the file"
        )


def _changed_keys(path: Path, stored: Request) -> list[str]:
    """The keys that the file gives other values than at the submit, unless an override has followed suit."""
    if importing.is_script(path):
        if importing.named_scripts(stored):  # It is read again. An earlier release kept only its conversion.
            return []
        with feedback.Context(feedback.Muted()):  # The submit has said what the script loses.
            folder = Path(stored.layers[0]["code"]["root"].value)
            node = conversion.convert(path, stored.profile).document(folder)
    else:
        node = yaml_reader.read(path)
    written = file_layers(schema.checked(JOB_FILE, node), stored.profile)
    now, then, overridden = (
        dict(layers.dotted_items(schema.dump(layers.stack(map(scripts.as_paths, trees)))))
        for trees in ((stored.layers[0], *written), stored.layers[: len(written) + 1], stored.layers)
    )
    return sorted(key for key in now | then if now.get(key) not in (then.get(key), overridden.get(key)))
