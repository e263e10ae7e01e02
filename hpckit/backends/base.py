"""What the rest of hpckit asks of a backend, which submits and tracks jobs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hpckit.config.profile import Profile
from hpckit.config.request import Request
from hpckit.errors import HpckitError
from hpckit.plan.steps import Plan
from hpckit.records import Job, Record, Submission
from hpckit.shell import quote

if TYPE_CHECKING:
    from hpckit.backends.adopted.tracking import AdoptedJobs
    from hpckit.backends.files.cleanup import WorkFolder
    from hpckit.backends.files.run_folder import RunFolder
    from hpckit.backends.notices.claims import Claims
    from hpckit.gpus import Gpus
    from hpckit.schedulers.accounting import Accounting
    from hpckit.transfer.code.snapshot import Snapshot
    from hpckit.transfer.engine import Options, Outcome
    from hpckit.transfer.target import UrlPlace
    from hpckit.transports import Transport


class EarlierCode(NamedTuple):
    """An earlier submission, whose frozen code is used again."""

    run: Record
    number: int


@dataclass(frozen=True)
class SubmitRequest:
    """All that one submission takes. It is the last in `record.submissions`."""

    record: Record
    plan: Plan
    code: Snapshot | EarlierCode | None
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    after: Sequence[Record] = ()  # Runs that are still active, and have to complete first.
    kept_inputs: Collection[str] = ()  # Those that an earlier submission has put into the run's folder, and that stay.
    yes: bool = False  # Don't ask before making something that costs money.
    allocation: Record | None = None  # The run that it is to start in, in place of the queue.
    lends_terminal: bool = False  # Its one job waits for a terminal, and runs on that.
    is_followed: bool = False  # A wait follows at once, for which the backend may get ready meanwhile.
    calls: bytes = field(default=b"", repr=False)  # The archive of a run of function calls, for its first submission.
    sources: Sequence[Record] = ()  # The runs that inputs come from.
    # The backend calls this before it sends anything that could start a job, with the labels that it has added.
    record_intent: Callable[[Record], None] = lambda record: None

    @property
    def submission(self) -> Submission:
        return self.record.submissions[-1]


class LogRead(NamedTuple):
    """The arguments of `Backend.read_log`."""

    job: Job
    start: int
    size: int
    follows: bool = False  # It is one of many that each go on where the last has ended.


class FileTail(NamedTuple):
    data: bytes
    total: int  # The whole file's size.


class JobRejectedError(HpckitError):
    """The scheduler said no. `message` is its own."""

    def __init__(self, profile: Profile, message: str) -> None:
        from hpckit.diagnosis import rules

        rule = rules.first(profile.scheduler, "refused", message.splitlines())
        heading = f"{profile.name} refused the job: {rule.cause if rule else ''}".rstrip()
        super().__init__("\n  | ".join([heading, *message.splitlines()]), rule.fix if rule else None)
        self.message = message


class UnsureError(HpckitError):
    """The scheduler may or may not have taken the job. A later poll finds out."""

    exit_status, maybe_sent = 75, True


def require_own(record: Record, lack: str, fix: str | None = None) -> None:
    """Refuses an adopted job for what needs a run folder. `lack` says what hpckit can't do without one."""
    if record.adopted:
        source = quote(f"{record.profile.name}:{record.dir}/FILE")
        fix = fix or f"copy what you need with: hpckit sync {source} ."
        raise HpckitError(f"{record.id} is a job that hpckit only tracks, so it {lack}", fix)


class ShellAccess(NamedTuple):
    """A shell that sees the runs' folders."""

    connect: Callable[[Record | None, bool], Transport]  # Takes the arguments of `Backend.transport`.
    on_login_node: bool = True  # Otherwise the backend has to start a task for it.
    check_persistent: Callable[[str], None] = lambda path: None  # Raises if files at this path would not be kept.


class MountAccess(NamedTuple):
    """For a backend whose jobs see only the folders that are mounted for them."""

    # Takes a job, paths as the user typed them, and whether they are to be written to. Gives a shell that has the
    # mounts which hold them, and the paths as that shell knows them. Raises for one that no mount holds. Last come
    # the read-only mounts below a destination: each one's full path, and where it is declared.
    reach: Callable[[Request, Sequence[str], bool], tuple[Transport, list[str], dict[str, str]]]
    # Takes a live job, its lasting folder, and the project that is mirrored there. Raises if that would hide a mount.
    check_workspace: Callable[[Plan, str, Path | None], None]
    names: Callable[[Plan], list[str]] = lambda plan: []  # Of those that appear in the job's folder, inputs apart.


class Machines(NamedTuple):
    """For a backend that makes a VM for each job."""

    orphaned_vms: Callable[[], dict[str, str]]  # The user's own that outlive their jobs: each name, and why it counts.
    remove: Callable[[str], None]  # One of those.
    release: Callable[[Record], None]  # Delete what a run has kept running.
    read_boot: Callable[[Job], str]  # What the VM of a job that has yet to start has printed since the last call.
    is_up: Callable[[Record, Job], bool] = lambda record, job: False  # A job's VM, which `keep_alive` may hold.
    holds_files: Callable[[Record, Job], bool] = lambda record, job: False  # It stays for what it couldn't upload.
    discard: Callable[[Record], None] | None = None  # Cancel and release, without waiting for uploads.
    is_leaving: Callable[[Record, Job], bool] = lambda record, job: False  # It goes once its files are uploaded.


class Login(NamedTuple):
    """Each gives a sentence that says how it went."""

    log_in: Callable[[], str]
    log_out: Callable[[], str]


class Backend(ABC):
    """One profile's cluster. Nothing connects before it is needed, and `close` hangs up."""

    # The optional parts. A backend sets those that it has.
    shell: ShellAccess | None = None
    # A transport into a running job: scripts get its folder, environment and GPUs, and ports are its own.
    attach: Callable[[Record, Job], Transport] | None = None
    accounting: Accounting | None = None
    adopted: AdoptedJobs | None = (
        None  # Jobs that hpckit didn't submit. `poll`, `read_log` and `cancel` take those too.
    )
    gpus: Callable[[], list[Gpus]] | None = None  # What is free now.
    machines: Machines | None = None
    mounts: MountAccess | None = None
    work_folder: Callable[[], WorkFolder] | None = None  # For `clean`, where no `shell` sees the runs' folders.
    claims: Callable[[], Claims] | None = None  # For a webhook's notices, likewise.
    login: Login | None = None  # Where the profile names no ssh host.

    polls_annotations = True  # Otherwise `annotations` stays empty, since a poll doesn't come by the runs' folders.
    paces_itself = False  # A `waiting` poll costs the cluster next to nothing while nothing changes.

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.annotations: dict[str, str] = {}  # By run: what polls have come across, as `RunFolder.annotate` gives it.

    def warm_up(self) -> None:  # noqa: B027
        """Start connecting in the background."""

    def choose_node(self, plan: Plan, related: Sequence[Record]) -> str | None:
        """The machine for a new run, where the profile lists several. It needs the `related` runs' folders."""
        return None

    @abstractmethod
    def test(self, plan: Plan) -> str:
        """What the cluster would say to this plan, for `--dry-run`. Raises if it would refuse."""

    @abstractmethod
    def submit(self, request: SubmitRequest) -> Record:
        """Ship and queue. Gives the record with its `dir` and its jobs' `scheduler_id`.

        `UnreachableError` and `UnsureError` leave the outcome open. Any other says that nothing was queued.
        """

    @abstractmethod
    def poll(
        self, records: Sequence[Record], *, known: Collection[str] | None = None, waiting: bool = False
    ) -> list[Record]:
        """The records with their `jobs`, `submissions`, `dir` and `submit_resolved` up to date, in any order.

        One whose machine doesn't answer, while others do, is left out. With `known`, the cluster's runs whose ids
        aren't among those come too. An unresolved submission has lost its submitter: find it, or make it void.
        `waiting` says that the call repeats every second, or more often.
        """

    @abstractmethod
    def read_log(self, record: Record, job: Job, start: int, size: int) -> tuple[int, bytes]:
        """Up to `size` bytes of a job's log, and where they begin. A negative `start` counts from the end."""

    def read_logs(self, record: Record, reads: Sequence[LogRead]) -> list[tuple[int, bytes]]:
        """As `read_log` for each, and in one request where the backend can."""
        return [self.read_log(record, each.job, each.start, each.size) for each in reads]

    def read_tails(self, record: Record, paths: Sequence[str], size: int) -> dict[str, FileTail]:
        """The last `size` bytes of those files that exist. Paths count from the run's folder."""
        with self.open_folder(record) as folder:
            pieces = ((path, folder.read(f"run-dir/{path}", -size, size)) for path in paths)
            return {path: FileTail(piece.data, piece.total) for path, piece in pieces if piece}

    def read_notes(self, record: Record, job: Job) -> str:
        """What the scheduler itself wrote about the job, such as why it ended it."""
        return ""

    @abstractmethod
    def read_metrics(self, record: Record) -> dict[str, bytes]:
        """The first MiB of each metrics.json, by its folder: `shared`, or `points/<step>/<point>`.

        `unlisted` is among them if a shipped one can't be told from a job's.
        """

    @abstractmethod
    def cancel(self, record: Record, jobs: Sequence[Job]) -> None: ...

    def fetch(
        self, record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Path | UrlPlace, options: Options
    ) -> Outcome:
        """Bring home what these jobs made: the files that match `globs`, or else the steps' `outputs`."""
        from hpckit.backends.files import outputs

        require_own(record, "can't tell which files that job has made")
        return outputs.fetch(self.transport(record, bulk=True), record, jobs, globs, to, options)

    def take_annotations(self) -> dict[str, str]:
        return {run: log for run in list(self.annotations) if (log := self.annotations.pop(run, None))}

    def open_folder(self, record: Record) -> RunFolder:
        from hpckit.backends.files.run_folder import ShellRunFolder

        require_own(record, "has no run folder")
        return ShellRunFolder(self.transport(record, bulk=True), record)

    def forget_secrets(self, record: Record) -> None:  # noqa: B027
        """The run is over: delete whatever secrets its jobs didn't."""

    def require_shell(self) -> ShellAccess:
        if not self.shell:
            raise HpckitError(f"{self.profile.name} has no login node, so this command doesn't work there")
        return self.shell

    def transport(self, record: Record | None = None, *, bulk: bool = False) -> Transport:
        """The `shell` on the machine that holds the run's folder, or on the login node. `bulk` is for copying."""
        return self.require_shell().connect(record, bulk)

    @abstractmethod
    def close(self) -> None: ...
