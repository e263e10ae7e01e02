"""One call of a command: what the client sent, and what goes back."""

from collections.abc import Collection
from dataclasses import dataclass, field

from .site import CommandError


@dataclass
class CommandCall:
    argv: list[str]
    cwd: str
    env: dict[str, str]
    umask: int
    stdin: str | None = None
    terminal: int | None = None
    stdout: list[str] = field(default_factory=list)
    stderr: list[str] = field(default_factory=list)
    status: int = 0
    awaits: int | None = None  # The job whose end the client waits for.

    def complain(self, line: str, status: int = 255) -> None:
        self.stderr.append(line)
        self.status = status

    def options(self, flags: Collection[str], valued: Collection[str] = ()) -> tuple[dict[str, str], list[str]]:
        found, arguments, rest = {}, self.argv[1:], []
        while arguments:
            argument = arguments.pop(0)
            if argument in valued and arguments:
                found[argument] = arguments.pop(0)
            elif argument in flags:
                found[argument] = ""
            elif argument.startswith("-"):
                raise CommandError(f"{self.argv[0]}: illegal option -- {argument[1:]}")
            else:
                rest.append(argument)
        return found, rest


class NeedsInput(Exception):
    """The client has to call again, with its stdin or with a terminal."""
