"""The right to post a notice, as an object in the bucket. Whoever fails to post removes it, and tries again later."""

import secrets
from collections.abc import Sequence

from hpckit.backends.gce.api import GoogleApi
from hpckit.backends.notices.claims import Claims, Notice


class BucketClaims(Claims):
    def __init__(self, api: GoogleApi) -> None:
        self._api = api

    def look(self, notices: Sequence[Notice], patience: int) -> list[str]:
        return list(map(self._state, notices))

    def take(self, notice: Notice) -> bool:
        return self._api.create(self._address(notice, notice.path), secrets.token_hex(8).encode())

    def settle(self, notice: Notice, *, sent: bool) -> None:
        if not sent:
            self._api.remove(self._address(notice, notice.path))

    def _state(self, notice: Notice) -> str:
        if self._api.facts(self._address(notice, notice.path)):
            return "sent"
        return "free" if self._api.facts(self._address(notice, "run.json")) else "gone"

    def _address(self, notice: Notice, path: str) -> str:
        return f"{self._api.layout.folder(notice.record.id)}/{path}"
