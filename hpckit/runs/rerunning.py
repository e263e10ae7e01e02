"""Makes a new run from a stored job: all of it or a part, on its own cluster or another."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from hpckit import backends, feedback, importing
from hpckit.backends.staging import inputs
from hpckit.config import layers, schema
from hpckit.config.annotations import Annotations
from hpckit.config.profile import Profile
from hpckit.config.request import Request
from hpckit.errors import HpckitError, InputError
from hpckit.importing import scripts
from hpckit.plan import param_paths
from hpckit.plan.steps import Plan
from hpckit.records import CALLS_LABEL, CHAINS_LABEL, HYDRA_LABEL, ORIGIN_LABEL, POINT_LABEL, JobKey, Record, Submission
from hpckit.runs import finding, resubmitting, stored_code, stored_job, submitting
from hpckit.runs.selection import Selection
from hpckit.transfer.code.snapshot import Snapshot, StoredSnapshot

# The others say where things lie on the run's own cluster.
_PORTABLE_LABELS = (finding.SUBMITTED_IN, finding.JOB_FILE, CALLS_LABEL, HYDRA_LABEL, CHAINS_LABEL, POINT_LABEL)


def rerun(
    selection: Selection,
    overrides: Mapping[str, object],
    *,
    args: Sequence[str] | None,
    annotations: Annotations,
    profile: Profile | None,
    fresh_code: bool,
    yes: bool,
    allocation: Record | None,
) -> Record:
    record = selection.record
    sent = stored_job.latest(record) if selection.step is None else stored_job.submissions_of(selection)[-1]
    request = _narrowed(stored_job.request_of(selection, sent), selection)
    is_moved = bool(profile and not profile.same_cluster(record.profile))
    if is_moved and (record.interactive or record.is_allocation):
        raise InputError(f"run {record.id} is a live session, which can't move", "start a new one on that cluster")
    if profile:
        request = _on_cluster(request, record, profile, fresh_code)
    plan = resubmitting.planned(
        record, request.with_arguments(args).annotated(annotations), overrides, fresh_code, allocation
    )
    if record.chdir and isinstance(plan.code.root, str) and not fresh_code:
        raise InputError(f"run {record.id} worked in {record.chdir}, and has no frozen code", "add --fresh-code")
    labels = inputs.labels_as_of(record.labels, sent.number)
    labels = {key: value for key, value in labels.items() if key in _PORTABLE_LABELS or not is_moved}
    labels[ORIGIN_LABEL] = selection.reference
    if selection.point is not None and selection.jobs[0].params:
        labels[POINT_LABEL] = f"{selection.step} {selection.point}"
        labels |= _own_uploads(record, sent, selection.jobs[0].key, labels)
    with ExitStack() as stack:
        code = None if fresh_code else resubmitting.earlier_code(record, plan, sent)
        moved = _fetched(record, sent, plan, stack) if code and is_moved else None
        return submitting.start(
            plan, earlier_code=moved or code, labels=labels, yes=yes, allocation=allocation, calls=_calls(record)
        )


def _own_uploads(record: Record, sent: Submission, job: JobKey, labels: Mapping[str, str]) -> dict[str, str]:
    """The labels of a point's own inputs, by the names that its rerun gives them, so that a change is noticed."""
    if not any(key.startswith(f"input {param_paths.FOLDER}/") for key in labels):
        return {}  # That spares planning the whole sweep.
    step, point = job
    places = stored_job.plan(record, sent).step(step).point_inputs
    return {f"input {name}": upload for name, each in places.items() if (upload := labels.get(f"input {each[point]}"))}


def _narrowed(request: Request, selection: Selection) -> Request:
    """Of a part, with the steps that it needs, since a new run has none of their files."""
    record = selection.record
    keys: dict[str, object] = {}
    name = record.name
    if selection.step is not None:
        # A name stands for its latest run, and so the sweep has to keep its own.
        suffix = "-" + selection.reference.partition("/")[2].replace("/", "-")
        name = name[: 100 - len(suffix)] + suffix if len(record.jobs) > 1 else name
        kept = {selection.step}
        for step in reversed(record.steps):
            kept.update([*step.needs, *step.needs_end] if step.name in kept else ())
        if needed := [step.name for step in record.steps if step.name in kept - {selection.step}]:
            feedback.note(f"These steps run again too, since {selection.step} needs them: {', '.join(needed)}")
        steps: dict[str, object] = {step.name: None for step in record.steps if step.name not in kept}
        if selection.point is not None and not selection.jobs[0].params:
            index = {"array": str(selection.point)}
            steps |= {selection.step: index} if request.merged.get("steps") else {}
            keys |= {} if request.merged.get("steps") else index
        keys |= {"steps": steps} if steps else {}
    named = schema.find(layers.stack(layers.with_script_keys(request.layers)), "name")
    keys |= {} if named and named.value == name else {"name": name}
    return request.with_layer(keys) if keys else request


def _on_cluster(request: Request, record: Record, profile: Profile, fresh_code: bool) -> Request:
    if request.files is None:
        later = dict(layers.dotted_items(schema.dump(layers.stack(request.layers[2:]))))
        more = f"\n  these may be from the entry for {record.profile.name}, and go along: {', '.join(later)}"
        feedback.warn(
            f"run {record.id} has no record of its job file's `clusters`, so no entry for {profile.name} holds"
            + (more if later else "")
        )
    moved = request.on_cluster(profile)
    if profile.scheduler == record.profile.scheduler or fresh_code or not any(importing.named_scripts(moved)):
        return moved
    # Its directives have to be read for the other scheduler.
    if changed := scripts.changed(moved):
        raise InputError(f"{changed[0]} has changed since run {record.id}", "add --fresh-code to move it as it is now")
    return scripts.frozen(moved, again=True)


def _calls(record: Record) -> bytes:
    if CALLS_LABEL not in record.labels:
        return b""
    with backends.connect(record.profile).open_folder(record) as folder:
        if not (archive := folder.read_calls()):
            raise HpckitError(
                f"the arguments of run {record.id} are gone from {record.profile.name}", "make a new call"
            )
    return archive


def _fetched(record: Record, sent: Submission, plan: Plan, stack: ExitStack) -> Snapshot:
    files = stack.enter_context(stored_code.files(record, sent))
    return StoredSnapshot(files, str(plan.code.root), sent.git_commit, sent.uncommitted, plan.profile.address)
