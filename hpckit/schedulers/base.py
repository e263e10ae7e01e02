"""What hpckit needs to know of a scheduler. Text in, values out: nothing here touches a cluster."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import ClassVar, Literal, NamedTuple, cast

from hpckit import addresses, feedback, registry, shell
from hpckit.config import schema
from hpckit.config.job import LAUNCHERS
from hpckit.config.profile import Partition, Profile
from hpckit.config.schema import fields
from hpckit.errors import InputError
from hpckit.plan import urls
from hpckit.plan.directives import Claim
from hpckit.plan.steps import Demand, Problem, Step
from hpckit.schedulers.streams import Streams, WarningSignal
from hpckit.states import State

_ONLY_WITH_A_LOGIN_NODE = {
    "chdir": "it has no login node that could look for the folder, or fetch from it",
    "needs_end": "it has no queue in which one job could wait for another",
}


class Dialect:
    """What planning and rendering need. A scheduler's dialect.py has a subclass as `DIALECT`."""

    template: ClassVar[str] = "base.sh.j2"  # In `templates/`, or in the scheduler's folder.
    unsupported_keys: ClassVar[Mapping[str, str]] = {}  # A dotted key, and why not.
    runs_containers: ClassVar[bool] = False  # Otherwise the script starts Apptainer.
    chooses_machine: ClassVar[bool] = False  # From the profile's `nodes` and `mpi_nodes`.
    enforces_time: ClassVar[bool] = True  # Otherwise the supervisor does.
    spreads_points: ClassVar[bool] = False  # Its job.sh has `on_all_nodes`, so a packed job may take several.
    mpi_variables: ClassVar[tuple[str, ...]] = ()  # By these, mpirun would start its ranks as a step of the job.
    first_index: ClassVar[int] = 0  # Of an array.
    array_index_shell: ClassVar[str] = "0"  # A sweep's point, in a script that was submitted by hand.
    job_id_shell: ClassVar[str] = "$$"  # Shell arithmetic for a number that no other running job has.
    kill_messages: ClassVar[Mapping[str, State]] = {}  # Extended regexes for what it writes into a job's output.
    cancel_message: ClassVar[str | None] = None  # A regex for what `why` quotes of a cancel, besides those.
    memory_figures: ClassVar[str | None] = None  # A regex for the memory used and allowed, in a kill message.

    def __init__(self, entry: registry.Entry) -> None:
        self.entry, self.name, self.directive_prefix = entry, entry.name, entry.directive_prefix
        # What else a site's template may call them.
        self.point_word, self.job_id_word = self.array_index_shell, self.job_id_shell

    def shell_file(self, name: str) -> shell.Program:
        """The file of this name in its folder, after any others that it needs."""
        return shell.Program(self.entry.folder / name)

    def check_package(self) -> None:
        """Raises at a plug-in's usual slips, which would otherwise show late, or not at all."""
        if isinstance(self.entry.parts, str):
            raise TypeError(f'parts must be a tuple, such as ("{self.entry.parts}",)')
        for part in self.entry.parts:
            (self.entry.folder / "rules.yaml").stat() if part == "rules" else self.entry.load(part)
        if "options" in self.entry.parts and self.entry.load("options").OPTIONS.section != self.name:
            raise ValueError(f'OPTIONS.section must be "{self.name}"')

    def check_profile(self, profile: Profile) -> None:
        """Called for new work only. A run's stored profile has no lines and can't be corrected, so its `nodes` pass."""
        if profile.unread:
            problem = f"the run's profile has {', '.join(profile.unread)}, which this hpckit doesn't know"
            raise InputError(problem, "use the hpckit and the plug-ins that submitted it")
        for key in ("container_cache", "local_disk", *(["workdir"] if isinstance(self, Scheduler) else [])):
            if (found := schema.find(profile.tree, key)) and found.where.line:
                addresses.refuse_url(found.value, "a folder on the cluster", where=f"{found.where}: {key}")
        for keys in (profile.tree, *(rule.set for rule in profile.rules)):
            for name, passed in (keys.get("directives") or {}).items():
                if passed and passed.where.line and name != self.name and not keys["directives"].get(self.name):
                    feedback.warn(f"{passed.where}: directives.{name}: {profile.name} doesn't run {name}")
        if not isinstance(self, Scheduler) and (found := schema.find(profile.tree, "login_setup")) and found.where.line:
            feedback.warn(f"{found.where}: login_setup: {self.entry.title} has no login node, so it has no effect")
        if self.chooses_machine:
            return
        problem = f"lists machines for `scheduler: direct`, and {self.name} picks its own"
        if profile.nodes and (found := schema.find(profile.tree, "nodes")) and found.where.line:
            fix = "login nodes go under ssh.host, and a job's nodes under resources.nodelist"
            raise InputError(f"{found.where}: nodes: {problem}", fix)
        if profile.mpi_nodes and (found := schema.find(profile.tree, "mpi_nodes")) and found.where.line:
            feedback.warn(f"{found.where}: mpi_nodes: {problem}, so it has no effect")

    def problems(self, step: Step, profile: Profile) -> Iterator[Problem]:
        elsewhere = f"unset it for this cluster, with null under `clusters: {{{profile.name}: ...}}`"
        others = {entry.name: entry for entry in registry.entries(plug_ins=False)}
        others |= {name: registry.get(name) for name in step.directives}
        others.pop(self.name, None)
        foreign = {key: why for other in others.values() for key, why in other.own_keys.items()}
        of_hosts = {} if isinstance(self, Scheduler) else _ONLY_WITH_A_LOGIN_NODE
        for key, reason in {**foreign, **of_hosts, **self.unsupported_keys}.items():
            if key not in self.entry.own_keys and reduce(getattr, key.split("."), step):
                yield Problem(key, f"{profile.name} can't honour it: {reason}", elsewhere)
        yield from urls.problems(step)
        if step.notify.when and not profile.sends_mail:
            yield Problem("notify", f"{profile.name} sends no mail", warning=True)
        if step.launcher not in (*LAUNCHERS, self.entry.launcher):
            owner = next(entry.title for entry in registry.entries() if entry.launcher == step.launcher)
            problem = f"{step.launcher} is {owner}'s, and {profile.name} has no {owner}"
            yield Problem("launcher", problem, "use mpi or torchrun")
        if step.launcher == "mpi" and re.search(r"(?<!\S)#|[;&|]$", fields.bare_shell(profile.mpi_command or "")):
            problem = f"the mpi_command of {profile.name} ends before the job's command, which would run alone"
            yield Problem("launcher", problem, "delete the comment, or the sign at its end, in the profile")
        for other in others.values():
            found = re.findall(other.own_commands, step.text) if other.own_commands else []
            if used := dict.fromkeys(text.replace("{", "") for text in found):
                fix = "$HPCKIT_POINT is an array's index everywhere, and `launcher` starts ranks"
                key = "script" if step.script else "command"
                yield Problem(key, f"{profile.name} has no {', '.join(used)}", fix, warning=True)

    def claims(self, step: Step, profile: Profile) -> list[Claim]:
        """What the step's `directives` ask for that a key could ask for too. Raises InputError if it can't tell."""
        return []

    def demand(self, step: Step, profile: Profile, partition: Partition) -> Demand:
        """The step's resources, with what its `directives` add to them in that partition."""
        return Demand(step.resources)

    def without(self, step: Step, lost: Sequence[Claim]) -> tuple[str, ...]:
        """The step's `directives` after some of their claims have given way."""
        return step.directives.get(self.name, ())

    def overlaid(self, weak: Sequence[str], strong: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
        """The `weak` directives without the options that `strong` sets too, and those of them that differed."""
        return tuple(weak), []

    def joinable(self, entries: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """A site's directives, as those that `directives` joins with the job's value, and the rest."""
        return (), tuple(entries)

    def directives(self, step: Step, profile: Profile) -> list[str]:
        """The options at the top of the script, a line each, without the prefix."""
        return list(step.directives.get(self.name, ()))

    def streams(self, step: Step) -> Streams | None:
        """The files that the step's `script` names for its output and input. None: it writes to the log."""
        return None

    def warning_signal(self, step: Step) -> WarningSignal:
        """What the step's `directives` ask to be sent ahead of the time limit."""
        return WarningSignal()

    def launch(self, step: Step) -> list[str]:
        """The command line of the launcher that its entry names, as quoted arguments."""
        return [step.launcher]

    def rank_variables(self, step: Step) -> Mapping[str, str]:
        """For that launcher: PyTorch's RANK, LOCAL_RANK and WORLD_SIZE, each with the variable that has its value."""
        return {}

    def mpi_hosts(self, step: Step) -> str | None:
        """`host:ranks,...` as a quoted argument, or None where mpirun reads the allocation itself."""
        return f"localhost:{step.resources.total_tasks}"

    def once_per_node(self, step: Step) -> list[str]:
        """Quoted arguments that run what follows them once on each of the job's nodes."""
        return []


class SchedulerStatus(NamedTuple):
    """What the scheduler says of one of its jobs."""

    state: State
    id: str
    reason: str = ""
    exit_code: int | None = None
    node: str = ""
    ending: bool = False  # Its script is over, and the scheduler is clearing up.
    time_left: int | None = None  # Seconds until its limit.


class QueueSnapshot(NamedTuple):
    # By tag and array index; a plain job has index 0. Index None stands for those of a tag not yet started.
    rows: dict[tuple[str, int | None], SchedulerStatus]
    query_error: str = ""  # If the scheduler didn't answer: what was said. Then a missing row means nothing.


class Scheduler(Dialect, ABC):
    """A dialect whose jobs are submitted and tracked through commands on the cluster.

    docs/schedulers.md describes it, and the functions of its login.sh and job.sh.
    """

    watch_interval: ClassVar[int] = 10  # Seconds between queries while waiting, where the profile is silent.
    missing_grace_seconds: ClassVar[int] = 30  # Seconds after its last sign of life before a missing job is `unknown`.
    cancels_by_id: ClassVar[bool] = True  # And not by tag.
    files: ClassVar[Mapping[str, shell.Program]] = {}  # More scripts for the submission's folder, by name.

    # The way into a running job. `attach.sh` opens a pipe or a terminal; `host` jobs run where they are submitted.
    attach: ClassVar[Literal["pipe", "terminal", "host"] | None] = None

    def check_package(self) -> None:
        super().check_package()
        if self.attach not in ("pipe", "terminal", "host", None):
            raise ValueError('attach must be "pipe", "terminal", "host" or None')
        if type(self).parse_queue is Scheduler.parse_queue and not (self.entry.folder / "replies.py").exists():
            raise ValueError("there is no parse_queue, in the dialect or in a replies.py")
        verbs = ("submit", "id", "find", "test", "query", "cancel")
        needed = {"login.sh": [*(f"scheduler_{verb}" for verb in verbs), "cluster_name"], "job.sh": ["job_id", "index"]}
        needed |= {"attach.sh": ["enter_job"]} if self.attach in ("pipe", "terminal") else {}
        for file, names in needed.items():
            if missing := [name for name in names if not re.search(rf"\b{name}\b", self.shell_file(file).text())]:
                raise ValueError(f"{file} doesn't define {', '.join(missing)}")

    @abstractmethod
    def flags(self, step: Step, profile: Profile, tag: str, indices: Sequence[int] | None) -> list[str]:
        """Arguments for `scheduler_submit`. The job's own output goes to `<index>.out` in the tag's folder."""

    def parse_queue(self, reply: str) -> QueueSnapshot:
        """Unless it is overridden, the function of this name in the folder's replies.py."""
        return cast(QueueSnapshot, self.entry.load("replies").parse_queue(reply))

    @abstractmethod
    def cancel_target(self, job_id: str, tag: str, index: int | None) -> str: ...
