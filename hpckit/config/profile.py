"""The keys of a cluster's profile."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from hpckit.config import kinds
from hpckit.config.job import MODULES, OVERRIDES, SCHEDULERS, cluster_name
from hpckit.config.kinds import COUNT, DURATION, FLAG, LINE, MEMORY, TEXT, WORD, choice
from hpckit.config.options.determined import DeterminedOptions
from hpckit.config.options.gce import GceOptions
from hpckit.config.options.lsf import LsfOptions
from hpckit.config.options.slurm import SlurmOptions
from hpckit.config.schema import Section, Table, Tree, key
from hpckit.config.units import Duration, Memory
from hpckit.transports.settings import Ssh

# A leading hyphen would make an ssh option of it.
_HOST = kinds.scalar(kinds.matching(r"(\w[\w.@\\-]*@)?[\w\[][\w.:%\[\]+-]*", "a name, an alias or user@name:port"))
_HOSTS = kinds.listed(_HOST)
_USER = kinds.scalar(kinds.matching(r"\w[\w.@\\-]*", "a user's name"))
_SHELL = kinds.scalar(
    kinds.matching(r"(/usr/bin/env |(/[\w.+-]+)*/)(ba|z)sh( -l| --login)?", "the full path of bash or zsh")
)


@dataclass(frozen=True)
class SshKeys:
    host: tuple[str, ...] = key(_HOSTS, "A name, user@name:port or an ssh_config alias; or a list to try.", ())
    user: str | None = key(_USER, "Your user name there.")
    jump: tuple[str, ...] = key(_HOSTS, "Jump hosts, in the order of dialling.", ())
    copy_host: str | None = key(_HOST, "The host for bulk transfers.")
    config_file: str | None = key(kinds.LOCAL_PATH, "An ssh_config other than your own.")
    transport: str = key(choice("auto", "fabric", "openssh"), "What makes the connection.", "auto")
    login: bool = key(FLAG, "The first command logs in and holds the connection.", False)
    idle: Duration = key(DURATION, "How long a held connection may lie unused.", Duration(Ssh.idle_seconds))
    timeout: Duration = key(DURATION, "How long each hop may take.", Duration(Ssh.timeout_seconds))


@dataclass(frozen=True)
class Partition:
    gpus_per_node: int | None = key(kinds.number(0), "GPUs in each node.")
    gpu_type: tuple[str, ...] = key(kinds.LINES, "Their model, or models.", ())
    cpus: int | None = key(COUNT, "CPU cores in each node.")
    memory: Memory | None = key(MEMORY, "Usable memory in each node.")
    max_time: Duration | None = key(DURATION, "The longest time limit.")
    max_nodes: int | None = key(COUNT, "The most nodes for one job.")
    max_cpus_per_gpu: int | None = key(COUNT, "The most cores for each GPU.")
    max_memory_per_gpu: Memory | None = key(MEMORY, "The most memory for each GPU.")
    auto: bool = key(FLAG, "It may be chosen for a job that names no partition.", True)


@dataclass(frozen=True)
class Profile:
    version: int = key(kinds.VERSION, "The format's version.", kinds.FORMAT)
    extends: str | None = key(kinds.scalar(cluster_name), "The profile to start from.")
    description: str = key(TEXT, "A line for `hpckit clusters list`.", "")
    notes: str = key(TEXT, "What users should know, and where these facts come from.", "")
    scheduler: str = key(choice(*SCHEDULERS), "What runs the jobs.", "")
    ssh: SshKeys = key(Section(SshKeys, shorthand="host"), "How to get there. Absent: this machine.")
    workdir: str = key(kinds.REMOTE_PATH, "Where runs live. Expanded on the cluster.", "~/hpckit-runs")
    shell: str = key(_SHELL, "The script's shebang: bash or zsh.", "/bin/bash")
    setup: tuple[str, ...] = key(kinds.TEXTS, "Shell lines that run first in every job.", ())
    defaults: Tree = key(OVERRIDES, "Any part of a job file.")
    modules: dict[str, tuple[str, ...]] = key(Table(MODULES), "The site's names for modules.")
    purge_modules: bool = key(FLAG, "A job that loads modules starts with `module purge`.", False)
    check_modules: bool = key(FLAG, "Check that each module loaded. Lmod needs no such check.", True)
    default_gpu_type: str | None = key(WORD, "The GPU model for a job that asks for GPUs and names none.")
    gpu_types: dict[str, str] = key(Table(WORD), "The site's names for GPU models.")
    partitions: dict[str, Partition] = key(Table(Section(Partition)), "Partitions, in order of preference.")
    nodes: tuple[str, ...] = key(_HOSTS, "With `direct`: the machines to choose from.", ())
    mpi_nodes: tuple[str, ...] = key(_HOSTS, "With `direct`: the machines for MPI jobs that need no GPU.", ())
    template: str | None = key(kinds.LOCAL_PATH, "A template that extends a built-in one.")
    mpi: str = key(choice("openmpi", "intel", "mpich"), "The MPI flavour.", "openmpi")
    mpi_command: str | None = key(LINE, "Shell text that replaces mpirun and its options for `launcher: mpi`.")
    container_command: str = key(WORD, "apptainer, or singularity.", "apptainer")
    install_on: str = key(choice("login", "job"), "Where `environment.install` builds its venv.", "login")
    poll_interval: Duration | None = key(DURATION, "The least time between two questions to the scheduler.")
    max_jobs: int | None = key(COUNT, "The site's cap on submitted jobs.")
    max_array_size: int = key(COUNT, "The most jobs in one array.", 1000)
    ssh_to_nodes: bool | None = key(FLAG, "Whether users may ssh to their compute nodes.")
    slurm: SlurmOptions = key(Section(SlurmOptions), "How this site spells its Slurm requests.")
    lsf: LsfOptions = key(Section(LsfOptions), "How this site spells its LSF requests.")
    determined: DeterminedOptions = key(Section(DeterminedOptions), "The Determined master.")
    gce: GceOptions = key(Section(GceOptions), "The Compute Engine project.")

    name: str = ""
    lineage: tuple[str, ...] = ()  # The profiles that it extends, the base first, and then its own name.
    tree: Tree = field(default_factory=dict, repr=False, compare=False)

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
            idle_seconds=ssh.idle.seconds,
            timeout_seconds=ssh.timeout.seconds,
        )

    @cached_property
    def address(self) -> str:
        """Equal for profiles that lead to the same runs. The index stores it, so its form must stay."""
        ssh = self.ssh
        service = getattr(getattr(self, self.scheduler, None), "address", None)  # Of a master, or a project.
        return repr((self.scheduler, ssh.host, ssh.user, ssh.jump, ssh.config_file, self.nodes, self.workdir, service))

    @property
    def zsh(self) -> bool:
        return self.shell.removesuffix(" -l").removesuffix(" --login").endswith("zsh")


PROFILE = Section(Profile, aliases={"hostname": "ssh.host", "username": "ssh.user", "resources": "defaults.resources"})
