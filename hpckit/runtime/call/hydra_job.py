"""One job of a Hydra sweep, from the config that the submitting machine has composed."""

from __future__ import annotations

import dataclasses
import os
from typing import Any


def run(task: Any, context: Any, version_base: Any, config: Any) -> Any:
    """Gives what the task returns, and raises what it raises."""
    from hydra import version
    from hydra._internal.callbacks import Callbacks
    from hydra.core.utils import JobRuntime, JobStatus, run_job, setup_globals
    from omegaconf import open_dict, read_write

    setup_globals()
    version.VersionBase.instance().setbase(version_base)
    JobRuntime.instance().set("name", config.hydra.job.name)
    with read_write(config.hydra), open_dict(config.hydra):
        config.hydra.runtime.cwd = os.getcwd()
        config.hydra.job.id = f"{os.environ.get('HPCKIT_RUN_ID', 'job')}_{config.hydra.job.num}"
    ended = run_job(
        task_function=task,
        config=config,
        job_dir_key="hydra.sweep.dir",
        job_subdir_key="hydra.sweep.subdir",
        hydra_context=dataclasses.replace(context, callbacks=Callbacks(config)),
    )
    if ended.status is JobStatus.FAILED:
        raise ended._return_value  # `return_value` would print a line of its own first.
    return ended.return_value
