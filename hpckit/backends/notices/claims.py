"""The right to post one notice, which lies in the run's folder."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hpckit import shell
from hpckit.backends.base import Backend
from hpckit.errors import HpckitError
from hpckit.records import Record
from hpckit.runtime.webhook.message import POST_SECONDS
from hpckit.states import State
from hpckit.transports.shell_session import error_text

_CLAIMS = shell.Program("runtime/calls.sh", "backends/notices/claims.sh")
_HELD_SECONDS = str(POST_SECONDS + 2)


class Notice(NamedTuple):
    record: Record
    submission: int
    event: str  # `begin` or `end`.

    @property
    def path(self) -> str:
        """From the run's folder."""
        return f"submissions/{self.submission}/notices/{self.event}"


class Claims:
    """For a backend that can keep none: there, only one machine's commands know of each other."""

    def look(self, notices: Sequence[Notice], patience: int) -> list[str]:
        """For each of one machine's: `free`, `held`, `sent` or `gone`. Jobs get `patience` seconds to claim theirs."""
        return ["free"] * len(notices)

    def take(self, notice: Notice) -> bool:
        return True

    def settle(self, notice: Notice, *, sent: bool) -> None:
        """One that wasn't sent is free again."""


class ShellClaims(Claims):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def look(self, notices: Sequence[Notice], patience: int) -> list[str]:
        states = self._call(["look", _HELD_SECONDS, str(patience)], notices)
        return [
            "free" if self._has_no_folder_yet(n.record) and s == "gone" else s
            for n, s in zip(notices, states, strict=True)
        ]

    def take(self, notice: Notice) -> bool:
        return bool(self._call(["take", _HELD_SECONDS], [notice]))

    def settle(self, notice: Notice, *, sent: bool) -> None:
        self._call(["mark_sent" if sent else "release"], [notice])

    def _has_no_folder_yet(self, record: Record) -> bool:
        """Without a login node, the first job makes it."""
        never_began = not any(job.attempt or job.state is State.UNKNOWN for job in record.jobs)
        return never_began and not self._backend.require_shell().on_login_node

    def _call(self, words: list[str], notices: Sequence[Notice]) -> list[str]:
        call = shell.join([*words, *(f"{each.record.dir}/{each.path}" for each in notices)])
        reply = self._backend.transport(notices[0].record).run(_CLAIMS.text() + call)
        if reply.status:
            raise HpckitError(f"{self._backend.profile.name}: {error_text(reply)}")
        return re.findall(r"@claim (\w+)", reply.stdout.decode(errors="replace"))


def claims_of(backend: Backend) -> Claims:
    return backend.claims() if backend.claims else ShellClaims(backend) if backend.shell else Claims()
