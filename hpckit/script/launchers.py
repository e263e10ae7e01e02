"""How a step's command is started on each rank. Every function gives quoted arguments."""

import re
from collections.abc import Mapping

from hpckit import shell
from hpckit.config.profile import Profile
from hpckit.plan.steps import Step
from hpckit.schedulers.base import Dialect
from hpckit.script import containers, point_values

_JOB_VARIABLES = ("RUN_ID", "RUN_DIR", "SHARED_DIR", "ATTEMPT", "POINT", "GIT_COMMIT", "STOP_FILE", "TASK", "LOCAL_DIR")
_WIDTH = 100
_RENUMBER_AMD_GPUS = (
    'if [[ ${ROCR_VISIBLE_DEVICES:-.} == "${CUDA_VISIBLE_DEVICES-}" ]]; then # The second counts within the first.',
    "  _commas=${ROCR_VISIBLE_DEVICES//[^,]}; CUDA_VISIBLE_DEVICES=$(seq -s , 0 ${#_commas}); unset GPU_DEVICE_ORDINAL",
    "fi",
)
# One program and its arguments: nothing that the shell would treat differently in front of a launcher.
_ONE_PROGRAM = re.compile(r"[\w./~-]+( (?:[\w \t./:,=+@%~\"'$-]|\$\{\w+\}|\\\n)*)?", re.ASCII)
_OF_THE_SHELL = re.compile(r"(\.|:|cd|command|eval|exec|exit|export|ml|module|set|source|time|ulimit|umask)( |$)")


def command_line(step: Step, profile: Profile, dialect: Dialect, program: str = "") -> str:
    """The command as it stands in the script. `program` is the line that starts a step's batch script."""
    outside, inside = [], []  # Of the container.
    wrapper = step.rank_wrapper
    if step.launcher in ("mpi", "horovod"):
        hidden = dialect.mpi_variables if step.shares_job else ()
        outside = [*(["env -u " + " -u ".join(hidden)] if hidden else []), *_mpi(step, profile, dialect)]
    elif step.launcher == "torchrun":
        outside = dialect.once_per_node(step) if (step.resources.nodes or 1) > 1 else []
        inside, wrapper = [*_torchrun(step, profile, dialect), *_rank_shell([], wrapper)], None
    elif step.launcher != "none":
        outside = [*dialect.launch(step), *_own(step)]
    if is_relayed(step):
        # Launchers pass on only some signals, so each rank gets its own. The work folder may be mounted noexec.
        inside.append('${HPCKIT_RELAY:+bash "$HPCKIT_RELAY"}')
    inside = [*containers.prefix(step, profile, dialect), *inside]
    lines = _rank_lines(step, profile, dialect) if outside else []
    if lines and not (inside or wrapper or program) and _may_lie_in_the_folder(step):
        lines.append('type -P -- "$1" >/dev/null || [[ ! -f $1 ]] || set -- "./$1" "${@:2}"')
    each_rank = _rank_shell(lines, wrapper) if outside else []
    prefix = [*containers.launch(step, profile, outside, dialect), *each_rank, *inside]
    if program:
        command = program
    elif isinstance(step.command, tuple):
        program = shell.join([*step.command, *step.args])
        # Unquoted, a first argument such as A=1 would be an assignment.
        command = re.sub(r"^(\w+\+?=\S*)", r"'\1'", program) if "'" not in program.split()[0] else program
        command += f" {point_values.ARRAY}" if step.passes_params else ""
    else:
        command = _per_rank(step, step.command) if prefix else step.command
    return _folded([*prefix, command])


def rank_variables(step: Step, dialect: Dialect) -> Mapping[str, str]:
    return dialect.rank_variables(step) if step.launcher == dialect.entry.launcher else {}


def rendezvous(profile: Profile, dialect: Dialect) -> tuple[str, str]:
    """Shell text for the host and the port where ranks meet."""
    # Each job needs a port of its own, below those that the kernel hands out.
    return profile.rendezvous_host, f"$((20000 + {dialect.job_id_shell} % 12000))"


def is_relayed(step: Step) -> bool:
    return bool(step.stop_signal) and step.launcher != "none"


def runs_open_mpi(step: Step, profile: Profile) -> bool:
    writes_mpirun = step.launcher == "horovod" or (step.launcher == "mpi" and not profile.mpi_command)
    return writes_mpirun and profile.mpi == "openmpi"


def names_local_dir(step: Step) -> bool:
    return "HPCKIT_LOCAL_DIR" in repr([step.text, step.args, step.launcher_args, step.rank_wrapper, step.environment])


def _rank_lines(step: Step, profile: Profile, dialect: Dialect) -> list[str]:
    """What each rank needs done on its own node, and with its own variables."""
    resources, lines = step.resources, []
    if variables := rank_variables(step, dialect):
        lines.append("export " + " ".join(f"{name}=${{{name}-${source}}}" for name, source in variables.items()))
    # Where mpirun is told its hosts, local_disk.sh.j2 has no way to them.
    only_mpirun_gets_there = names_local_dir(step) and _lists_other_hosts(dialect.mpi_hosts(step))
    if resources.nodes != 1 and (variables or step.launcher == "torchrun" or only_mpirun_gets_there):
        lines.append('mkdir -p -m 700 "${HPCKIT_LOCAL_DIR:-.}" 2>/dev/null')
    if step.points_at_once > 1 and step.launcher in ("mpi", "horovod"):
        lines.append('[[ -z ${HPCKIT_CPUS-} ]] || taskset -cp "$HPCKIT_CPUS" $$ >/dev/null')
    # A scheduler that starts ranks sets their GPUs anew, after the supervisor has renumbered the script's.
    if step.node_gpus and profile.gpu_vendor_in(resources.partition) == "amd" and dialect.rank_variables(step):
        lines += _RENUMBER_AMD_GPUS
    return lines


def _rank_shell(lines: list[str], wrapper: str | None) -> list[str]:
    """A shell in which each rank runs these lines, and which then becomes the command."""
    if not (lines or wrapper):
        return []
    text = "\n    ".join([*lines, " ".join(filter(None, ("exec", wrapper, '"$@"')))])
    return [f"bash -pc {shell.quote(text)} rank"]  # With -p, it reads no $BASH_ENV.


def _may_lie_in_the_folder(step: Step) -> bool:
    """srun finds such a program, and a shell doesn't."""
    program = step.command[0] if isinstance(step.command, tuple) else _per_rank(step, step.command).split()[0]
    return "/" not in program and not re.fullmatch(r"bash|python[\d.]*", program)


def _per_rank(step: Step, command: str) -> str:
    """The command as it is, where its arguments would be the same on every rank; otherwise in a shell of its own."""
    used = set(re.findall(r"\$\{?([A-Za-z_]\w*)", command))
    same_everywhere = {*step.variable_names, *(f"HPCKIT_{name}" for name in _JOB_VARIABLES)}
    same_everywhere -= set(step.environment.secrets)  # Slurm's accounting keeps srun's command line.
    plain = _ONE_PROGRAM.fullmatch(command) and not _OF_THE_SHELL.match(command) and "$$" not in command
    if plain and used <= same_everywhere:
        return command
    return f'bash {"-eo pipefail " if step.strict else ""}-c {shell.quote(command)} bash "$@"'


def _mpi(step: Step, profile: Profile, dialect: Dialect) -> list[str]:
    if profile.mpi_command and step.launcher == "mpi":
        return [profile.mpi_command, *_own(step)]
    ranks, hosts = step.resources.total_tasks, dialect.mpi_hosts(step)
    hosts = f"localhost:{ranks}" if step.shares_job else hosts
    if profile.mpi != "openmpi":  # Hydra passes the whole environment on.
        placement = [f"-hosts {hosts}"] if hosts else []
        if step.resources.tasks_per_node:
            placement.append(f"-ppn {step.resources.tasks_per_node}")
        return ["mpirun" if profile.mpi == "intel" else "mpiexec", f"-n {ranks}", *placement, *_own(step)]
    # Since Open MPI 5.0.10, mpirun takes the value of a one-dash -bind-to for the program.
    arguments = ["mpirun", f"-np {ranks}", *([f"-H {hosts}"] if hosts else []), "--bind-to none", "--map-by slot"]
    names = ["LD_LIBRARY_PATH", "PATH", *step.variable_names]
    if step.threads:
        names += ["OMP_NUM_THREADS", "MKL_NUM_THREADS"]
    if _lists_other_hosts(hosts):  # Their ranks don't inherit this shell's variables.
        names += [f"HPCKIT_{name}" for name in _JOB_VARIABLES] + (["HPCKIT_STOP_SIGNAL"] if step.stop_signal else [])
        names += ["HPCKIT_POINT_DIR"] if step.chdir or "HPCKIT_POINT_DIR" in step.text else []
    if step.launcher == "horovod" and "NCCL_DEBUG" not in names:
        arguments.append("-x NCCL_DEBUG=INFO")
    arguments += [f"-x {name}" for name in dict.fromkeys(names)]
    if step.launcher == "horovod":
        arguments += ["--mca pml ob1", "--mca btl ^openib"]
    return [*arguments, *_own(step)]


def _lists_other_hosts(hosts: str | None) -> bool:
    return hosts is not None and not hosts.startswith("localhost:")


def _torchrun(step: Step, profile: Profile, dialect: Dialect) -> list[str]:
    nodes = step.resources.nodes or 1
    endpoint = '"{}:{}"'.format(*rendezvous(profile, dialect)) if nodes > 1 else "localhost:0"
    meeting = [f'--rdzv-id="$(({dialect.job_id_shell}))"', "--rdzv-backend=c10d", f"--rdzv-endpoint={endpoint}"]
    shape = [f"--nnodes={nodes}", f"--nproc-per-node={step.workers_per_node}"]
    # Without the --, it would take the command's --log for its own.
    return [profile.torchrun_command, *shape, *meeting, *_own(step), "--no-python", "--"]


def _own(step: Step) -> list[str]:
    return [shell.expandable(argument) for argument in step.launcher_args]


def _folded(arguments: list[str]) -> str:
    """A long launch line is broken between arguments, with the command on a line of its own."""
    if len(arguments) == 1 or len(" ".join(arguments)) <= _WIDTH:
        return " ".join(arguments)
    lines = [arguments[0]]
    for argument in arguments[1:-1]:
        if len(lines[-1]) + len(argument) < _WIDTH - 4:
            lines[-1] += f" {argument}"
        else:
            lines.append(argument)
    return " \\\n  ".join([*lines, arguments[-1]])
