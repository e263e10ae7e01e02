"""The flags that people bring from sbatch and bsub. Three of them work, and the others point to what does."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence

from hpckit.cli.options import Parser
from hpckit.errors import InputError

_AS_IT_IS = "`hpckit sbatch` takes sbatch's own options, and `hpckit bsub` bsub's"
_OWN = "an option of the script or command itself goes last, after --"
_LOG = "put it among the script's directives, or read the output with `hpckit logs`"
_SPELLINGS = {
    "--time T": "-t -W",
    "--partition P": "-p --queue",
    "--partition P, or --set resources.qos=QOS": "-q",
    "--account A": "-A -P",
    "--nodes N": "-N -nnodes",
    "--cpus N": "--cpus-per-task",
    "--memory SIZE": "--mem",
    "--gpus N, with --gpu-type MODEL": "--gres -G -gpu",
    "--cluster C for a profile, or --memory SIZE": "-M",
    "--cluster C": "--clusters --on",
    "--after RUN, or --set resources.nodelist=NODES": "-w",
    "--follow": "--wait -K",
    "--dry-run": "--test-only",
    "hpckit run -- COMMAND": "--wrap",
    "--name NAME": "-J --job-name",
    "--set chdir=FOLDER": "-D --chdir -cwd",
    "--export ALL,NAME=VALUE": "-env",
    "--set resources.tasks=N": "-n --ntasks",
    "--set resources.tasks_per_node=N": "--ntasks-per-node --tasks-per-node",
    "--set resources.gpus_per_node=N": "--gpus-per-node",
    "--set resources.cpus_per_gpu=N": "--cpus-per-gpu",
    "--set resources.memory_per_cpu=SIZE": "--mem-per-cpu",
    "--set resources.qos=QOS": "--qos",
    "--set resources.constraint=FEATURES": "-C --constraint",
    "--set resources.nodelist=NODES": "--nodelist -m",
    "--set resources.exclusive=true": "--exclusive",
    "--set notify=end": "--mail-type",
    "--set notify.email=ADDRESS": "--mail-user -u",
    "--set max_requeues=N": "--requeue",
}
_DIRECTIVES = (
    "-b -B -E -H -i -L -R -S -U -x -app -alloc_flags --begin --comment --container --cpu-freq --deadline"
    " --distribution --exclude --export-file --get-user-env --gpu-bind --gpus-per-task --hint --hold --input"
    " --kill-on-invalid-dep --licenses --mem-per-gpu --nice --no-requeue --ntasks-per-core --ntasks-per-gpu"
    " --oversubscribe --reservation --signal --switches --threads-per-core --time-min --tmp --wckey"
)
_ADVICE = {
    **{flag: f"write {spelling}" for spelling, flags in _SPELLINGS.items() for flag in flags.split()},
    **dict.fromkeys(("-o", "--output", "-e", "--error", "-oo", "-eo", "--open-mode"), _LOG),
    "--parsable": "leave it out: stdout has only the run's id, and --json has the scheduler's",
    **dict.fromkeys(_DIRECTIVES.split(), "put it among the script's directives, or under the job file's `directives`"),
}


def add(parser: ArgumentParser) -> None:
    assert isinstance(parser, Parser)
    parser.check_words = _check
    group = parser.add_argument_group("as with sbatch")
    group.add_argument("-a", "--array", type=_array, metavar="INDICES", help="such as 0-9, or 1-20%%4 for four at once")
    text = "variables for the job, beside the login's"
    group.add_argument("--export", action="append", default=[], type=_variables, metavar="ALL,NAME=VALUE", help=text)
    text = "the same as --after"
    group.add_argument("-d", "--dependency", action="extend", dest="after", type=_runs, metavar="afterok:ID", help=text)


def overrides(args: Namespace) -> dict[str, object]:
    variables = {name: value for given in args.export for name, value in given.items()}
    return (args.array or {}) | ({"environment.variables": variables} if variables else {})


def _check(prog: str, words: Sequence[str]) -> None:
    """Before parsing, which would take bsub's -cwd for `-c wd`, and an unknown flag's value for the file."""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag = word.partition("=")[0]
        if flag not in _ADVICE and not word.startswith("--"):
            flag = word[:2]
        if re.fullmatch(r"-c ?\d{1,3}", word if len(word) > 2 else f"{word} {following}"):
            raise InputError(f"{prog}: -c names the cluster", "write --cpus N; or --cluster C, for one of that name")
        if flag in _ADVICE:
            raise InputError(f"{prog} has no {flag}", f"{_ADVICE[flag]}\n  {_AS_IT_IS}\n  {_OWN}")


def _array(text: str) -> dict[str, object]:
    if not (match := re.fullmatch(r"\[?([\d,:-]+)\]?(?:%(\d{1,9}))?", text, re.ASCII)):
        raise ArgumentTypeError(f"{text} is no list of indices, such as 0-9, 1,3,5 or 1-20%4")
    # A new list replaces the script's limit too.
    return {"array": match[1], "max_parallel": int(match[2] or 0) or None}


def _variables(text: str) -> dict[str, str]:
    """As sbatch reads them, a comma between quotes belongs to the value."""
    first, *items = re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", text) or [""]
    if first.upper() != "ALL":
        problem = "--export: without ALL first, sbatch would keep the login's variables from the job"
        raise InputError(
            problem, f"write --export ALL,NAME=VALUE, or put it among the script's directives\n  {_AS_IT_IS}"
        )
    variables = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not equals:
            fix = f'write {name}="${name}"; or, for a secret, --set environment.secrets={name}'
            raise InputError(f"--export: {name} has no value", fix)
        variables[name] = re.sub(r"""\A(["'])(.*)\1\Z""", r"\2", value, flags=re.DOTALL).replace("$", "$$")
    return variables


def _runs(text: str) -> list[str]:
    if not re.fullmatch(r"afterok(:[^:,?+]+)+(,afterok(:[^:,?+]+)+)*", text):
        fix = "write afterok:ID or --after RUN; a step of a pipeline can wait for any end, with `needs_end`"
        raise InputError(f"--dependency={text}: a run can wait only for others to complete", f"{fix}\n  {_AS_IT_IS}")
    return [run for condition in text.split(",") for run in condition.split(":")[1:]]
