"""Starts an allocation: a run that holds resources for the runs that are submitted into it."""

from hpckit import schedulers, shell
from hpckit.config.units import Duration
from hpckit.errors import InputError
from hpckit.interactive import allocation
from hpckit.interactive.allocation import InteractiveRequest
from hpckit.records import IDLE_LABEL, INTERACTIVE_LABEL
from hpckit.runs import finding, submitting
from hpckit.runs.run import Run
from hpckit.schedulers.base import Scheduler

NAME = "alloc"
DEFAULT_IDLE = Duration(20 * 60)
_LONGEST_IDLE = Duration(7 * 24 * 3600)


def start(request: InteractiveRequest, idle: Duration, name: str = NAME) -> tuple[Run, Duration | None]:
    """The run, and its time limit."""
    if idle > _LONGEST_IDLE:
        raise InputError(f"--idle: {idle} is more than {_LONGEST_IDLE}")
    asked = request.resolve()
    if not isinstance(schedulers.dialect(asked.profile.scheduler), Scheduler):
        problem = f"{asked.profile.name} has no login node through which runs could reach an allocation"
        raise InputError(problem, "`hpckit shell` and `hpckit jupyter` keep a GPU there")
    # The supervisor does the holding. This command only carries the job's environment, for `hpckit shell`.
    plan = allocation.plan_service(asked, name, shell.Program(), "while sleep 3600; do :; done")
    here = str(finding.working_directory() or "")
    labels = {INTERACTIVE_LABEL: NAME, IDLE_LABEL: str(idle.seconds), finding.SUBMITTED_IN: here}
    return Run(submitting.start(plan, labels=labels)), plan.steps[0].resources.time
