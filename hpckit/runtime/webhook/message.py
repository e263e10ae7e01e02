"""What is posted, and how. A job and a command both use this."""

import base64
import json
import re
import threading
import urllib.request
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from urllib.parse import unquote, urlsplit

POST_SECONDS = 5
_LONGEST_CAUSE = 400  # ntfy takes 4,096 bytes, and Slack 3,000 characters, of which an escaped one may be five.
_TELLING_LENGTH = 8  # This much of a secret counts as the secret.
# ntfy would show the JSON as it is. With these it takes the body's `message`, and Slack ignores all three.
_HEADERS = {"Content-Type": "application/json", "X-Template": "yes", "X-Message": "{{.message}}"}


class PostError(Exception):
    """The hook doesn't have the message. The text never holds its URL."""


def is_wanted(when: "Iterable[str]", states: "Iterable[str]") -> bool:
    """Whether a run whose jobs have ended in these states is worth a message."""
    went_wrong = set(states) - {"completed", "cancelled"}
    return bool(set(when) & ({"end", "fail"} if went_wrong else {"end"}))


def compose(run: str, name: str, cluster: str, state: str, counts: "Mapping[str, int]", cause: str = "") -> str:
    tally = ", ".join(f"{count} {each}" for each, count in sorted(counts.items()))
    lines = [f"{name} ({run}) on {cluster}: {state}" + (f" ({tally})" if sum(counts.values()) > 1 else "")]
    lines += [cause[:_LONGEST_CAUSE], f"hpckit why {run}"] if cause else []
    plain = (re.sub(r"\x1b\[[0-9;]*m", "", line) for line in lines)
    return "\n".join("".join(letter if letter.isprintable() else "?" for letter in line) for line in plain)


def masked(text: str, secrets: "Iterable[str]") -> str:
    """A cause may quote only a part of a secret, since a rule takes one word and a long line is cut."""
    hidden = [False] * len(text)
    for line in {line.strip() for secret in secrets for line in secret.splitlines()} - {""}:
        size = min(len(line), _TELLING_LENGTH)
        for start in range(len(text) - size + 1):
            if text[start : start + size] in line:
                hidden[start : start + size] = [True] * size
    runs = groupby(range(len(text)), hidden.__getitem__)
    return "".join("***" if is_hidden else "".join(text[n] for n in places) for is_hidden, places in runs)


def body(text: str) -> bytes:
    """Slack shows the block, in which it makes no link, and has `text` for its notifications."""
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    block = {"type": "section", "text": {"type": "plain_text", "text": escaped, "emoji": False}}
    plain = dict.fromkeys(("mrkdwn", "unfurl_links", "unfurl_media"), False)
    return json.dumps({"text": escaped, "blocks": [block], **plain, "message": text}).encode()


def post(url: str, text: str, seconds: float = POST_SECONDS) -> bool:
    """False: it was sent and nothing answered, so it may have arrived, and must not be sent again."""
    data, is_sent, is_late = body(text), threading.Event(), threading.Event()
    answers: list[int] = []
    errors: list[object] = []

    def pieces() -> "Iterator[bytes]":
        if is_late.is_set():  # Someone else may have sent it by now.
            raise TimeoutError
        yield data
        is_sent.set()

    def send() -> None:
        try:
            with _opener().open(_request(url, pieces(), len(data)), timeout=seconds) as reply:
                answers.append(reply.status)
        except Exception as error:
            errors.append(getattr(error, "reason", error))

    # A socket's timeout covers neither the look-up of a name nor an answer that drips.
    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    thread.join(seconds)
    is_late.set()
    if answers and not 200 <= answers[0] < 300:
        raise PostError(f"it answers with status {answers[0]}")
    if answers or is_sent.is_set():
        return bool(answers)
    reason = (getattr(errors[0], "strerror", None) or type(errors[0]).__name__) if errors else "timed out"
    raise PostError(f"it can't be reached: {masked(reason, [url])}")


def _opener() -> urllib.request.OpenerDirector:
    """Without redirects, which would turn the POST into a GET that seems to succeed."""
    opener = urllib.request.OpenerDirector()
    for handler in (urllib.request.ProxyHandler, urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
        opener.add_handler(handler())
    return opener


def _request(url: str, pieces: "Iterator[bytes]", size: int) -> urllib.request.Request:
    parts, headers = urlsplit(url), {**_HEADERS, "Content-Length": str(size), "User-Agent": "hpckit"}
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = "Basic " + base64.b64encode(unquote(login).encode()).decode()
    return urllib.request.Request(parts._replace(netloc=host).geturl(), pieces, headers)
