"""The keys of a cluster's profile."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, ClassVar, TypeVar

from hpckit import registry, shell
from hpckit.config.environment import MODULES
from hpckit.config.job import DIRECTIVES, OVERRIDES, cluster_name
from hpckit.config.rules import RulesKind, SiteRule
from hpckit.config.schema import Kind, Section, Table, Tree, fields, key
from hpckit.config.schema.fields import COUNT, DURATION, FLAG, LINE, MEMORY, TEXT, WORD, choice
from hpckit.config.units import Duration, Memory
from hpckit.transports.ssh.settings import Ssh

# A leading hyphen would make an ssh option of it.
_NAME = r"\w[\w.@\\:+%#=/,-]*"  # A gateway may want the target in the user's name, as in alice:target.
_HOST = fields.scalar(fields.matching(rf"({_NAME}@)?[\w\[][\w.:%\[\]+-]*", "a name, an alias or user@name:port"))
_HOSTS = fields.listed(_HOST)
_USER = fields.scalar(fields.matching(_NAME, "a user's name"))
_GPU_VENDOR = choice("nvidia", "amd")
_SHELL = fields.scalar(
    fields.matching(r"(/usr/bin/env |(/[\w.+-]+)*/)(ba|z)sh( -l| --login)?", "the full path of bash or zsh")
)


@dataclass(frozen=True)
class SshKeys:
    host: tuple[str, ...] = key(_HOSTS, "A name, user@name:port or an ssh_config alias; or a list to try.", ())
    user: str | None = key(_USER, "Your user name there.")
    jump: tuple[str, ...] = key(_HOSTS, "Jump hosts, in the order of dialling.", ())
    copy_host: str | None = key(_HOST, "The host for bulk transfers.")
    config_file: str | None = key(fields.LOCAL_PATH, "An ssh_config other than your own.")
    transport: str = key(choice("auto", "fabric", "openssh"), "What makes the connection.", "auto")
    login: bool = key(FLAG, "The first command logs in and holds the connection.", False)
    idle: Duration = key(DURATION, "How long a held connection may lie unused.", Duration(Ssh.idle_seconds))
    renew: str | None = key(LINE, "A command of this machine that renews your SSH certificate once it has expired.")
    timeout: Duration = key(DURATION, "How long each hop may take.", Duration(Ssh.timeout_seconds))


@dataclass(frozen=True)
class Partition:
    gpus_per_node: int | None = key(fields.number(0), "GPUs in each node.")
    gpu_type: tuple[str, ...] = key(fields.LINES, "Their model, or models.", ())
    gpu_vendor: str | None = key(_GPU_VENDOR, "Who makes them, if not as in the rest of the cluster.")
    cpus: int | None = key(COUNT, "CPU cores in each node.")
    memory: Memory | None = key(MEMORY, "Usable memory in each node.")
    max_time: Duration | None = key(DURATION, "The longest time limit.")
    max_nodes: int | None = key(COUNT, "The most nodes for one job.")
    min_nodes: int | None = key(COUNT, "The fewest nodes for one job.")
    min_gpus: int | None = key(COUNT, "The fewest GPUs for one job.")
    whole_nodes: bool = key(FLAG, "A job pays for all of each node.", False)
    max_cpus_per_gpu: int | None = key(COUNT, "The most cores for each GPU.")
    max_memory_per_gpu: Memory | None = key(MEMORY, "The most memory for each GPU.")
    auto: bool = key(FLAG, "It may be chosen for a job that names no partition.", True)


@dataclass(frozen=True)
class Profile:
    version: int = key(fields.VERSION, "The format's version.", fields.FORMAT)
    extends: str | None = key(fields.scalar(cluster_name), "The profile to start from.")
    description: str = key(TEXT, "A line for `hpckit clusters list`.", "")
    notes: str = key(TEXT, "What users should know, and where these facts come from.", "")
    scheduler: str = key(
        fields.OpenChoice(lambda: (each.name for each in registry.entries())), "What runs the jobs.", ""
    )
    ssh: SshKeys = key(Section(SshKeys, shorthand="host"), "How to get there. Absent: this machine.")
    workdir: str = key(fields.REMOTE_PATH, "Where runs live. Expanded on the cluster.", "~/hpckit-runs")
    shell: str = key(_SHELL, "The script's shebang: bash or zsh.", "/bin/bash")
    login_setup: tuple[str, ...] = key(fields.TEXTS, "Shell lines that run before hpckit's commands there.", ())
    setup: tuple[str, ...] = key(fields.TEXTS, "Shell lines that run first in every job.", ())
    defaults: Tree = key(OVERRIDES, "Any part of a job file.")
    directives: dict[str, tuple[str, ...]] = key(DIRECTIVES, "Options that always hold, and add to the job's.")
    rules: tuple[SiteRule, ...] = key(RulesKind(), "What the site sets or refuses, by what the job asks for.", ())
    modules: dict[str, tuple[str, ...]] = key(Table(MODULES), "The site's names for modules.")
    purge_modules: bool = key(FLAG, "A job that loads modules starts with `module purge`.", False)
    check_modules: bool = key(FLAG, "Check that each module loaded. Lmod needs no such check.", True)
    default_gpu_type: str | None = key(WORD, "The GPU model for a job that asks for GPUs and names none.")
    gpu_types: dict[str, str] = key(Table(WORD), "The site's names for GPU models.")
    gpus_per_node: int | None = key(COUNT, "GPUs in each node, for a job that has no partition.")
    gpu_vendor: str = key(_GPU_VENDOR, "Who makes the GPUs.", "nvidia")
    partitions: dict[str, Partition] = key(Table(Section(Partition)), "Partitions, in order of preference.")
    nodes: tuple[str, ...] = key(_HOSTS, "With `direct`: the machines to choose from.", ())
    mpi_nodes: tuple[str, ...] = key(_HOSTS, "With `direct`: the machines that MPI jobs go to first.", ())
    template: str | None = key(fields.LOCAL_PATH, "A template that extends a built-in one.")
    mpi: str = key(choice("openmpi", "intel", "mpich"), "The MPI flavour.", "openmpi")
    mpi_command: str | None = key(LINE, "Shell text that replaces mpirun and its options for `launcher: mpi`.")
    torchrun_command: str = key(fields.COMMAND_START, "Shell text that stands for torchrun.", "torchrun")
    rendezvous_host: str = key(
        fields.SHELL_WORD, "Shell text for the name by which ranks reach the first node.", "$(hostname)"
    )
    container_command: str = key(WORD, "apptainer, or singularity.", "apptainer")
    container_engine: str = key(choice("apptainer", "pyxis", "shifter", "cscs"), "What runs containers.", "apptainer")
    container_cache: str | None = key(fields.REMOTE_PATH, "Where pulled images are kept, if not in the workdir.")
    local_disk: str | None = key(fields.REMOTE_PATH, "A compute node's own disk. Expanded in the job.")
    install_on: str = key(choice("login", "job"), "Where `environment.install` builds its venv.", "login")
    poll_interval: Duration | None = key(DURATION, "The least time between two questions to the scheduler.")
    max_jobs: int | None = key(COUNT, "The site's cap on submitted jobs.")
    max_gpu_hours: int | None = key(fields.number(0), "The most GPU-hours that one run may be able to use.")
    max_array_size: int = key(COUNT, "The most jobs in one array.", 1000)
    sends_mail: bool = key(FLAG, "Whether the scheduler's mail works there.", True)
    ssh_to_nodes: bool | None = key(FLAG, "Whether users may ssh to their compute nodes.")

    name: str = ""
    lineage: tuple[str, ...] = ()  # The profiles that it extends, the base first, and then its own name.
    tree: Tree = field(default_factory=dict, repr=False, compare=False)
    unread: tuple[str, ...] = ()  # The keys of a run's stored profile that this hpckit doesn't know.

    def __getitem__(self, scheduler: str) -> Any:
        """A scheduler's section. A template reaches it as an attribute too."""
        if not (section := _options(scheduler)):
            raise KeyError(scheduler)
        return section.build(self.tree.get(scheduler) or {})

    @property
    def route(self) -> Ssh | None:
        """How to reach the cluster, or None if it is this machine."""
        ssh = self.ssh
        if not ssh.host:
            return None
        return Ssh(
            hosts=ssh.host,
            user=ssh.user,
            jump=ssh.jump,
            copy_host=ssh.copy_host,
            config_file=ssh.config_file,
            transport=ssh.transport,
            login=ssh.login,
            renew=ssh.renew,
            idle_seconds=ssh.idle.seconds,
            timeout_seconds=ssh.timeout.seconds,
        )

    @cached_property
    def address(self) -> str:
        """Where its runs are. The index stores it, so its form must stay; `same_cluster` compares two."""
        ssh = self.ssh
        service = self[self.scheduler].address if _options(self.scheduler) else None
        return repr((self.scheduler, ssh.host, ssh.user, ssh.jump, ssh.config_file, self.nodes, self.workdir, service))

    def gpu_name(self, model: str) -> str:
        """The site's name for a GPU model, whatever the case of either. One that isn't listed stays as it is."""
        alike = (name for listed, name in self.gpu_types.items() if listed.lower() == model.lower())
        return self.gpu_types.get(model) or next(alike, model)

    def gpu_vendor_in(self, partition: str | None) -> str:
        listed = self.partitions.get((partition or "").partition(",")[0])
        return (listed and listed.gpu_vendor) or self.gpu_vendor

    def same_cluster(self, other: Profile) -> bool:
        return same_cluster(self.address, other.address)

    @property
    def zsh(self) -> bool:
        return self.shell.removesuffix(" -l").removesuffix(" --login").endswith("zsh")


T = TypeVar("T", bound="SchedulerOptions")


class SchedulerOptions:
    """The base of the dataclass that a scheduler's options.py has as `OPTIONS`: its section of a profile."""

    section: ClassVar[str]  # The scheduler's name.

    @classmethod
    def of(cls: type[T], profile: Profile) -> T:
        found: T = profile[cls.section]
        return found

    @property
    def address(self) -> str | None:
        """What tells two clusters apart where ssh doesn't, such as a service's URL."""
        return None


@cache
def _options(scheduler: str) -> Section | None:
    entry = registry.find(scheduler)
    return Section(entry.load("options").OPTIONS) if entry and "options" in entry.parts else None


class _ProfileSection(Section):
    """Besides its own keys, a profile has a section for each scheduler. Only those that it uses are imported."""

    def name(self, written: str) -> str:
        return written.replace("-", "_") if self.child(written) else self._whole().name(written)

    def child(self, name: str) -> Kind | None:
        return super().child(name) or _options(name)

    def json_schema(self) -> dict[str, Any]:
        return self._whole().json_schema()

    def _whole(self) -> Section:
        whole = Section(Profile, aliases=self.aliases)
        for entry in registry.entries():
            if section := _options(entry.name):
                whole.fields[entry.name] = key(section, f"This site's settings for {entry.title}.").metadata
        return whole


@cache
def same_cluster(address: str, other: str) -> bool:
    """Whether two addresses lead to the same runs. Lists of machines grow and shrink, so one in common is enough."""
    (fixed, *lists), (other_fixed, *other_lists) = map(_parts, (address, other))
    return fixed == other_fixed and all(a == b or a & b for a, b in zip(lists, other_lists, strict=True))


def _parts(address: str) -> tuple[tuple[object, ...], set[str], set[str]]:
    scheduler, hosts, user, jump, config_file, nodes, workdir, service = ast.literal_eval(address)

    def logins(names: tuple[str, ...]) -> set[str]:
        return {f"{user}@{name}" if user and "@" not in name else name for name in names}

    folder = shell.path(re.sub("/+", "/", workdir).rstrip("/"))
    fixed = (scheduler, jump, config_file, folder, (service or "").rstrip("/"))
    return fixed, logins(hosts), set(nodes) if hosts else logins(nodes)


PROFILE = _ProfileSection(
    Profile, aliases={"hostname": "ssh.host", "username": "ssh.user", "resources": "defaults.resources"}
)
