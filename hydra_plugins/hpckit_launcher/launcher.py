"""Composes each job's config here, and has the cluster call the task with it."""

import dataclasses
import logging
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra import __version__, version
from hydra.core.utils import JobReturn, JobStatus, configure_log, filter_overrides, setup_globals
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from .config import HpckitLauncherConf

if TYPE_CHECKING:
    from ._batches import Batches

log = logging.getLogger(__name__)


class HpckitLauncher(Launcher):
    def __init__(self, **keys: Any) -> None:
        """The keys are read from each job's own config, where a swept group may have changed them."""
        self._batches: Batches | None = None

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self._context, self._task, self._config = hydra_context, task_function, config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from hpckit.errors import HpckitError

        setup_globals()
        configure_log(self._config.hydra.hydra_logging, self._config.hydra.verbose)
        try:
            return self._launch(job_overrides, initial_job_idx)
        except HpckitError as error:  # Hydra would print a traceback.
            print(f"hpckit: {error}", file=sys.stderr)
            raise SystemExit(error.exit_status) from None

    def _launch(self, job_overrides: Sequence[Sequence[str]], first: int) -> list[JobReturn]:
        from hpckit.errors import InputError
        from hpckit.runtime.call import hydra_job

        from ._batches import Batches, HydraJob

        sweep_dir = Path(str(self._config.hydra.sweep.dir))
        sweep_dir.mkdir(parents=True, exist_ok=True)
        self._batches = self._batches or Batches(sweep_dir.absolute(), log)
        jobs = []
        for number, overrides in enumerate(job_overrides, first):
            log.info(f"\t#{number} : {' '.join(filter_overrides(overrides))}")
            jobs.append(HydraJob(*self._composed(overrides, number), filter_overrides(overrides)))
        sweeper = self._config.hydra.sweeper._target_.rpartition(".")[2]
        if sweeper != "BasicSweeper" and not all(job.keys.wait for job in jobs):
            raise InputError(f"hydra.launcher.wait: {sweeper} needs each job's result", "leave it true")
        context = dataclasses.replace(self._context, config_loader=None, callbacks=None)  # type: ignore[arg-type]
        task = partial(hydra_job.run, __version__, self._task, context, version.getbase())
        return [_returned(job.config, *answer) for job, answer in zip(jobs, self._batches.run(task, jobs), strict=True)]

    def _composed(self, overrides: Sequence[str], number: int) -> tuple[DictConfig, HpckitLauncherConf]:
        """Interpolations stay, so that paths and variables are the cluster's."""
        config = self._context.config_loader.load_sweep_config(self._config, list(overrides))
        with read_write(config.hydra), open_dict(config.hydra):
            config.hydra.job.num = number
            is_ours = OmegaConf.get_type(config.hydra.launcher) is HpckitLauncherConf
            keys = OmegaConf.to_object((config if is_ours else self._config).hydra.launcher)
            for plugin in ("launcher", "sweeper"):  # The cluster may lack their classes.
                plain = OmegaConf.to_container(config.hydra[plugin], enum_to_str=True)
                config.hydra[plugin] = None
                config.hydra[plugin] = plain
        assert isinstance(keys, HpckitLauncherConf)
        return config, keys


def _returned(config: DictConfig, value: Any, error: BaseException | None) -> JobReturn:
    ended = JobReturn(
        overrides=list(config.hydra.overrides.task),
        cfg=OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]),
        hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
        task_name=config.hydra.job.name,
        status=JobStatus.COMPLETED if error is None else JobStatus.FAILED,
    )
    ended.return_value = value if error is None else error
    return ended
