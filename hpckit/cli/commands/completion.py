"""Print the script that makes your shell complete commands, flags, clusters and runs.

bash, in ~/.bashrc:               eval "$(hpckit completion bash)"
zsh, in ~/.zshrc after compinit:  eval "$(hpckit completion zsh)"
fish, in config.fish:             hpckit completion fish | source

The script calls this command again, with the words typed so far after `--`.
"""

import json
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import hpckit
from hpckit import atomic, cli, folders
from hpckit.errors import HpckitError

EXAMPLES = ("hpckit completion bash > ~/.local/share/bash-completion/completions/hpckit",)
TAKES_REST = True
_MOST_RUNS = 200


class _Argument(NamedTuple):
    """A flag or a positional argument of a command."""

    flags: Sequence[str]
    nargs: int | str | None
    metavar: str
    choices: list[str]


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="your shell")


def run(args: Namespace) -> None:
    if not args.rest:
        print((folders.PACKAGE / "cli" / "completions" / f"hpckit.{args.shell}").read_text(encoding="utf-8"), end="")
        return
    *typed, current = args.rest
    stem = ""
    if current.startswith("--") and "=" in current:
        flag, _, current = current.partition("=")
        typed, stem = [*typed, flag], f"{flag}="
    elif current == "=":  # bash makes a word of it.
        current = ""
    with suppress(HpckitError):
        found = dict.fromkeys(_candidates([word for word in typed if word != "="], current))
        print("".join(f"{stem}{word}\n" for word in found if word.startswith(current) and word.isprintable()), end="")


def _candidates(typed: Sequence[str], current: str) -> Iterable[str]:
    """With none, the shell offers files."""
    if typed in ([], ["help"]):
        return cli.NAMES
    if typed[0] not in cli.NAMES or "--" in typed:
        return ()
    arguments = _arguments(typed[0])
    flags = {flag: argument for argument in arguments for flag in argument.flags}
    awaited, position = None, 0
    for word in typed[1:]:
        if awaited:
            awaited = None
        elif word.startswith("-"):
            awaited = flags[word] if word in flags and flags[word].nargs != 0 else None
        else:
            position += 1
    if awaited:
        return _values(awaited)
    if current.startswith("-"):
        return [flag for flag in flags if flag.startswith("--")]
    positionals = [argument for argument in arguments if not argument.flags]
    for positional in positionals[:position]:
        if positional.nargs in ("*", "+"):
            return _values(positional)
    return _values(positionals[position]) if position < len(positionals) else ()


def _arguments(command: str) -> list[_Argument]:
    """What a command takes. Importing it would take longer than all else here, so the answer is cached."""
    source = folders.PACKAGE / "cli"
    stamp = f"{hpckit.__version__} {source} {max(path.stat().st_mtime_ns for path in source.rglob('*.py'))}"
    cached = folders.cache() / "completion" / f"{command}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        return [_Argument(*argument) for argument in json.loads(cached.read_bytes())[stamp]]
    arguments = [
        _Argument(action.option_strings, action.nargs, str(action.metavar), list(map(str, action.choices or ())))
        for action in cli.parser_of(command)._actions
        if action.help != SUPPRESS
    ]
    with suppress(OSError):
        atomic.write(cached, json.dumps({stamp: arguments}).encode())
    return arguments


def _values(argument: _Argument) -> Iterable[str]:
    if argument.metavar.startswith("RUN"):
        from hpckit.runs import index

        runs = index.names(_MOST_RUNS)
        return [*(run for run, _ in runs), *(name for _, name in runs)]
    if argument.metavar in ("C", "CLUSTER", "PROFILE") or (argument.metavar == "NAME" and not argument.flags):
        from hpckit.config import clusters

        return clusters.available()
    return argument.choices
