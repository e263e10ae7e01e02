"""Submits calls as runs of one job."""

import os
import re
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpckit import feedback, registry, schedulers, shell
from hpckit.backends.base import EarlierCode
from hpckit.config import layers, schema
from hpckit.config.request import Request
from hpckit.errors import HpckitError, InputError
from hpckit.formatting import show_names
from hpckit.plan import preparation
from hpckit.plan.steps import Plan, Step
from hpckit.records import CALLS_LABEL, HYDRA_LABEL, Record
from hpckit.runs import allocations, finding, planning, submitting
from hpckit.runs.calls import archive, imports, labels, pickling, script
from hpckit.runs.calls.pickling import Call
from hpckit.runs.planning import ClusterName, JobSource
from hpckit.runs.run import Run, find_allocation
from hpckit.runtime.call.running import IMPORTING
from hpckit.transfer.code.snapshot import Snapshot

_ARCHIVE = '"$HPCKIT_RUN_DIR/submissions/1/calls"'
_CHECK = f"python3 {_ARCHIVE} check . 0 0"
_NOT_OF_CALLS = ("script", "steps", "sweep", "sweep_file", "samples", "array")
_OF_MAPS = ("max_parallel", "points_per_job", "points_at_once")
_MPI_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "JSM_NAMESPACE_RANK")
_MOST_LABELLED = 1000  # Each point's script has the params of all.
_MAKE_IT_IMPORTABLE = f"`def` it at the top of a file, pass its settings as arguments, and submit under {script.GUARD}"


def read(
    job: JobSource | None, keys: Mapping[str, object], cluster: ClusterName, inside: Run | str | None
) -> tuple[Request, Record | None]:
    """The job, and the allocation that it is to run in."""
    if "command" in keys or (isinstance(job, Mapping) and "command" in job):
        raise InputError("command: the function takes its place", "leave it out; `hpckit.submit` runs a command")
    if "max_workers" in keys or isinstance(job, int):
        raise InputError(
            "max_workers: a cluster has no workers", "max_parallel limits how many jobs of a map run at once"
        )
    if old := next(
        (key for key in keys if re.fullmatch(r"folder|timeout_min|mem_gb|(gpus|tasks)_per_node", key)), None
    ):
        fix = 'write it as in a job file, such as resources={"time": "60m", "gpus_per_node": 1}'
        raise InputError(f"{old}: unknown key", f'{fix}; see "Coming from submitit" in docs/functions.md')
    if job is None or isinstance(job, Mapping):
        job, keys = ({**job}, keys) if job else (keys, {})
    held = find_allocation(inside, cluster)
    asked = planning.read(job, held.profile if held and not cluster else cluster, None, queues=True)
    return asked.with_keys(keys, "Executor"), held


class Caller:
    def __init__(
        self,
        asked: Request,
        allocation: Record | None,
        *,
        yes: bool = False,
        for_hydra: bool = False,
    ) -> None:
        """`for_hydra` gives all runs the code of the first, and each call a job of its own by default."""
        if IMPORTING in os.environ:
            fix = f"move those lines under {script.GUARD}"
            raise InputError("a module makes an Executor as it is imported, so each call would submit again", fix)
        if main := script.running():
            main.note_use()
        for key in _NOT_OF_CALLS:
            if asked.merged.get(key):
                fix = f"pass {key}=None; `map` makes a sweep of its own"
                raise InputError(f"{asked.source}: {key}: a function call can't have it", fix)
        self._asked, self._allocation, self._yes = allocations.entered(asked, allocation), allocation, yes
        self._for_hydra, self._warned, self._lock = for_hydra, set[str](), threading.Lock()
        self._first: Record | None = None
        self._code: Snapshot | None = None
        self._knows_python = False
        with feedback.once(self._warned):
            blank = {"command": "python3", "params_as": "hydra"} | dict.fromkeys(_OF_MAPS)
            self._plan = planning.checked(self._asked.with_layer(blank))

    def submit(
        self,
        function: Callable[..., Any],
        points: Sequence[Sequence[Call]],
        *,
        is_map: bool,
        params: Sequence[Mapping[str, str]] | None = None,
    ) -> Record:
        """Each of the `points` is a job of the run. Their `params` only describe them."""
        with self._lock, feedback.once(self._warned):
            pickles = pickling.dumps(function, points, shares_files=bool(self._plan.chdir) or self._is_here)
            imports.warn_of_changed_modules(pickles.from_script)
            chunked = len(points[0]) > 1
            if params is None and not chunked and len(points) <= _MOST_LABELLED:
                params = [labels.params(function, calls[0], self._step.params) for calls in points]
            keys = self._keys(function, len(points), params or [], is_map=is_map)
            plan = planning.checked(self._asked.with_layer(keys | self._python_check(pickles.by_value)))
            code = self._code_for(plan)
            found = imports.locate(pickles.modules, _root(plan), self._code.files if self._code else None)
            try:
                record = submitting.start(
                    plan,
                    earlier_code=code,
                    labels=self._labels(),
                    yes=self._yes,
                    allocation=self._allocation,
                    is_followed=True,
                    calls=archive.build(pickles, found, chunked=chunked),
                )
            except KeyboardInterrupt:
                feedback.warn(f"{plan.name} may be queued all the same: see `hpckit status`")
                raise
            except HpckitError as error:
                if other := re.search(r"The job's Python is ([\d.]+), not", error.problem):
                    raise _other_python(pickles.by_value, other[1]) from None
                raise
            self._knows_python |= bool(pickles.by_value)
            self._first = self._first or record
            return record

    @property
    def _step(self) -> Step:
        return self._plan.steps[0]

    def _labels(self) -> dict[str, str]:
        own = {finding.SUBMITTED_IN: str(finding.working_directory() or ""), CALLS_LABEL: self._step.launcher}
        return own | ({HYDRA_LABEL: "yes"} if self._for_hydra else {})

    def _keys(
        self, function: Callable[..., Any], count: int, params: Sequence[Mapping[str, str]], *, is_map: bool
    ) -> dict[str, object]:
        python = shell.quote(sys.executable) if self._uses_own_python else "python3"
        place = '"$HPCKIT_SHARED_DIR" "$HPCKIT_POINT" "$HPCKIT_ATTEMPT"'
        # As arguments, which the program ignores, params may have any name.
        keys: dict[str, object] = {"command": f'{python} {_ARCHIVE} {self._rank_variables()} {place} "$@"'}
        keys["params_as"] = "hydra"
        if not schema.find(layers.stack(self._asked.layers[1:]), "name"):
            keys["name"] = labels.name(function)
        if not is_map:
            return keys | dict.fromkeys(_OF_MAPS) | ({"params": params[0]} if params and params[0] else {})
        alike = params and params[0] and all(each.keys() == params[0].keys() for each in params)
        keys["sweep"] = list(params) if alike else {"call": f"0..{count - 1}"}
        if not self._for_hydra and not any(self._asked.merged.get(key) for key in ("points_per_job", "points_at_once")):
            keys["points_per_job"] = "auto"
        return keys

    def _rank_variables(self) -> str:
        launcher, dialect = self._step.launcher, schedulers.dialect(self._plan.profile.scheduler)
        own = dialect.rank_variables(replace(self._step, launcher_args=())).get("RANK", "")
        if own and launcher == dialect.entry.launcher:
            return own
        # A site's `mpi_command` may be the scheduler's launcher.
        return {"none": "none", "torchrun": "RANK"}.get(launcher) or ",".join(filter(None, [*_MPI_RANKS, own]))

    @property
    def _is_here(self) -> bool:
        profile = self._plan.profile
        return not (profile.route or profile.nodes or "backend" in registry.get(profile.scheduler).parts)

    @property
    def _uses_own_python(self) -> bool:
        """On this very machine, a job that asks for no environment gets the one that called it."""
        asked = self._step.environment
        chosen = asked.python, asked.conda, asked.venv, asked.install, asked.container, asked.setup
        has_module = any(re.search("python|conda|torch|tensorflow", name.lower()) for name in asked.modules)
        return self._is_here and not (any(chosen) or has_module or "PATH" in asked.variables)

    def _python_check(self, by_value: str) -> dict[str, object]:
        """Pickled code runs only on the version of Python that made it."""
        asked = self._step.environment
        if not by_value or self._knows_python or self._uses_own_python:
            return {}
        if len(wanted := (asked.python or "").split(".")) > 1:
            if ".".join(wanted[:2]) != archive.PYTHON:
                raise _other_python(by_value, asked.python or "")
            return {}
        probing = replace(self._step, environment=replace(asked, prepare=(_CHECK,)))
        if asked.setup or any(preparation.problems(probing, self._plan.profile)):
            feedback.warn(
                f"the call needs Python {archive.PYTHON}, since {by_value}; only the job can check its version"
                f"\n  or {_MAKE_IT_IMPORTABLE}"
            )
            return {}
        own = schema.find(self._asked.merged, "environment.prepare")
        return {"environment": {"prepare": [_CHECK, *(own.value if own else ())]}}

    def _code_for(self, plan: Plan) -> Snapshot | EarlierCode | None:
        before, present = self._code, submitting.snapshot(plan)
        if not (before and present and self._first and present.id != before.id):
            self._code = present
            return present
        sources = [name for name in before.files if name.endswith(".py")]
        edited = [name for name in sources if present.manifest.get(name) != before.manifest[name]]
        if edited:
            outcome = "keeps the code that it began with" if self._for_hydra else "now runs the new code"
            feedback.warn(f"edited since run {self._first.id}; {plan.name} {outcome}:{show_names(edited, 5)}")
        if self._for_hydra:
            return EarlierCode(self._first, 1)
        self._code = present
        return present


def _root(plan: Plan) -> Path | None:
    if isinstance(plan.code.root, str):
        return Path(plan.code.root)
    if not plan.chdir:
        return None
    same = Path(os.path.expandvars(plan.chdir)).expanduser()
    return same if not plan.profile.route and same.is_dir() else Path.cwd()


def _other_python(reason: str, version: str) -> InputError:
    return InputError(
        f"the call has to travel by cloudpickle, since {reason}."
        f" That takes one Python on both sides, but this is {archive.PYTHON} and the job's is {version}",
        f'{_MAKE_IT_IMPORTABLE}; or set environment.python to "{archive.PYTHON}". Nothing was queued',
    )
