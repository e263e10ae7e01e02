"""What the rest of hpckit asks of a place that runs jobs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hpckit.config.profile import Profile
from hpckit.errors import HpckitError, InputError
from hpckit.plan.steps import Plan
from hpckit.records import Job, Record, Submission
from hpckit.schedulers.accounting import Accounting

if TYPE_CHECKING:
    from hpckit.gpus import Gpus
    from hpckit.transfer.engine import Options, Outcome
    from hpckit.transfer.snapshot import Snapshot
    from hpckit.transports import Transport


class Origin(NamedTuple):
    """An earlier submission, whose frozen code is used again."""

    run: Record
    number: int


@dataclass(frozen=True)
class Order:
    """All that one submission takes. It is the last in `record.submissions`."""

    record: Record
    plan: Plan
    code: Snapshot | Origin | None
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    after: Sequence[Record] = ()  # Runs that are still active, and have to complete first.
    inputs_in_place: bool = False  # An earlier submission has put them into the run's folder.
    yes: bool = False  # Don't ask before making something that costs money.
    # The backend calls this before it sends anything that could start a job, and again if `labels` changed.
    record_intent: Callable[[], None] = lambda: None

    @property
    def submission(self) -> Submission:
        return self.record.submissions[-1]


class RefusedError(HpckitError):
    """The scheduler said no. `words` are its own."""

    def __init__(self, profile: Profile, words: str) -> None:
        from hpckit.diagnosis import rules

        found = rules.first("refused", words.splitlines())
        said = "".join(f"\n  | {line}" for line in words.splitlines())
        super().__init__(
            f"{profile.name} refused the job: {found.cause if found else ''}".rstrip() + said,
            found.fix if found else None,
        )
        self.words = words


class UnsureError(HpckitError):
    """The scheduler may or may not have taken the job. A later poll finds out."""

    exit_status = 75


class Backend(ABC):
    """One profile's cluster. Nothing connects before it is needed, and `close` hangs up."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    def warm_up(self) -> None:  # noqa: B027
        """Start connecting in the background."""

    def choose_node(self, plan: Plan, related: Sequence[Record]) -> str | None:
        """The machine for a new run, where the profile lists several. It needs the `related` runs' folders."""
        return None

    @abstractmethod
    def test(self, plan: Plan) -> str:
        """What the cluster would say to this plan, for `--dry-run`. Raises if it would refuse."""

    @abstractmethod
    def submit(self, order: Order) -> None:
        """Ship and queue, then fill in the record's `dir` and its jobs' `scheduler_id`.

        `UnreachableError` and `UnsureError` leave the outcome open. Any other says that nothing was queued.
        """

    @abstractmethod
    def poll(
        self, records: Sequence[Record], *, known: Collection[str] | None = None, waiting: bool = False
    ) -> list[Record]:
        """Bring the records' `jobs`, `submissions`, `dir` and `settled` up to date, in place.

        A submission that isn't settled has lost its submitter: find it, or make sure that it never runs
        and empty its batches. With `known`, return the cluster's runs whose ids aren't among those.
        `waiting` says that the call repeats about every second.
        """

    @abstractmethod
    def read_log(self, record: Record, job: Job, start: int, size: int) -> tuple[int, bytes]:
        """Up to `size` bytes of a job's log, and where they begin. A negative `start` counts from the end."""

    def read_notes(self, record: Record, job: Job) -> str:
        """What the scheduler itself wrote about the job, such as why it ended it."""
        return ""

    def read_boot(self, record: Record, job: Job) -> str:
        """What the machine of a job that has yet to start has printed since the last call."""
        return ""

    @abstractmethod
    def read_metrics(self, record: Record) -> dict[str, bytes]:
        """The first MiB of each metrics.json, by its folder: `shared`, or `points/<step>/<point>`."""

    @abstractmethod
    def cancel(self, record: Record, jobs: Sequence[Job]) -> None: ...

    def fetch(self, record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Path, options: Options) -> Outcome:
        """Bring home what these jobs made: the files that match `globs`, or else the steps' `outputs`."""
        from hpckit.backends import outputs

        return outputs.fetch(self.transport(record, bulk=True), record, jobs, globs, to, options)

    def release(self, record: Record) -> None:  # noqa: B027
        """The run is over, and the user wants nothing of it kept running."""

    def strays(self) -> dict[str, str]:
        """This user's own machines that outlive their jobs, for `clean`: each one's name, and why it counts."""
        return {}

    def remove_stray(self, name: str) -> None:  # noqa: B027
        """Delete one of `strays`."""

    def forget_secrets(self, record: Record) -> None:  # noqa: B027
        """The run is over: delete whatever secrets its jobs didn't."""

    def transport(self, record: Record | None = None, *, bulk: bool = False) -> Transport:
        """A shell on the machine that holds the run's folder, or on the login node."""
        raise HpckitError(f"{self.profile.name} has no login node, so this command doesn't work there")

    def check_lasting(self, path: str) -> None:  # noqa: B027
        """Raise if files that `transport` puts at this path would not be kept."""

    def enter(self, record: Record, job: Job) -> Transport:
        """A way into a running job: scripts get its folder, environment and GPUs, and ports are its own."""
        raise HpckitError(f"hpckit has no way into a running job on {self.profile.name}")

    def accounting(self) -> Accounting:
        return Accounting(self.profile.name)

    def gpus(self) -> list[Gpus]:
        """What is free now."""
        raise HpckitError(f"{self.profile.name} can't tell which GPUs are free")

    def login(self) -> str:
        """Log in to a service that isn't reached by ssh. Gives a sentence that says how it went."""
        raise InputError(f"{self.profile.name} isn't reached by ssh, so it has no login", "see `hpckit clusters list`")

    def logout(self) -> str:
        return Backend.login(self)

    @abstractmethod
    def close(self) -> None: ...
