"""One call to the stand-in, and the ways to answer it."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any, NamedTuple


class Call(NamedTuple):
    method: str  # Its id in the discovery document.
    parameters: dict[str, str]  # From the path and the query.
    body: Any  # JSON, or the bytes of an upload.
    headers: Mapping[str, str]

    @property
    def from_vm(self) -> bool:
        return "authorization" in self.headers


class Media(NamedTuple):
    status: int
    data: bytes
    headers: Mapping[str, str] = {}


class RefusalError(Exception):
    def __init__(self, status: int, message: str, reason: str = "invalid") -> None:
        super().__init__(message)
        self.status = status
        detail = {"message": message, "domain": "global", "reason": reason}
        self.body = {"error": {"code": status, "message": message, "errors": [detail]}}


def not_found(what: str) -> RefusalError:
    return RefusalError(404, f"The resource '{what}' was not found", "notFound")


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
