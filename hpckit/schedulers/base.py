"""What hpckit needs to know of a scheduler. Text in, values out: nothing here touches a cluster."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import ClassVar, Literal, NamedTuple

from hpckit.config.profile import Profile
from hpckit.plan.steps import Objection, Step
from hpckit.states import State

# Keys that a scheduler refuses unless it says that it honours them.
_SPECIAL = {
    "resources.shm_size": "only Determined sets a container's shared memory",
    "resources.machine_type": "only Compute Engine has machine types",
    "resources.spot": "only Compute Engine has Spot VMs",
    "keep_alive": "only Compute Engine has a VM to keep",
}
# What a command can count on under one scheduler only.
_OWN_WORDS = {
    "slurm": r"\$\{?SLURM_\w+|(?<![\w./-])srun(?= )",
    "lsf": r"\$\{?(?:LSB_\w+|LS_SUBCWD)|(?<![\w./-])(?:jsrun|blaunch)(?= )",
}


class Dialect:
    """What planning and rendering need. `templates/<name>.sh.j2` goes with it."""

    name: ClassVar[str]
    honours: ClassVar[tuple[str, ...]] = ()
    refuses: ClassVar[Mapping[str, str]] = {}  # A dotted key, and why not.
    directive_prefix: ClassVar[str | None] = None
    has_srun: ClassVar[bool] = False
    runs_containers: ClassVar[bool] = False  # Otherwise the script starts Apptainer.
    enforces_time: ClassVar[bool] = True  # Otherwise the supervisor does.
    first_index: ClassVar[int] = 0  # Of an array.
    point_word: ClassVar[str] = "0"  # Shell for a sweep's point, in a script that was submitted by hand.
    job_id_word: ClassVar[str] = "$$"  # Shell for a number that no other running job has.

    def objections(self, step: Step, profile: Profile) -> Iterator[Objection]:
        elsewhere = f"unset it for this cluster, with null under `clusters: {{{profile.name}: ...}}`"
        for key, reason in {**_SPECIAL, **self.refuses}.items():
            if key not in self.honours and reduce(getattr, key.split("."), step):
                yield Objection(key, f"{profile.name} can't honour it: {reason}", elsewhere)
        if step.launcher == "srun" and not self.has_srun:
            yield Objection("launcher", f"srun is Slurm's, and {profile.name} has no Slurm", "use mpi or torchrun")
        for other, words in _OWN_WORDS.items():
            if other == self.name:
                continue
            if (passed := step.directives.get(other)) and self.name not in step.directives:
                problem = f"{profile.name} doesn't run {other}, so these don't carry over: {', '.join(passed)}"
                yield Objection(f"directives.{other}", problem, warning=True)
            if used := dict.fromkeys(word.replace("{", "") for word in re.findall(words, str(step.command))):
                fix = "$HPCKIT_POINT is an array's index everywhere, and `launcher` starts ranks"
                yield Objection("command", f"{profile.name} has no {', '.join(used)}", fix, warning=True)

    def directives(self, step: Step, profile: Profile) -> list[str]:
        """The options at the top of the script, a line each, without the prefix."""
        return []

    def mpi_hosts(self, step: Step) -> str | None:
        """A shell word for `host:ranks,...`, or None where mpirun reads the allocation itself."""
        return f"localhost:{step.resources.total_tasks}"

    def once_per_node(self, step: Step) -> list[str]:
        """Shell words that run what follows them once on each of the job's nodes."""
        return []


class Row(NamedTuple):
    """What the scheduler says of one of its jobs."""

    state: State
    id: str
    reason: str = ""
    exit_code: int | None = None
    node: str = ""
    ending: bool = False  # Its script is over, and the scheduler is clearing up.


class Queue(NamedTuple):
    # By tag and array index; a plain job has index 0. Index None stands for those of a tag not yet started.
    rows: dict[tuple[str, int | None], Row]
    silence: str = ""  # If the scheduler didn't answer: what was said. Then a missing row means nothing.


class Scheduler(Dialect, ABC):
    """A dialect whose jobs are submitted and tracked through commands on the cluster.

    Each batch of jobs has a *tag*, `<run>/submissions/<n>/<batch>`, which is also its folder. Jobs are
    recognised by tag and never by id, so a lost reply or a reused id does no harm.

    `schedulers/<name>.sh` defines, for the login node:

    - `scheduler_submit TAG FOLDER NEEDS AFTER [FLAG]...` submits `FOLDER/script` and prints the reply. It
      starts once the comma-separated ids in NEEDS have completed and those in AFTER have ended. Status 75
      says that the job may exist although the command failed.
    - `scheduler_id` prints the id from the reply on its input, if there is one.
    - `scheduler_find TAG` prints the id of the job with that tag, if there is one.
    - `scheduler_test [FLAG]...` says what would become of the script on its input.
    - `scheduler_query` reads lines of `ID TAG`, and prints what `parse_queue` takes.
    - `scheduler_cancel TARGET...` takes ids, or what `cancel_target` gives.
    - `cluster_name`, as `backends/commands.sh` describes it.

    `schedulers/<name>.job.sh` overrides the hooks in `backends/runtime/hooks.sh`.
    """

    watch_interval: ClassVar[int] = 10  # Seconds between queries while waiting, where the profile is silent.
    patience: ClassVar[int] = 30  # Seconds after its last sign of life before a missing job is `unknown`.
    cancels_by_id: ClassVar[bool] = True  # And not by tag.
    notes: ClassVar[Mapping[str, State]] = {}  # Extended regexes for what it writes into a job's output.
    files: ClassVar[Mapping[str, Sequence[str]]] = {}  # More for the submission's folder, from shell files.

    # What `schedulers/<name>.enter.sh` can open into a running job. None: jobs run where they are submitted.
    way_in: ClassVar[Literal["pipe", "terminal"] | None] = "pipe"

    @property
    def login_sources(self) -> Sequence[str]:
        return (f"schedulers/{self.name}.sh",)

    @abstractmethod
    def flags(self, step: Step, profile: Profile, tag: str, indices: Sequence[int] | None) -> list[str]:
        """Arguments for `scheduler_submit`. The job's own output goes to `<index>.out` in the tag's folder."""

    @abstractmethod
    def parse_queue(self, reply: str) -> Queue: ...

    @abstractmethod
    def cancel_target(self, job_id: str, tag: str, index: int | None) -> str: ...
