"""One call of a command: what the client sent, and what goes back."""

from collections.abc import Collection
from dataclasses import dataclass, field

from .site import Refusal


@dataclass
class Call:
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
        found, words, rest = {}, self.argv[1:], []
        while words:
            word = words.pop(0)
            if word in valued and words:
                found[word] = words.pop(0)
            elif word in flags:
                found[word] = ""
            elif word.startswith("-"):
                raise Refusal(f"{self.argv[0]}: illegal option -- {word[1:]}")
            else:
                rest.append(word)
        return found, rest


class NeedsInput(Exception):
    """The client has to call again, with its stdin or with a terminal."""
