"""All that a scheduler's plug-in may import from hpckit. docs/schedulers.md describes it."""

from hpckit.config.profile import Profile, SchedulerOptions
from hpckit.config.schema import key
from hpckit.config.schema.fields import COUNT, FLAG, WORD, choice
from hpckit.gpus import Gpus
from hpckit.plan.steps import Problem, Step
from hpckit.registry import Entry
from hpckit.schedulers.base import QueueSnapshot, Scheduler, SchedulerStatus

__all__ = [
    "COUNT",
    "FLAG",
    "WORD",
    "Entry",
    "Gpus",
    "Problem",
    "Profile",
    "QueueSnapshot",
    "Scheduler",
    "SchedulerOptions",
    "SchedulerStatus",
    "Step",
    "choice",
    "key",
]
