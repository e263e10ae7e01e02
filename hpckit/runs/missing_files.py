"""Says why a job didn't get a file that it has missed, where this machine or the run's shared folder has it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from hpckit import backends, feedback, shell
from hpckit.backends.files.sharing import Patterns
from hpckit.diagnosis.missing import ANY_MODULE
from hpckit.diagnosis.rules import Finding
from hpckit.errors import HpckitError
from hpckit.plan.steps import Plan
from hpckit.records import Job, Record
from hpckit.runs import index
from hpckit.transfer.code import project

_SYSTEM = re.compile(r"/(s?bin|dev|etc|lib\w*|opt|proc|sys|usr)(/|$)")
_MOST_PATHS = 8


def explain(record: Record, plan: Plan, job: Job, paths: Sequence[str]) -> Finding | None:
    """`paths`: as `diagnosis.missing` gives them."""
    for path in paths[:_MOST_PATHS]:
        is_input = any(PurePosixPath(path).is_relative_to(name) for name in plan.inputs)
        if path in (".", "..") or is_input or _SYSTEM.match(path):
            continue
        with suppress(OSError, HpckitError):  # The log's own finding still stands.
            if found := _withheld(record, job, path) or _unshipped(record, plan, job, path):
                return found
    return None


def _withheld(record: Record, job: Job, path: str) -> Finding | None:
    step = record.step(job.step)
    if not step.sweep or path.startswith(("/", "../")):
        return None
    outputs = Patterns.of(step.outputs).outputs
    names = [path, *(f"{folder}/" for folder in PurePosixPath(path).parents[:-1])]
    if not any(re.search(outputs, name) for name in names):
        return None
    is_shared = _is_in_shared_folder(record, path)
    if is_shared is False or (is_shared is None and not step.needs):
        return None
    where = "is in the run's shared folder" if is_shared else "may have been made by an earlier step"
    return Finding(
        f"{path} {where}, but `outputs` names it, so the point was to make it and got no copy",
        f"read it as $HPCKIT_SHARED_DIR/{path}, or give this step `outputs` of its own that leave it out",
    )


def _unshipped(record: Record, plan: Plan, job: Job, path: str) -> Finding | None:
    has_code = isinstance(plan.code.root, str)
    root = Path(str(plan.code.root)).resolve() if has_code else Path.cwd()
    if path.endswith(ANY_MODULE):
        path = path.removesuffix(ANY_MODULE)
        if not any((root / path).glob("*.py")):
            return None
    file = Path(os.path.normpath(root / path))
    # Where the job sees this machine's files, it would have found one by its whole path.
    if not file.exists() or (path.startswith("/") and record.dir and Path(record.dir).exists()):
        return None
    here = f"{path} is on this machine"
    for name, source in plan.inputs.items():
        if source.startswith("local:") and file.is_relative_to(given := source.removeprefix("local:")):
            known_as = PurePosixPath(name, *file.relative_to(given).parts)
            return Finding(f"{here}, but `inputs` gives it to the job as {known_as}", "open it by that name")
    if not file.is_relative_to(root):
        fix = f"list it as `inputs: {{{file.name}: local:{file}}}`, open it as {file.name}, and submit again"
        return Finding(f"{here}, but wasn't shipped: it is outside the code folder, {root}", fix)
    name = file.relative_to(root).as_posix()
    if path.startswith("/"):
        return Finding(f"{here}, and the job's copy of the code lies elsewhere", f"open it as {name}")
    as_input = f"`inputs: {{{name}: ./{name}}}`"
    if not has_code:
        return Finding(f"{here}, but wasn't shipped: `code` is false", f"set `code: .`, or list it as {as_input}")
    if why := _why_left_out(plan, root, file):
        fixes = {
            project.EXCLUDED: f"take it out of code.exclude, or list it as {as_input}, and submit again",
            project.PRIVATE: "name the variables that it sets under environment.secrets, and submit again",
            project.ENVIRONMENT: "let environment.install build one on the cluster",
        }
        fix = fixes.get(why, f"add `code: {{include: [{name}]}}`, or for data {as_input}, and submit again")
        return Finding(f"{here}, but wasn't shipped: {why}", fix)
    if file.stat().st_ctime <= _shipped_at(record, job) or (is_shared := _is_in_shared_folder(record, name)):
        return None
    cause = "wasn't shipped: it was made" if is_shared is False else "it was made or changed"
    return Finding(f"{here}, but {cause} after the submit", f"`hpckit resume {record.id} --fresh-code` ships it")


def _why_left_out(plan: Plan, root: Path, file: Path) -> str | None:
    with feedback.Context(feedback.Muted()):
        left_out = project.Project(root, include=plan.code.include, exclude=plan.code.exclude).left_out
    # A link may have been shipped without what it leads to.
    places = (place for each in (file, file.resolve()) for place in (each, *each.parents) if root in place.parents)
    names = (place.relative_to(root).as_posix() + end for place in places for end in ("", "/"))
    return next(filter(None, map(left_out.get, names)), None)


def _shipped_at(record: Record, job: Job) -> float:
    """A resume or a rerun takes the code of an earlier submission."""
    own = next(each for each in record.submissions if each.number == record.array_slots()[job.key].submission)
    runs = [record, *index.runs(name=record.name, limit=50)]
    return min(each.created for run in runs for each in run.submissions if each.code == own.code)


def _is_in_shared_folder(record: Record, path: str) -> bool | None:
    """None: that can't be told, or would take a task on the cluster."""
    backend = backends.connect(record.profile)
    if not (backend.shell and backend.shell.on_login_node and record.dir):
        return None
    script = f"cd {shell.quote(record.dir)}/shared || exit 2\n[ -e {shell.quote(f'./{path}')} ]"
    return {0: True, 1: False}.get(backend.transport(record).run(script).status)
