"""HTTP for the backends that are services: retries that can't do a thing twice, and errors that say what is known."""

from __future__ import annotations

import random
import sys
import time
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from hpckit.errors import HpckitError, NoConnectionError, UnreachableError

if TYPE_CHECKING:
    from requests import Response, Session

PAUSES = (0.25, 0.5, 1.0, 2.0)  # Seconds before each further try.
_TIMEOUT = (10, 120)  # Seconds to connect, and seconds of silence after that.
_LONGEST_PAUSE = 30
_TOO_MANY_REQUESTS = 429
_TRANSIENT = {408, _TOO_MANY_REQUESTS, 500, 502, 503, 504}


def require_extra(extra: str, *modules: str) -> None:
    """Make sure that these modules, which come with the extra, can be imported."""
    for module in modules:
        try:
            import_module(module)
        except ImportError:
            raise HpckitError(
                f"this cluster needs hpckit's `{extra}` extra, which is not installed (no module {module})",
                f"install it from hpckit's folder or git URL: pip install '/path/to/checkout[{extra}]', or\n"
                f"  pip install 'git+https://HOST/REPOSITORY#egg=hpckit[{extra}]'",
            ) from None


def send(session: Session, method: str, url: str, *, repeatable: bool | None = None, **arguments: Any) -> Response:
    """One request, tried again after faults that pass. Any other reply is returned, whatever its status.

    A request that isn't `repeatable` (by default, a POST) is sent again only where it surely had no effect.
    `NoConnectionError` says that no try had any. `arguments` are those of `requests`; a body that is a file is rewound.
    """
    import requests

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
            reply = session.request(method, url, **arguments)
        except requests.RequestException as error:
            cause = _root(error, outer)
            if "CERTIFICATE_VERIFY_FAILED" in str(cause):
                raise UntrustedError(f"the certificate of {host} can't be trusted: {cause}") from None
            problem = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
            maybe_done |= not _never_connected(error)
        else:
            if reply.status_code not in _TRANSIENT:
                return reply
            words = " ".join(reply.text.split())[:300]
            problem = f"it answers {reply.status_code} {words or reply.reason}"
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


def _root(error: BaseException, outer: BaseException | None) -> BaseException:
    """`requests` wraps the cause in layers of its own words. `outer` is what the caller was handling, if anything."""
    while (inner := error.__cause__ or error.__context__) and inner is not outer:
        error = inner
    return error


def _never_connected(error: BaseException) -> bool:
    from urllib3.exceptions import ConnectTimeoutError, ProxyError

    reason = getattr(error.args[0], "reason", None) if error.args else None
    if isinstance(reason, ProxyError):
        reason = reason.original_error
    return isinstance(reason, ConnectTimeoutError)  # A refused connection and an unknown name are of this kind too.
