"""One job of a Hydra sweep, from the config that the submitting machine has composed."""

from __future__ import annotations

import dataclasses
import os
from typing import Any


def run(composed_by: str, task: Any, context: Any, version_base: Any, config: Any) -> Any:
    """Gives what the task returns, and raises what it raises."""
    from hydra import __version__, version
    from hydra._internal.callbacks import Callbacks
    from hydra.core.hydra_config import HydraConfig
    from hydra.core.utils import JobRuntime, JobStatus, run_job, setup_globals
    from omegaconf import open_dict, read_write

    ours, theirs = (".".join(each.split(".")[:2]) for each in (__version__, composed_by))
    if ours != theirs:
        raise RuntimeError(f"The job's Hydra is {ours}, not {theirs}.")
    setup_globals()
    version.VersionBase.instance().setbase(version_base)
    JobRuntime.instance().set("name", config.hydra.job.name)
    with read_write(config.hydra), open_dict(config.hydra):
        config.hydra.runtime.cwd = os.getcwd()
        config.hydra.job.id = f"{os.environ.get('HPCKIT_RUN_ID', 'job')}_{config.hydra.job.num}"
    HydraConfig.instance().set_config(config)  # For ${hydra:...} in the folder's name.
    folder = str(config.hydra.sweep.dir)
    if _own(folder) != folder:
        os.makedirs(folder, exist_ok=True)  # The task may count on the folders above it.
        with read_write(config.hydra):
            config.hydra.sweep.dir = _own(folder)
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


def _own(folder: str) -> str:
    """A path that was made from `__file__` may lead into the shared folder, where `fetch RUN/3` doesn't look."""
    run, point = os.environ.get("HPCKIT_RUN_DIR", ""), os.environ.get("HPCKIT_POINT_DIR")
    for shared in (f"{run}/shared/", os.path.realpath(f"{run}/shared") + "/"):
        if run and point and folder.startswith(shared):
            return os.path.join(point, folder[len(shared) :])
    return folder
