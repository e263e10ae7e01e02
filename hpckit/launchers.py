"""How a step's command is started on each rank. Every function gives shell words, already quoted."""

from __future__ import annotations

import re
from collections.abc import Callable

from hpckit import shell
from hpckit.config.profile import Profile
from hpckit.plan.steps import Step
from hpckit.schedulers.base import Dialect

_JOB_VARIABLES = ("RUN_ID", "RUN_DIR", "SHARED_DIR", "ATTEMPT", "POINT", "GIT_COMMIT", "STOP_FILE", "TASK")
_WIDTH = 100
# One program and its arguments: nothing that the shell would treat differently in front of a launcher.
_ONE_PROGRAM = re.compile(r"[\w./~-]+( (?:[\w \t./:,=+@%~\"'$-]|\$\{\w+\}|\\\n)*)?", re.ASCII)
_OF_THE_SHELL = re.compile(r"(\.|:|cd|command|eval|exec|exit|export|ml|module|set|source|time|ulimit|umask)( |$)")


def command_line(step: Step, profile: Profile, dialect: Dialect) -> str:
    """The command as it stands in the script."""
    outside = _LAUNCHERS[step.launcher](step, profile, dialect)
    inside = _torchrun(step, dialect) if step.launcher == "torchrun" else []
    if step.stop_signal and step.launcher != "none":
        inside.append('"${HPCKIT_RELAY:-env}"')  # Launchers pass on only some signals, so each rank gets its own.
    prefix = [*outside, *([] if dialect.runs_containers else _container(step, profile)), *inside]
    if isinstance(step.command, tuple):
        program = shell.join([*step.command, *step.args])
        # Unquoted, a first word such as A=1 would be an assignment.
        command = re.sub(r"^(\w+\+?=\S*)", r"'\1'", program) if "'" not in program.split()[0] else program
    else:
        command = _per_rank(step, step.command) if prefix else step.command
    return _folded([*prefix, command])


def _per_rank(step: Step, command: str) -> str:
    """The command as it is, where its words would be the same on every rank; otherwise in a shell of its own."""
    used = set(re.findall(r"\$\{?([A-Za-z_]\w*)", command))
    same_everywhere = {*step.variable_names, *(f"HPCKIT_{name}" for name in _JOB_VARIABLES)}
    same_everywhere -= set(step.environment.secrets)  # Slurm's accounting keeps srun's command line.
    plain = _ONE_PROGRAM.fullmatch(command) and not _OF_THE_SHELL.match(command) and "$$" not in command
    if plain and used <= same_everywhere:
        return command
    return f'bash {"-eo pipefail " if step.strict else ""}-c {shell.quote(command)} bash "$@"'


def _srun(step: Step, profile: Profile, dialect: Dialect) -> list[str]:
    words = ["srun", "--kill-on-bad-exit=1"]
    # Slurm 22.05 and 23.02 don't pass --cpus-per-task from sbatch on to srun.
    if step.resources.cpus_per_task:
        words.append(f"--cpus-per-task={step.resources.cpus_per_task}")
    return [*words, *_own(step)]


def _mpi(step: Step, profile: Profile, dialect: Dialect) -> list[str]:
    if profile.mpi_command and step.launcher == "mpi":
        return [profile.mpi_command, *_own(step)]
    ranks, hosts = step.resources.total_tasks, dialect.mpi_hosts(step)
    if profile.mpi != "openmpi":  # Hydra passes the whole environment on.
        placement = [f"-hosts {hosts}"] if hosts else []
        if step.resources.tasks_per_node:
            placement.append(f"-ppn {step.resources.tasks_per_node}")
        return ["mpirun" if profile.mpi == "intel" else "mpiexec", f"-n {ranks}", *placement, *_own(step)]
    words = ["mpirun", f"-np {ranks}", *([f"-H {hosts}"] if hosts else []), "-bind-to none", "-map-by slot"]
    names = ["LD_LIBRARY_PATH", "PATH", *step.variable_names]
    if step.threads:
        names += ["OMP_NUM_THREADS", "MKL_NUM_THREADS"]
    if hosts and not hosts.startswith("localhost:"):  # The other nodes' ranks don't inherit this shell's variables.
        names += [f"HPCKIT_{name}" for name in _JOB_VARIABLES] + (["HPCKIT_STOP_SIGNAL"] if step.stop_signal else [])
    if step.launcher == "horovod" and "NCCL_DEBUG" not in names:
        words.append("-x NCCL_DEBUG=INFO")
    words += [f"-x {name}" for name in dict.fromkeys(names)]
    if step.launcher == "horovod":
        words += ["-mca pml ob1", "-mca btl ^openib"]
    return [*words, *_own(step)]


def _torchrun(step: Step, dialect: Dialect) -> list[str]:
    nodes = step.resources.nodes or 1
    # Each job needs a port of its own, below those that the kernel hands out.
    endpoint = f'"$(hostname):$((20000 + {dialect.job_id_word} % 12000))"' if nodes > 1 else "localhost:0"
    rendezvous = [
        f'--rdzv-id="$(({dialect.job_id_word}))"',
        "--rdzv-backend=c10d",
        f"--rdzv-endpoint={endpoint}",
    ]
    shape = [f"--nnodes={nodes}", f"--nproc-per-node={step.workers_per_node}"]
    return ["torchrun", *shape, *rendezvous, *_own(step), "--no-python", "--"]  # Or it would take --log for its own.


def _each_node(step: Step, profile: Profile, dialect: Dialect) -> list[str]:
    return dialect.once_per_node(step) if (step.resources.nodes or 1) > 1 else []


def _container(step: Step, profile: Profile) -> list[str]:
    if not step.environment.container:
        return []
    gpus = ["--nv"] if step.resources.total_gpus else []
    return [f"{profile.container_command} exec", *gpus, shell.path(step.environment.container)]


def _own(step: Step) -> list[str]:
    return [shell.expandable(word) for word in step.launcher_args]


def _folded(words: list[str]) -> str:
    """A long launch line is broken between words, with the command on a line of its own."""
    if len(words) == 1 or len(" ".join(words)) <= _WIDTH:
        return " ".join(words)
    lines = [words[0]]
    for word in words[1:-1]:
        if len(lines[-1]) + len(word) < _WIDTH - 4:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return " \\\n  ".join([*lines, words[-1]])


_LAUNCHERS: dict[str, Callable[[Step, Profile, Dialect], list[str]]] = {
    "none": lambda step, profile, dialect: [],
    "srun": _srun,
    "mpi": _mpi,
    "horovod": _mpi,
    "torchrun": _each_node,
}
