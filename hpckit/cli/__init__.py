"""The `hpckit` command.

Each command is a module in `commands` with a docstring, `EXAMPLES`, `configure(parser)` and `run(args)`. Only the
one that is called gets imported. Arguments after `--` arrive as `args.rest`, if the module sets `TAKES_REST`. A module
with `run_unparsed(arguments)` in place of `run` gets all its arguments as they were typed, but for a lone --help.
"""

from __future__ import annotations

import gc
import io
import os
import sys
from importlib import import_module
from types import ModuleType

import hpckit
from hpckit import feedback
from hpckit.cli import terminal
from hpckit.errors import HpckitError, InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser

COMMANDS = {
    "Run": {
        "submit": "Ship a job file's code and queue the job",
        "run": "The same for one command, with no file",
        "sbatch": "Run Slurm's own sbatch, from anywhere, and track the job",
        "bsub": "The same with LSF's bsub",
        "render": "Print a job's script, offline",
        "resume": "Run whatever a run didn't complete, in the same folder",
        "rerun": "Start a new run from the same frozen code",
    },
    "Track": {
        "status": "Show the active and recent runs or one in full, or search all",
        "logs": "Print or follow a run's log",
        "wait": "Wait for runs, and exit with their status",
        "cancel": "End runs",
        "why": "Explain why a run waits or failed, or what it used",
        "results": "Join runs' params and metrics in one table",
        "usage": "Add up core-hours and GPU-hours",
    },
    "Look back": {
        "show": "Show what a run was: its command, params, resources and commit",
        "diff": "Compare a run's job and code with another's, or with your folder",
        "ls": "List a run's files",
        "cat": "Print or follow one of a run's files",
        "annotate": "Change a run's name, tags or note",
    },
    "Move files": {
        "fetch": "Bring a run's outputs home",
        "sync": "Copy files to or from a cluster",
        "clean": "Free finished runs' folders and unused environments",
    },
    "Work live": {
        "jupyter": "Open JupyterLab on a compute node",
        "tensorboard": "Show runs in TensorBoard",
        "alloc": "Keep GPUs, for runs that then start at once",
        "shell": "Open a terminal inside a job",
        "ide": "Get a node for VS Code or PyCharm",
        "forward": "Tunnel to a port of a job",
        "ssh": "Open a terminal, or run a command, on the login node",
    },
    "Set up": {
        "init": "Write a first job file, or an example project",
        "import": "Turn a batch script into a job file",
        "clusters": "List, show, add and test cluster profiles",
        "login": "Log in once and hold the connection",
        "logout": "End a held connection",
        "gpus": "Show which GPUs are free",
        "schema": "Print the JSON Schema of job files or profiles",
        "completion": "Print the completion script for your shell",
    },
}
NAMES = [name for group in COMMANDS.values() for name in group]


def entry() -> int:
    """`main` for a process of its own. Most live for a blink, and collecting garbage would be a fifth of that."""
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may lack a letter of a job's text.
    status = main()
    gc.freeze()
    return status


def main(argv: list[str] | None = None) -> int:
    with feedback.Context(terminal.Terminal()):
        return _exit_status(sys.argv[1:] if argv is None else argv)


def _exit_status(argv: list[str]) -> int:
    try:
        status = _dispatch(argv)
        sys.stdout.flush()
    except HpckitError as error:
        terminal.say(str(error))
        return error.exit_status
    except KeyboardInterrupt:
        terminal.say("")
        return 130
    except BrokenPipeError:  # As in `hpckit logs | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        terminal.say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    return status


def command(name: str) -> ModuleType:
    return import_module(f"hpckit.cli.commands.{'import_' if name == 'import' else name}")


def parser_of(name: str) -> ArgumentParser:
    from hpckit.cli.options import Parser

    module = command(name)
    parser = Parser(f"hpckit {name}", module.__doc__, module.EXAMPLES)
    parser.takes_rest = getattr(module, "TAKES_REST", False)
    module.configure(parser)
    return parser


def _dispatch(argv: list[str]) -> int:
    name, *argv = argv or ["--help"]
    if name == "help" and argv:
        name, argv = argv[0], ["--help"]
    if name in ("-h", "--help", "help", "--version"):
        print(f"hpckit {hpckit.__version__}" if name == "--version" else _overview())
        return 0
    if name not in NAMES:
        import difflib

        guess = difflib.get_close_matches(name, NAMES, n=1)
        raise InputError(f"hpckit has no command {name}", f"did you mean {guess[0]}?" if guess else "see hpckit --help")
    if (run_unparsed := getattr(command(name), "run_unparsed", None)) and argv != ["--help"]:
        return int(run_unparsed(argv))
    rest: list[str] | None = None
    if getattr(command(name), "TAKES_REST", False) and "--" in argv:
        argv, rest = argv[: argv.index("--")], argv[argv.index("--") + 1 :]
    args = parser_of(name).parse_intermixed_args(argv)
    args.rest, args.has_rest = rest or [], rest is not None
    return command(name).run(args) or 0


def _overview() -> str:
    lines = ["usage: hpckit COMMAND [options]", "", "One job file for every cluster that you can ssh into."]
    for group, commands in COMMANDS.items():
        lines += ["", f"{group}:", *(f"  {name:12} {summary}" for name, summary in commands.items())]
    examples = ["  hpckit submit train.yaml --cluster rwth --follow", "  hpckit submit --help"]
    return "\n".join([*lines, "", "examples:", *examples])
