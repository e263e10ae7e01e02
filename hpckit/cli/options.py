"""The flags that several commands share."""

import os
import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from hpckit import addresses
from hpckit.errors import InputError

if TYPE_CHECKING:
    from hpckit.config.annotations import Annotations

JOB_FILE = "job.yaml"
_SHORTCUTS = {
    "gpus": ("resources.gpus", "N", "GPUs in all"),
    "gpu-type": ("resources.gpu_type", "MODEL", "the GPU model"),
    "nodes": ("resources.nodes", "N", "nodes"),
    "cpus": ("resources.cpus_per_task", "N", "CPU cores for each task"),
    "memory": ("resources.memory", "SIZE", "memory on each node, such as 32G"),
    "time": ("resources.time", "T", "the time limit, such as 90m"),
    "partition": ("resources.partition", "P", "the partition, queue or pool"),
    "account": ("resources.account", "A", "the account that pays"),
}


class Parser(ArgumentParser):
    def __init__(self, prog: str, description: str | None, examples: Sequence[str]) -> None:
        # An abbreviated flag would stop working as soon as another one began the same way.
        super().__init__(prog, description=description, formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False)
        self.epilog = "\n  ".join(["examples:", *examples]).replace("%", "%%")
        self.check_words: Callable[[str, Sequence[str]], None] = lambda prog, words: None
        self.takes_rest = False

    def parse_intermixed_args(self, args: Any = None, namespace: Any = None) -> Any:
        self.check_words(self.prog, args)
        parsed, unknown = self.parse_known_intermixed_args(args, namespace)
        if unknown:
            problem = f"unrecognized arguments: {' '.join(unknown)}"
            if not self.takes_rest:
                self.error(problem)
            if "--dry-run" in unknown:  # After --, it would start a real job.
                raise InputError(f"{self.prog} has no --dry-run", "`hpckit show RUN` shows the job that would run")
            fix = f"the command's own words go last, after --: write `-- {shlex.join(unknown)}`"
            raise InputError(f"{self.prog}: {problem}", f"{fix}\n  for hpckit's options, see {self.prog} --help")
        return parsed

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{self.prog}: {message}", f"see {self.prog} --help")


def local_path(text: str) -> Path:
    """An argument's type."""
    try:
        addresses.refuse_url(text)
    except InputError as error:
        raise ArgumentTypeError(f"{error.problem}; {error.fix}") from None
    return Path(text)


def add_cluster(parser: ArgumentParser) -> None:
    parser.add_argument("-c", "--cluster", metavar="C", help="a profile's name or path")


def add_run(parser: ArgumentParser, *, default: str = "the latest") -> None:
    text = f"an id, the start of one, a job's name or a scheduler's id; RUN/STEP/POINT for a part (default: {default})"
    parser.add_argument("run", nargs="?", metavar="RUN", help=text)


def add_file(parser: ArgumentParser) -> None:
    text = f"a job file or a batch script (default: {JOB_FILE}); the command's own arguments follow --"
    parser.add_argument("file", nargs="?", default=JOB_FILE, metavar="FILE", help=text)


def add_in(parser: ArgumentParser) -> None:
    parser.add_argument("--in", dest="inside", metavar="RUN", help="start in this allocation, from `hpckit alloc`")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def always_yes() -> bool:
    return os.environ.get("HPCKIT_YES") == "1"


def add_yes(parser: ArgumentParser) -> None:
    says = "agree to making a VM, or to running prepare lines again"
    parser.add_argument("-y", "--yes", action="store_true", default=always_yes(), help=says)


def add_set(parser: ArgumentParser) -> None:
    text = "override a key of the job, such as resources.time=2h or params.lr=0.01"
    parser.add_argument("--set", action="append", default=[], type=assignment, metavar="KEY=VALUE", help=text)


def add_resources(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("resources")
    for flag, (key, metavar, text) in _SHORTCUTS.items():
        group.add_argument(f"--{flag}", dest=key, metavar=metavar, help=text)


def add_annotations(parser: ArgumentParser) -> None:
    from hpckit.config import annotations

    parser.add_argument("--name", type=checked(annotations.name), help="what the run is called")
    text = "add a tag, by which `status --tag` finds the run"
    parser.add_argument("--tag", action="append", default=[], type=checked(annotations.tag), help=text)
    parser.add_argument("--note", type=checked(annotations.note), metavar="TEXT", help="what the run is for")


def annotations_of(args: Namespace) -> "Annotations":
    from hpckit.config.annotations import Annotations

    return Annotations(args.name, args.note, args.tag)


def checked(convert: Callable[[str], str]) -> Callable[[str], str]:
    """An argument's type, from a job key's."""

    def check(text: str) -> str:
        try:
            return convert(text)
        except InputError as error:
            raise ArgumentTypeError("; ".join(filter(None, (error.problem, error.fix)))) from None

    return check


def overrides(args: Namespace) -> dict[str, object]:
    """What `--set` and the resource flags ask for, by dotted key."""
    flags = {key: getattr(args, key, None) for key, _, _ in _SHORTCUTS.values()}
    return {key: value for key, value in flags.items() if value is not None} | dict(args.set)


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise ArgumentTypeError(f"{text} is not a whole number")
    return int(text)


def assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise ArgumentTypeError(f"{text} is not KEY=VALUE")
    return key.strip(), value
