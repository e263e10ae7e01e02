"""The keys of a job file."""

import os
import re
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from hpckit import addresses, registry
from hpckit.config import annotations
from hpckit.config.batch_script import SCRIPT, BatchScript
from hpckit.config.environment import Environment, shell_text
from hpckit.config.metrics import METRICS
from hpckit.config.notify import Notify
from hpckit.config.params import PARAMS
from hpckit.config.schema import Layer, Leaf, Problems, Section, Table, Tree, Value, fields, key
from hpckit.config.schema.fields import COUNT, DURATION, FLAG, LINE, LINES, MEMORY, TEXTS, WORD, number
from hpckit.config.schema.yaml_reader import Node, Sequence
from hpckit.config.sheet import SHEET, Sheet
from hpckit.config.sweep import Sweep, SweepKind
from hpckit.config.units import MAX_POINTS, Duration, Memory, parse_indices
from hpckit.errors import InputError

LAUNCHERS = ("none", "mpi", "horovod", "torchrun")  # A scheduler may add one of its own.
AUTO = -1  # For `points_per_job`. No step has it: planning puts a number in its place.


def _command(node: Node) -> str | tuple[str, ...]:
    command = TEXTS.parse(node) if isinstance(node, Sequence) else shell_text(fields.text_of(node))
    if not command:
        raise InputError("is empty", "say what to run, such as: python train.py")
    return command


def _directive(text: str) -> str:
    text = re.sub(r"^#[A-Z]+\s+", "", fields.line(text))
    if not text.startswith("-"):
        raise InputError(f"{text!r} is not an option", "start it with a plain hyphen, as in --mail-type=END")
    return text


def _nodelist(node: Node) -> str:
    return ",".join(fields.WORDS.parse(node))


def _code_root(node: Node) -> str | bool:
    text = LINE.parse(node)
    if text.lower() in ("false", "no", "off"):
        return False
    return fields.absolute("." if text.lower() == "true" else text, node.where)


def source(node: Node) -> str:
    """Where an input comes from. One on the laptop becomes `local:` and its absolute path."""
    text: str = LINE.parse(node)
    if text in (".", "..") or text.startswith(("./", "../", f".{os.sep}", f"..{os.sep}")):
        return f"local:{fields.absolute(text, node.where)}"
    if not re.match(r"[/~$]|\.\.?\\|gs://.|local:.|run:[^/]+(/|$)", text):
        if addresses.scheme(text) == "gs":
            raise InputError("is no bucket's address", "write gs://BUCKET/PATH, in lower case and with two slashes")
        addresses.refuse_url(text, "a path, run:RUN/PATH or, on Compute Engine, gs://BUCKET/PATH")
        raise InputError(
            f'"{text}" could be on the laptop or on the cluster', f"write ./{text} for the one, ~/{text} for the other"
        )
    return text


class StartFolder(NamedTuple):
    path: str  # On the cluster, where `~` and variables expand.
    is_relative: bool  # As it was written, so `path` is one of this machine.


def _start_folder(node: Node) -> StartFolder:
    text: str = LINE.parse(node)
    addresses.refuse_url(text, "a folder on the cluster")
    if len(text) > 1000:
        raise InputError("is longer than 1,000 characters")
    if re.match(r"~[^/]", text):
        raise InputError("only your own home folder is spelt with ~", "write the whole path")
    if text[0] in "/~$":
        return StartFolder(text, False)
    if "$" in text:
        raise InputError("variables don't expand in a relative path", "start it with /, ~ or a variable")
    return StartFolder(fields.absolute(text, node.where).replace("$", "$$"), True)


class _StartFolderKind(fields.PathKind):
    def read(self, node: Node, key: str, problems: Problems) -> Value | None:
        found = super().read(node, key, problems)
        return found and found._replace(written=found.value.path)


def _input_name(name: str) -> str:
    if fields.line(name) != name or {"", ".", ".."} & set(name.split("/")):
        raise InputError("an input's name is a path inside the job's folder", "use a plain name, such as data")
    return name


def _signal(text: str) -> str:
    return fields.one_of(text.upper().removeprefix("SIG"), ("USR1", "USR2", "TERM", "INT", "HUP"))


def _points_per_job(node: Node) -> int:
    count: int = AUTO if fields.text_of(node).strip().lower() == "auto" else COUNT.parse(node)
    return count


_PER_JOB = Leaf(_points_per_job, {"anyOf": [COUNT.schema, {"enum": ["auto"]}]})
LAUNCHER = fields.OpenChoice(lambda: chain(LAUNCHERS, (each.launcher for each in registry.entries() if each.launcher)))
_DIRECTED = fields.OpenChoice(lambda: (each.name for each in registry.entries() if each.directive_prefix))
DIRECTIVES = Table(fields.listed(fields.scalar(_directive)), _DIRECTED.check)
_SHELL = fields.scalar(
    fields.matching(r"(/usr/bin/env |(/[\w.+-]+)*/)?(ba|z)sh( -l| --login)?", "bash, zsh, or the full path of one")
)
cluster_name = fields.matching(r"\w[\w.-]*", "a profile's name, never a path: letters, digits, . _ and -")
IMAGE = fields.scalar(
    fields.matching(r"(([-a-z0-9.]+:)?[a-z][-a-z0-9]{0,62}/)?[a-z][-a-z0-9]{0,62}", "NAME or PROJECT/NAME")
)
DISK_TYPE = fields.scalar(fields.matching(r"[a-z][-a-z0-9]{0,62}", "a disk type, such as pd-ssd"))
RUN_AS = fields.scalar(fields.matching(r"[a-z_][\w.-]{0,31}", "up to 32 of a-z, 0-9, _, . and -, such as ada"))
NETWORK_TAGS = fields.listed(
    fields.scalar(fields.matching(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", "up to 63 of a-z, 0-9 and -, such as allow-ssh"))
)
step_name = fields.matching(r"[A-Za-z][\w-]{0,39}", "a letter, then up to 39 letters, digits, _ and -")


@dataclass(frozen=True)
class Resources:
    nodes: int | None = key(COUNT, "How many nodes.")
    nodelist: str | None = key(Leaf(_nodelist, fields.WORDS.schema), "Which nodes.")
    gpus: int | None = key(number(0), "GPUs in all.")
    gpus_per_node: int | None = key(number(0), "GPUs on each node.")
    gpu_type: str | None = key(LINE, "The GPU model, such as h100.")
    tasks: int | None = key(COUNT, "Ranks in all.")
    tasks_per_node: int | None = key(COUNT, "Ranks on each node.")
    cpus_per_task: int | None = key(COUNT, "CPU cores for each rank.")
    cpus_per_gpu: int | None = key(COUNT, "CPU cores for each GPU, shared among a node's ranks.")
    memory: Memory | None = key(MEMORY, "Memory on each node, such as 32G.")
    memory_per_cpu: Memory | None = key(MEMORY, "Memory for each CPU core.")
    time: Duration | None = key(DURATION, "The time limit, such as 90m, 1d12h or 12:00:00.")
    partition: str | None = key(WORD, "The partition, queue or pool.")
    account: str | None = key(WORD, "The account or project that pays.")
    qos: str | None = key(WORD, "Slurm's quality of service.")
    constraint: str | None = key(LINE, "Features that the nodes must have.")
    exclusive: bool = key(FLAG, "Share the nodes with no other job.", False)
    shm_size: Memory | None = key(MEMORY, "The container's shared memory, on Determined.")
    machine_type: str | None = key(WORD, "The machine type, on Compute Engine.")
    spot: bool = key(FLAG, "Take a Spot VM, on Compute Engine.", False)
    image: str | None = key(IMAGE, "The VM's boot image, on Compute Engine.")
    image_family: str | None = key(IMAGE, "Boot the newest image of this family, on Compute Engine.")
    disk_size: Memory | None = key(MEMORY, "The VM's boot disk, on Compute Engine.")
    disk_type: str | None = key(DISK_TYPE, "That disk's type, such as pd-ssd.")

    @property
    def total_gpus(self) -> int:
        return self.gpus or (self.gpus_per_node or 0) * (self.nodes or 1)

    @property
    def total_tasks(self) -> int:
        return self.tasks or (self.tasks_per_node or 1) * (self.nodes or 1)

    @property
    def node_gpus(self) -> int:
        return self.gpus_per_node or -(-self.total_gpus // (self.nodes or 1))

    @property
    def node_tasks(self) -> int:
        """The most tasks on one node, taking an open node count as one."""
        return self.tasks_per_node or -(-self.total_tasks // (self.nodes or 1))

    @property
    def node_cpus(self) -> int:
        return self.node_tasks * (self.cpus_per_task or 1)

    @property
    def node_memory(self) -> Memory | None:
        return Memory(self.memory_per_cpu.mib * self.node_cpus) if self.memory_per_cpu else self.memory


@dataclass(frozen=True)
class Code:
    root: str | bool | None = key(
        fields.PathKind(_code_root, {"type": ["string", "boolean"]}), "The folder to ship, or false."
    )
    include: tuple[str, ...] = key(LINES, "Patterns to ship although they are ignored.", ())
    exclude: tuple[str, ...] = key(LINES, "Patterns to leave out.", ())
    max_size: Memory = key(MEMORY, "Stop if the code is larger than this.", Memory(256))


_RESOURCE_ALIASES = {
    "mem": "memory", "ram": "memory", "mem_per_cpu": "memory_per_cpu", "cpus": "cpus_per_task",
    "cores": "cpus_per_task", "ntasks": "tasks", "ntasks_per_node": "tasks_per_node", "gres": "gpus_per_node",
    "queue": "partition", "pool": "partition", "walltime": "time", "time_limit": "time", "project": "account",
}  # fmt: skip
_ALIASES = {"env": "environment.variables", "job_name": "name", "run": "command", "user": "run_as"}


@dataclass(frozen=True)
class Settings:
    """What a step may set, and otherwise inherits from the top level."""

    command: str | tuple[str, ...] = key(
        Leaf(_command, TEXTS.schema), "Shell text, or a list that is taken literally.", ""
    )
    script: BatchScript | None = key(SCRIPT, "In place of `command`: a batch script, with its directives.")
    shell: str = key(_SHELL, "The shell that runs the job: bash, zsh, or the path of one.", "")
    params: dict[str, str] = key(PARAMS, "Reach the job as variables, as typed.")
    params_as: str = key(fields.choice("hydra", "flags", "none"), "Append the params as k=v, or as --k v.", "none")
    launcher: str = key(LAUNCHER, "Starts the ranks.", "none")
    launcher_args: tuple[str, ...] = key(LINES, "More arguments for the launcher, one word each.", ())
    rank_wrapper: str | None = key(fields.COMMAND_START, "A program that each rank runs the command under.")
    strict: bool = key(FLAG, "Stop at the first failing line or pipe.", True)
    resources: Resources = key(Section(Resources, aliases=_RESOURCE_ALIASES), "What to ask for.")
    environment: Environment = key(Section(Environment, aliases={"env": "variables"}), "What to set up.")
    outputs: tuple[str, ...] = key(LINES, "What `hpckit fetch` brings back.", ())
    metrics: tuple[str, ...] = key(METRICS, "The JSON or JSON Lines files that `hpckit results` reads.", ())
    directives: dict[str, tuple[str, ...]] = key(DIRECTIVES, "Options passed to a scheduler as they are.")
    sweep: Sweep | None = key(SweepKind(), "A grid of params, or a list of chosen points.")
    samples: int | None = key(number(1, MAX_POINTS), "Draw this many points of the sweep at random.")
    sweep_seed: int | None = key(number(0, 10**12 - 1), "The seed of those draws. The default is 0.")
    sweep_file: Sheet | None = key(SHEET, "A CSV or TSV file, or a plain list, with a point in each row.")
    array: tuple[int, ...] = key(
        Leaf(lambda node: parse_indices(",".join(TEXTS.parse(node))), TEXTS.schema), "Native indices: 0-9.", ()
    )
    max_parallel: int | None = key(COUNT, "How many of a sweep's or array's jobs may run at once.")
    points_per_job: int = key(_PER_JOB, "How many of a sweep's points one job runs, in turn; or auto.", 1)
    points_at_once: int = key(number(1, 1024), "How many of a sweep's points one job runs side by side.", 1)
    retries: int = key(number(0, 20), "How often to run a failed command again.", 0)
    retry_pause: Duration = key(DURATION, "The pause before each retry.", Duration(10))
    max_requeues: int = key(number(0, 1000), "How often to queue again at the time limit or on preemption.", 0)
    stop_signal: str | None = key(fields.scalar(_signal, {"type": "string"}), "Warns each rank before the limit.")
    stop_notice: Duration | None = key(DURATION, "How long before the time limit the warning comes.")
    notify: Notify = key(Section(Notify, shorthand="when"), "When to send mail, or to post to a webhook.")
    ports: tuple[int, ...] = key(fields.listed(number(1, 65535)), "Ports that the job serves.", ())
    keep_alive: Duration | None = key(DURATION, "How long the VM outlives its job, on Compute Engine.")
    run_as: str | None = key(RUN_AS, "The user that the job runs as, on Compute Engine.")
    network_tags: tuple[str, ...] = key(NETWORK_TAGS, "The VM's tags for firewall rules, on Compute Engine.", ())


SETTINGS = Layer(Settings, aliases=_ALIASES)


@dataclass(frozen=True)
class StepSettings(Settings):
    needs: tuple[str, ...] = key(fields.WORDS, "Steps that must complete first.", ())
    needs_end: tuple[str, ...] = key(fields.WORDS, "Steps that must end first, well or not.", ())


@dataclass(frozen=True)
class JobSettings(Settings):
    """What any layer may set: a profile's defaults, the file, its entry for a cluster, or flags."""

    name: str | None = key(annotations.NAME, "The job's name. The default is the file's stem.")
    tags: tuple[str, ...] = key(annotations.TAGS, "Words by which `status --tag` finds the run.", ())
    note: str = key(annotations.NOTE, "What the run is for.", "")
    code: Code = key(Section(Code, shorthand="root"), "The folder to ship, or false.")
    chdir: StartFolder | None = key(
        _StartFolderKind(_start_folder, {"type": "string"}), "Start in this folder on the cluster, and ship nothing."
    )
    inputs: dict[str, str] = key(
        Table(fields.PathKind(source, {"type": "string"}), _input_name), "Data that appears in the job's folder."
    )
    steps: dict[str, Tree] = key(Table(Layer(StepSettings, aliases=_ALIASES), step_name), "A pipeline's steps.")


OVERRIDES = Layer(JobSettings, aliases=_ALIASES)


@dataclass(frozen=True)
class JobFile(JobSettings):
    version: int = key(fields.VERSION, "The format's version.", fields.FORMAT)
    extends: str | None = key(fields.LOCAL_PATH, "Another job file, whose keys hold unless this one gives them.")
    cluster: str | None = key(fields.scalar(cluster_name), "The name of a cluster's profile.")
    clusters: dict[str, Tree] = key(Table(OVERRIDES, cluster_name), "Overrides for one cluster each.")


JOB_FILE = Section(JobFile, aliases=_ALIASES)
