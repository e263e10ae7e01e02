"""The few calls to Compute Engine and Cloud Storage that hpckit makes."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any
from urllib.parse import quote

import google.auth
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, TransportError
from google.auth.transport.requests import AuthorizedSession
from requests import RequestException, Response, Session

from hpckit.backends import rest
from hpckit.backends.gce.layout import Layout, split
from hpckit.backends.rest import ApiError, Json
from hpckit.config.profile import Profile
from hpckit.errors import NoConnectionError, UnreachableError

LOG_IN = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
_UNAUTHORIZED, _FORBIDDEN, NOT_FOUND, CONFLICT, _PRECONDITION_FAILED, _PAST_THE_END = 401, 403, 404, 409, 412, 416


class LoginError(NoConnectionError):
    """Google doesn't know who is asking, and so did nothing."""

    exit_status = 1


class GoogleApi:
    """Compute Engine's resources go by their path, `projects/...`, and objects by their gs:// address."""

    def __init__(self, profile: Profile) -> None:
        self.layout = Layout(profile)
        self._session: Session | None = None
        self._connecting = threading.Lock()

    def compute(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        return dict(self._send(method, f"{self.layout.compute}/{path}", json=body, params=query).json())

    def delete_resource(self, path: str) -> None:
        self._send("DELETE", f"{self.layout.compute}/{path}", NOT_FOUND)

    def compute_pages(self, path: str, **query: str) -> Iterator[Json]:
        return self._pages(f"{self.layout.compute}/{path}", query)

    def finish(self, zone: str, operation: Json) -> list[Json]:
        """Wait for an operation's end, and give its errors."""
        path = f"{self.layout.project}/zones/{zone}/operations/{operation['name']}/wait"
        while operation["status"] != "DONE":
            # The server holds this call for up to two minutes.
            operation = self._send("POST", f"{self.layout.compute}/{path}", timeout=(10, 180)).json()
        return list(operation.get("error", {}).get("errors", ()))

    def objects(self, folder: str, *, deep: bool = True) -> Iterator[tuple[str, Json]]:
        """What a folder holds, by relative name. Unless `deep`, its folders are `name/`, with no facts."""
        bucket, prefix = split(f"{folder}/")
        query = {"prefix": prefix} | ({} if deep else {"delimiter": "/"})
        for page in self._pages(f"{self.layout.storage}/storage/v1/b/{quote(bucket, safe='')}/o", query):
            yield from ((item["name"].removeprefix(prefix), item) for item in page.get("items", ()))
            yield from ((name.removeprefix(prefix), {}) for name in page.get("prefixes", ()))

    def facts(self, address: str) -> Json | None:
        reply = self._send("GET", self.layout.object_url(address), NOT_FOUND)
        return reply.json() if reply.ok else None

    def read(self, address: str, start: int = 0, size: int | None = None) -> bytes:
        """Empty if there is no such object, or nothing from `start` on."""
        headers = {"Range": f"bytes={start}-{start + size - 1}"} if size else {}
        url = self.layout.object_url(address)
        reply = self._send("GET", url, NOT_FOUND, _PAST_THE_END, params={"alt": "media"}, headers=headers)
        return reply.content if reply.ok else b""

    def chunks(self, address: str, start: int, generation: str) -> Iterator[bytes]:
        """One version of an object, from `start` on."""
        query, headers = {"alt": "media", "generation": generation}, {"Range": f"bytes={start}-"} if start else {}
        with self._send("GET", self.layout.object_url(address), params=query, headers=headers, stream=True) as reply:
            try:
                yield from reply.iter_content(1 << 20)
            except RequestException:
                raise UnreachableError(f"the download of {address} broke off", "try again: it goes on") from None

    def write(self, address: str, data: bytes | IO[bytes], **query: str) -> bool:
        """False if a condition in `query` doesn't hold."""
        bucket, name = split(address)
        url = f"{self.layout.storage}/upload/storage/v1/b/{bucket}/o"
        query |= {"uploadType": "media", "name": name}
        headers = {"Content-Type": "application/octet-stream"}
        return self._send("POST", url, _PRECONDITION_FAILED, params=query, data=data, headers=headers).ok

    def create(self, address: str, data: bytes) -> bool:
        """Write an object unless it exists. True if it now holds `data`, maybe from a try whose reply was lost."""
        return self.write(address, data, ifGenerationMatch="0") or self.read(address) == data

    def copy(self, source: str, address: str) -> bool:
        """False if there is no such source."""
        target = self.layout.object_url(address).removeprefix(f"{self.layout.storage}/storage/v1/")
        url = f"{self.layout.object_url(source)}/rewriteTo/{target}"
        query: dict[str, str] = {}
        while (reply := self._send("POST", url, NOT_FOUND, params=query, json={})).ok and not reply.json()["done"]:
            query = {"rewriteToken": reply.json()["rewriteToken"]}
        return reply.ok

    def remove(self, address: str) -> None:
        self._send("DELETE", self.layout.object_url(address), NOT_FOUND)

    def close(self) -> None:
        if self._session:
            self._session.close()

    def _pages(self, url: str, query: dict[str, str]) -> Iterator[Json]:
        while True:
            page = self._send("GET", url, params=query).json()
            yield page
            if not page.get("nextPageToken"):
                return
            query = query | {"pageToken": page["nextPageToken"]}

    def _send(self, method: str, url: str, *expected: int, **arguments: Any) -> Response:
        """Every call here can be repeated: an insert carries a request id, and an upload writes the same again."""
        with self._connecting:
            session = self._session = self._session or _open_session(stand_in=bool(self.layout.options.endpoint))
        try:
            reply = rest.send(session, method, url, repeatable=True, **arguments)
        except TransportError as error:
            raise UnreachableError(f"can't renew your Google login: {error}", "check your network") from None
        except GoogleAuthError as error:
            raise LoginError(f"your Google login has expired, or was refused: {error}", LOG_IN) from None
        if reply.status_code == _UNAUTHORIZED:
            raise LoginError(f"your Google login was refused: {_error(reply).message}", LOG_IN)
        if reply.status_code == _FORBIDDEN and "rateLimitExceeded" in reply.text:
            raise UnreachableError(_error(reply).problem, "try again in a minute")
        if not reply.ok and reply.status_code not in expected:
            raise _error(reply)
        return reply


def _error(reply: Response) -> ApiError:
    message = f"{reply.status_code} {' '.join(reply.text.split())[:300] or reply.reason}"
    with suppress(ValueError, LookupError, TypeError):
        message = reply.json()["error"]["message"]
    return ApiError("Google Cloud says", reply.status_code, message)


def _open_session(*, stand_in: bool) -> Session:
    credentials = AnonymousCredentials() if stand_in else _default_credentials()  # type: ignore[no-untyped-call]
    # It renews a token before that expires. Its own retry after a 401 would send a file from its end.
    session: Session = AuthorizedSession(credentials, refresh_status_codes=())  # type: ignore[no-untyped-call]
    session.trust_env = not stand_in  # No proxy lies on the way to loopback.
    return session


def _default_credentials() -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of a missing quota project, which these two APIs don't need.
            return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]
    except DefaultCredentialsError:
        raise LoginError("you aren't logged in to Google Cloud", LOG_IN) from None
