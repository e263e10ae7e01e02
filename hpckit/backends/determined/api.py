"""The master's REST API, as far as hpckit uses it. Only the fields that are needed are read, as masters vary in age."""

import json
import re
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from hpckit.backends import rest
from hpckit.backends.determined import credentials
from hpckit.backends.rest import ApiError, Json
from hpckit.errors import HpckitError, UnreachableError

_PAGE = 200
_TIME = re.compile(r"([\d-]{10})[T ]([\d:]{8})(?:\.(\d+))?(?: ?([+-]\d\d):?(\d\d)?)?", re.ASCII)


class DeterminedApi:
    def __init__(self, url: str, user: str, cluster: str) -> None:
        self.url, self.user, self.cluster = url, user, cluster
        self._session = requests.Session()
        self._session.mount("https://", _Adapter())
        self._token = ""

    def get(self, path: str, **query: object) -> Json:
        return self._json(self._send("GET", path, params=query))

    def find(self, path: str) -> Json | None:
        """None where the master has forgotten the thing, or is too old to have the route."""
        reply = self._send("GET", path, 404, 501)
        return self._json(reply) if reply.ok else None

    def post(self, path: str, body: Json) -> Json:
        return self._json(self._send("POST", path, json=body))

    def kill(self, kind: str, task: str) -> None:
        """A task that the master has forgotten is over already."""
        self._send("POST", f"{kind}/{task}/kill", 404, json={}, repeatable=True)

    def every(self, kind: str, **query: object) -> list[Json]:
        """All of a list that comes in pages."""
        found: dict[str, Json] = {}
        offset = 0
        while True:
            page = self.get(kind, limit=_PAGE, offset=offset, sortBy="SORT_BY_ID", **query)
            items = page.get(kind) or []
            found |= {item["id"]: item for item in items}
            offset += len(items)
            if not items or offset >= (page.get("pagination") or {}).get("total", 0):
                return list(found.values())

    def logs(self, task: str, **query: object) -> Iterator[Json]:
        """A task's log lines, one at a time. They outlast the master's memory of the task."""
        with self._send("GET", f"tasks/{task}/logs", params=query, stream=True) as reply:
            try:
                for line in filter(None, reply.iter_lines(1 << 16)):
                    message = json.loads(line)
                    if "result" not in message:
                        raise UnreachableError(f"{self.cluster}'s master broke off a log: {_error_message(message)}")
                    yield message["result"]
            except (requests.RequestException, ValueError):
                raise UnreachableError(f"the connection to {self.cluster} broke during a log", "try again") from None

    def token(self) -> str:
        """One that the master has just accepted."""
        self.get("me")
        return self._token

    def close(self) -> None:
        self._session.close()

    def _send(self, method: str, path: str, *expected: int, **arguments: Any) -> requests.Response:
        """A request that was turned away for its token had no effect, so it may be sent again with the next."""
        tried: set[str] = set()
        for token in self._tokens():
            if token not in tried:
                tried.add(token)
                reply = self._request(method, path, token, **arguments)
                if reply.status_code != 401:
                    self._token = token
                    return reply if reply.status_code in expected else self._checked(reply)
                reply.close()
        state = "your login to {} has expired" if tried else "you are not logged in to {}"
        raise HpckitError(f"{state.format(self.cluster)} as {self.user}", f"run: hpckit login {self.cluster}")

    def _tokens(self) -> Iterator[str]:
        yield from filter(None, [self._token])
        yield from credentials.tokens(self.url, self.user)  # Read anew: the user may have logged in meanwhile.
        if (password := credentials.password(self.user)) is not None:
            body = {"username": self.user, "password": password}
            reply = self._request("POST", "auth/login", "", json=body, repeatable=True)
            if reply.status_code in (401, 403):
                raise HpckitError(f"{self.cluster} doesn't accept DET_PASS for {self.user}", "correct or unset it")
            yield self._json(self._checked(reply))["token"]

    def _request(self, method: str, path: str, token: str, **arguments: Any) -> requests.Response:
        def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
            # As `auth`, since an entry in ~/.netrc would replace a plain header.
            request.headers.update({"Authorization": f"Bearer {token}"} if token else {})
            return request

        arguments |= {"auth": sign, "verify": credentials.trust(self.url), "allow_redirects": False}
        try:
            return rest.send(self._session, method, f"{self.url}/api/v1/{path}", **arguments)
        except rest.UntrustedError as error:
            fix = f"set DET_MASTER_CERT_FILE, or compare and accept it in `hpckit login {self.cluster}`"
            raise HpckitError(error.problem, fix) from None

    def _checked(self, reply: requests.Response) -> requests.Response:
        if reply.status_code < 300:
            return reply
        try:
            message = _error_message(reply.json())
        except ValueError:
            moved = reply.headers.get("Location")
            message = f"it has moved to {moved}; correct its address" if moved else reply.reason
        raise ApiError(f"{self.cluster}'s master answers {reply.status_code}", reply.status_code, message)

    def _json(self, reply: requests.Response) -> Json:
        try:
            return dict(reply.json())
        except (ValueError, TypeError):
            raise UnreachableError(f"{self.url} doesn't answer as a Determined master", "check the address") from None


def parse_time(text: str) -> datetime:
    """RFC 3339, or in an allocation as Go prints it: `2025-03-20 15:09:13.5 +0000 UTC`."""
    if not (match := _TIME.match(text)):
        raise ValueError(f"{text!r} is no time")
    day, clock, fraction, hours, minutes = match.groups("")
    moment = datetime.fromisoformat(f"{day}T{clock}.{fraction[:6]:0<6}{hours or '+00'}:{minutes or '00'}")
    return moment.astimezone(timezone.utc)


class _Adapter(HTTPAdapter):
    def init_poolmanager(self, *args: Any, **settings: Any) -> None:
        if name := credentials.certificate_name():
            settings["server_hostname"] = name
        super().init_poolmanager(*args, **settings)


def _error_message(message: Any) -> str:
    while isinstance(message, dict) and (inner := message.get("error") or message.get("message")):
        message = inner
    return str(message)
