"""Says what a run was, from its record."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from hpckit import feedback
from hpckit.backends.base import require_own
from hpckit.config import layers, schema
from hpckit.plan import param_paths
from hpckit.plan.steps import Plan, Step
from hpckit.records import ORIGIN_LABEL, Submission
from hpckit.runs import stored_job
from hpckit.runs.run import Run
from hpckit.runs.selection import Selection

_OF_THE_RUN = (
    "id",
    "name",
    "cluster",
    "scheduler_id",
    "state",
    "exit_code",
    "reason",
    "dir",
    "created",
    "tags",
    "note",
)
# A step's other keys are listed as they were written.
_SHOWN_APART = {"name", "tags", "note", "code", "chdir", "inputs", "steps", "command", "script", "params", "sweep"}
_SHOWN_APART |= {"resources", "environment", "sweep_file"}


def describe(selection: Selection) -> dict[str, Any]:
    """What `show --json` prints."""
    record = selection.record
    require_own(record, "has no record of what it was", f"see `hpckit status {record.id}` and `hpckit why {record.id}`")
    *earlier, sent = stored_job.submissions_of(selection)
    if any((each.layers, each.args, each.code) != (sent.layers, sent.args, sent.code) for each in earlier):
        feedback.warn(f"this is run {record.id} as it was last resumed; some of its parts ran before that change")
    plan, whole = stored_job.plan(record, sent), Run(record, selection.step, selection.point).to_json()
    values = selection.jobs[0].params if selection.point is not None else None
    steps = [step for step in plan.steps if selection.step in (None, step.name)]
    job_file = stored_job.file_name(record)
    return {key: whole[key] for key in _OF_THE_RUN} | {
        "part": selection.reference.partition("/")[2] or None,
        "rerun_of": record.labels.get(ORIGIN_LABEL),
        "job_file": job_file and str(job_file),
        "chdir": plan.chdir or None,
        "code_folder": plan.code.root or None,
        **_submission(sent),
        "params": whole["params"],
        "inputs": _inputs(plan, selection),
        "steps": [_step(step, plan, values) for step in steps],
        "submissions": [{"created": each.created, **_submission(each)} for each in record.submissions if each.batches],
    }


def _inputs(plan: Plan, selection: Selection) -> dict[str, str]:
    """Of those that differ between points, a point has its own."""
    if selection.step is None or selection.point is None:
        return plan.inputs
    own = {
        name: plan.inputs[places[selection.point]] for name, places in plan.step(selection.step).point_inputs.items()
    }
    return {name: source for name, source in plan.inputs.items() if not name.startswith(f"{param_paths.FOLDER}/")} | own


def _submission(sent: Submission) -> dict[str, Any]:
    # Without a record of the flags: all that lay above the job file's own keys.
    above = {name: value for layer in sent.layers[2:] for name, value in layers.dotted_items(layer)}
    return {
        "submission": sent.number,
        "args": list(sent.args),
        "overrides": above if sent.overrides is None else dict(sent.overrides),
        "code": sent.code or None,
        "commit": sent.git_commit or None,
        "differs_from_commit": None if sent.uncommitted is None else bool(sent.uncommitted),
        "uncommitted": list(sent.uncommitted or ()),
    }


def _step(step: Step, plan: Plan, values: Mapping[str, str] | None) -> dict[str, Any]:
    """With a point's `values`, as that point had it."""
    trees = [plan.request.layers[0], plan.profile.defaults, *plan.request.layers[1:]]
    parts = [part for tree in trees for part in (tree, (tree.get("steps") or {}).get(step.name) or {})]
    written = schema.dump(layers.stack(layers.with_script_keys(parts)))
    sweep = step.sweep if values is None else None
    swept = {name: list(dict.fromkeys(map(str, step.values_of(name)))) for name in sweep.names} if sweep else {}
    params = {name: str(value) for name, value in {**step.params, **(values or {})}.items() if name not in swept}
    return {
        "name": step.name,
        "command": step.command or None,
        "script": step.script.path if step.script else None,
        "params": params,
        "sweep": swept,
        "points": len(step.points) if values is None else 1,
        "resources": _given(step.as_point.resources),
        "environment": _given(step.environment),
        "keys": {key: value for key, value in written.items() if key not in _SHOWN_APART and value is not None},
    }


def _given(section: Any) -> dict[str, Any]:
    """What differs from a section's defaults, as JSON."""
    found = {}
    for field in dataclasses.fields(section):
        if (value := _plain(getattr(section, field.name))) not in (None, "", [], {}) and value != _plain(field.default):
            found[field.name] = value
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    if dataclasses.is_dataclass(value) and any(field.metadata for field in dataclasses.fields(value)):
        return _given(value)
    return value if value is None or isinstance(value, int | float) else str(value)
