"""What a scheduler can tell beyond a job's state. Its accounting.py has a subclass as `ACCOUNTING`."""

from collections.abc import Callable
from typing import NamedTuple


class Details(NamedTuple):
    """Of one job. None: the scheduler doesn't say."""

    starts_in: int | None = None  # Seconds, by its estimate.
    limit_seconds: int | None = None
    cpus: int | None = None
    cpu_seconds: int | None = None
    peak_mib: int | None = None  # On one node.


class Charge(NamedTuple):
    account: str
    user: str
    core_seconds: float
    gpu_seconds: float


class Queued(NamedTuple):
    id: str
    user: str
    state: str
    partition: str
    name: str
    account: str = ""
    time: str = ""
    gpus: str = ""
    detail: str = ""  # Its nodes, or why it waits.


class Accounting:
    """A subclass overrides what its scheduler can tell."""

    def __init__(self, cluster: str, ask: Callable[[str], str]) -> None:
        self.cluster, self.ask = cluster, ask

    def details(self, job_id: str, index: int | None, tag: str) -> Details:
        return Details()

    def so_far(self, job_id: str, index: int | None, tag: str) -> Details:
        """As `details`, for a job that is running."""
        return Details()

    def charges(self, account: str | None, seconds: int) -> list[Charge] | None:
        """One for each job in the last `seconds`: the user's own, or all of an account's. None: not known."""
        return None

    def queue(self, account: str | None, partition: str | None = None) -> list[Queued] | None:
        """The user's own jobs, or everyone's in this account or partition."""
        return None
