"""HTTP for the backends that are services: retries that can't do a thing twice, and errors that say what is known."""

import random
import sys
import time
from typing import Any
from urllib.parse import urlencode, urlsplit

from requests import RequestException, Response, Session
from urllib3.exceptions import ConnectTimeoutError, ProxyError

from hpckit.errors import HpckitError, NoConnectionError, UnreachableError
from hpckit.transports.base import log_request

Json = dict[str, Any]

PAUSES = (0.25, 0.5, 1.0, 2.0)  # Seconds before each further try.
_TIMEOUT = (10, 120)  # Seconds to connect, and seconds of silence after that.
_LONGEST_PAUSE = 30
_TOO_MANY_REQUESTS = 429
_TRANSIENT = {408, _TOO_MANY_REQUESTS, 500, 502, 503, 504}


class ApiError(HpckitError):
    """A service said no. `message` is its own."""

    def __init__(self, lead_in: str, status: int, message: str) -> None:
        super().__init__(f"{lead_in}: {message}")
        self.status, self.message = status, message


def send(session: Session, method: str, url: str, *, repeatable: bool | None = None, **arguments: Any) -> Response:
    """One request, tried again after faults that pass. Any other reply is returned, whatever its status.

    A request that isn't `repeatable` (by default, a POST) is sent again only where it surely had no effect.
    `NoConnectionError` says that no try had any. `arguments` are those of `requests`; a body that is a file is rewound.
    """
    if repeatable is None:
        repeatable = method != "POST"
    arguments.setdefault("timeout", _TIMEOUT)
    host, body = urlsplit(url).netloc.rpartition("@")[2], arguments.get("data")
    start = body.tell() if body is not None and hasattr(body, "seek") else None
    maybe_done, outer = False, sys.exc_info()[1]
    for pause in (*PAUSES, None):
        if body is not None and start is not None:
            body.seek(start)
        asked_pause = 0
        try:
            reply = _request(session, host, method, url, arguments)
        except RequestException as error:
            cause = _root(error, outer)
            if "CERTIFICATE_VERIFY_FAILED" in str(cause):
                raise UntrustedError(f"the certificate of {host} can't be trusted: {cause}") from None
            problem = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
            maybe_done |= not _never_connected(error)
        else:
            if reply.status_code not in _TRANSIENT:
                return reply
            text = " ".join(reply.text.split())[:300]
            problem = f"it answers {reply.status_code} {text or reply.reason}"
            maybe_done |= reply.status_code != _TOO_MANY_REQUESTS
            after = reply.headers.get("Retry-After", "")
            asked_pause = min(int(after), _LONGEST_PAUSE) if after.isdecimal() else 0
        if pause is None or (maybe_done and not repeatable):
            break
        time.sleep(max(asked_pause, pause * random.uniform(0.5, 1)))
    kind = UnreachableError if maybe_done else NoConnectionError
    raise kind(f"can't reach {host}: {problem}", "check the address and your network or VPN, and try again")


class UntrustedError(HpckitError):
    """The server's certificate failed the check, so nothing was sent."""


def _request(session: Session, host: str, method: str, url: str, arguments: dict[str, Any]) -> Response:
    """Headers and bodies hold tokens, passwords, keys and logs, so the debug log shows neither."""
    if not (log := log_request(host, f"{method} {urlsplit(url).path} {urlencode(arguments.get('params', {}))}")):
        return session.request(method, url, **arguments)
    try:
        reply = session.request(method, url, **arguments)
    except Exception as error:
        log.close(type(error).__name__)
        raise
    sent = reply.request.headers.get("Content-Length", 0)
    received = reply.headers.get("Content-Length", "a stream") if arguments.get("stream") else len(reply.content)
    log.close(f"status {reply.status_code}, {sent} bytes sent, {received} received")
    return reply


def _root(error: BaseException, outer: BaseException | None) -> BaseException:
    """`requests` wraps the cause in layers of its own errors. `outer` is what the caller was handling, if anything."""
    while (inner := error.__cause__ or error.__context__) and inner is not outer:
        error = inner
    return error


def _never_connected(error: BaseException) -> bool:
    reason = getattr(error.args[0], "reason", None) if error.args else None
    if isinstance(reason, ProxyError):
        reason = reason.original_error
    return isinstance(reason, ConnectTimeoutError)  # A refused connection and an unknown name are of this kind too.
