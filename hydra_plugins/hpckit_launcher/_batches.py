"""Turns the batches of a Hydra sweep into runs. Hydra's search for plug-ins passes over a name with an underscore."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from omegaconf import DictConfig

from hpckit import registry
from hpckit.config import params, schema
from hpckit.config.annotations import Annotations
from hpckit.config.request import Request
from hpckit.errors import CallError, InputError, UnreachableError
from hpckit.runs.calls import calling, futures, labels
from hpckit.runs.calls.futures import CallFuture
from hpckit.runs.calls.pickling import Call
from hpckit.schedulers.tokenizer import Option
from hpckit.transfer import globs

from .config import HpckitLauncherConf

T = TypeVar("T")

_PAUSE = 10


class HydraJob(NamedTuple):
    config: DictConfig
    keys: HpckitLauncherConf
    overrides: Sequence[str]


class Batches:
    def __init__(self, sweep_dir: Path, log: logging.Logger) -> None:
        self._sweep_dir, self._log = sweep_dir, log
        self._callers: dict[str, calling.Caller] = {}
        self._tracker = futures.Tracker(outage_seconds=math.inf)  # Giving up would lose the sweeper's study.
        self._has_connected = False
        self._tag = f"hydra-{time.strftime('%m%d-%H%M%S')}"

    def run(self, task: Callable[..., Any], jobs: Sequence[HydraJob]) -> list[tuple[Any, BaseException | None]]:
        """What each job returned or raised. Those with the same launcher keys make one run."""
        groups: dict[str, list[int]] = {}
        for number, job in enumerate(jobs):
            groups.setdefault(repr(job.keys), []).append(number)
            if repr(job.keys) not in self._callers:
                self._callers[repr(job.keys)] = self._caller(job.keys)
        awaited: dict[int, CallFuture[Any]] = {}
        for keys, numbers in groups.items():
            own = [jobs[number] for number in numbers]
            points: list[list[Call]] = [[((job.config,), {})] for job in own]
            shown = [dict(_params(job.overrides)) for job in own]
            submit = partial(self._callers[keys].submit, task, points, is_map=True, params=shown)
            record = self._patiently(submit)
            self._has_connected = True
            self._log.info(
                f"Queued {len(own)} job{'s' * (len(own) > 1)} on {record.profile.name} as run {record.id},"
                f" which goes on if this program ends. See: hpckit results --tag {self._tag}"
            )
            if own[0].keys.wait:
                awaited |= zip(numbers, self._tracker.add(record), strict=True)
        return [self._answer(awaited[number]) if number in awaited else (None, None) for number in range(len(jobs))]

    def _answer(self, future: CallFuture[Any]) -> tuple[Any, BaseException | None]:
        try:
            return self._patiently(future.result), None
        except CancelledError:
            return None, CallError(f"a job of run {future.run.id} was cancelled before it started")
        except Exception as error:
            return None, error

    def _patiently(self, action: Callable[[], T]) -> T:
        while True:
            try:
                return action()
            except UnreachableError as error:
                if not self._has_connected:
                    raise
                self._log.warning(f"{error.problem}; trying again")
                time.sleep(_PAUSE)

    def _caller(self, keys: HpckitLauncherConf) -> calling.Caller:
        asked, held = calling.read(keys.job, {}, keys.cluster, keys.inside)
        for layer in (keys.as_job(), {"environment": keys.environment}, keys.job_keys):
            asked = asked.with_keys(layer, "hydra.launcher")
        asked = asked.with_layer(self._implied(asked, keys)).annotated(Annotations(tags=[self._tag]))
        return calling.Caller(asked, held, for_hydra=True)

    def _implied(self, asked: Request, keys: HpckitLauncherConf) -> dict[str, object]:
        def given(key: str) -> Any:
            return (found := schema.find(asked.merged, key)) and found.value

        entry, implied = registry.get(asked.profile.scheduler), dict[str, object]()
        if options := keys.sbatch_options():
            if entry.directive_prefix != "#SBATCH":
                problem = (
                    f"hydra.launcher: {next(iter(options))} is for sbatch, which {asked.profile.name} doesn't have"
                )
                raise InputError(problem, "use the other keys, or job_keys.directives")
            spelt = (entry.load("tokenizer").spell(Option(name, value)) for name, value in options.items())
            implied["directives"] = {entry.name: [*(given(f"directives.{entry.name}") or ()), *spelt]}
        if (keys.nodes or 1) * (keys.tasks_per_node or 1) > 1 and not given("launcher"):  # submitit always has one.
            implied["launcher"] = entry.launcher or "mpi"
        root = given("code.root")
        if isinstance(root, str) and not given("chdir"):
            own = (globs.escape(f"/{folder}") for folder in self._own_folders(Path(root), asked))
            implied["code"] = {"exclude": [*(given("code.exclude") or ()), *own]}
        return implied

    def _own_folders(self, root: Path, asked: Request) -> Iterator[str]:
        """Those in the project that hold nothing but Hydra's output, and so aren't shipped."""
        is_new = all(path.name == "multirun.yaml" for path in self._sweep_dir.iterdir())
        for folder in (root / "multirun", *[self._sweep_dir] * is_new):
            # Jobs on this machine can follow a link, as to scratch.
            if root in folder.parents and (asked.profile.route or not folder.is_symlink()):
                yield folder.relative_to(root).as_posix()


def _params(overrides: Sequence[str]) -> Iterator[tuple[str, str]]:
    for override in overrides:
        key, _, value = override.partition("=")
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        shown = "~" if key.startswith("~") else value[1:-1] if is_quoted else value
        try:
            name = params.check_name(key.lstrip("+~"))
        except InputError:
            name = f"_{params.spelling(key)}".encode("ascii", "ignore").decode()[:200]
        yield name, labels.text(shown)
