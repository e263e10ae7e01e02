"""Print the script that makes your shell complete commands, flags, clusters and runs.

bash, in ~/.bashrc:               eval "$(hpckit completion bash)"
zsh, in ~/.zshrc after compinit:  eval "$(hpckit completion zsh)"
fish, in config.fish:             hpckit completion fish | source

The script calls this command again, with the words typed so far after `--`.
"""

from __future__ import annotations

import json
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import hpckit
from hpckit import cli, folders
from hpckit.errors import HpckitError

EXAMPLES = ("hpckit completion bash > ~/.local/share/bash-completion/completions/hpckit",)
TAKES_REST = True
_MOST_RUNS = 200


class _Slot(NamedTuple):
    """A flag, or a place for a word."""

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
    slots = _slots(typed[0])
    flags = {flag: slot for slot in slots for flag in slot.flags}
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
    places = [slot for slot in slots if not slot.flags]
    for place in places[:position]:
        if place.nargs in ("*", "+"):
            return _values(place)
    return _values(places[position]) if position < len(places) else ()


def _slots(command: str) -> list[_Slot]:
    """What a command takes. Importing it would take longer than all else here, so the answer is kept."""
    source = folders.PACKAGE / "cli"
    stamp = f"{hpckit.__version__} {source} {max(path.stat().st_mtime_ns for path in source.glob('*.py'))}"
    kept = folders.cache() / "completion" / f"{command}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        return [_Slot(*slot) for slot in json.loads(kept.read_bytes())[stamp]]
    slots = [
        _Slot(action.option_strings, action.nargs, str(action.metavar), [str(word) for word in action.choices or ()])
        for action in cli.parser_of(command)._actions
        if action.help != SUPPRESS
    ]
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps({stamp: slots}), encoding="utf-8")
    return slots


def _values(slot: _Slot) -> Iterable[str]:
    if slot.metavar.startswith("RUN"):
        from hpckit.runs import index

        runs = index.names(_MOST_RUNS)
        return [*(run for run, _ in runs), *(name for _, name in runs)]
    if slot.metavar in ("C", "CLUSTER", "PROFILE") or (slot.metavar == "NAME" and not slot.flags):
        from hpckit.config import clusters

        return clusters.available()
    return slot.choices
