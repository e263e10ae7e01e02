"""A run's webhook. Any step may name it, and it tells of the whole run."""

import os
import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from hpckit import feedback
from hpckit.errors import InputError
from hpckit.plan.steps import Plan

WEBHOOK_SECRET = "notify.webhook"  # The URL's name among a submit's secrets. No variable can have it.
_LONGEST_URL = 2000


class Webhook(NamedTuple):
    """What a submission's record keeps of it: names, and no values."""

    variable: str
    when: list[str]
    secrets: list[str]  # The job's own, which a message must not hold.

    @classmethod
    def of(cls, plan: Plan) -> "Webhook | None":
        if not (variable := next(filter(None, (step.notify.webhook for step in plan.steps)), None)):
            return None
        when = {event for step in plan.steps for event in step.notify.post_when}
        return cls(variable, sorted(when), sorted({name for step in plan.steps for name in step.environment.secrets}))

    def url(self) -> str:
        """From this machine's variable. An error doesn't repeat its value."""
        if not (url := os.environ.get(self.variable, "").strip()):
            raise InputError(f"{self.variable} is not set on this machine", f"run `export {self.variable}=URL` first")
        if not _is_url(url):
            fix = f"give it one that starts with https:// or http://, of up to {_LONGEST_URL:,} ASCII characters"
            raise InputError(f"{self.variable} doesn't hold a web address", fix)
        return url


def stored(plan: Plan) -> dict[str, Any]:
    if not (hook := Webhook.of(plan)):
        return {}
    if len({frozenset(step.notify.post_when) for step in plan.steps}) > 1:
        problem = f"tells of the whole run and not of single steps, at: {', '.join(hook.when)}"
        feedback.warn(f"{plan.request.source}: notify.webhook: {problem}")
    return hook._asdict()


def checked_url(plan: Plan) -> str | None:
    if not (hook := Webhook.of(plan)):
        return None
    where, asked = f"{plan.request.source}: notify.webhook", [step.notify for step in plan.steps]
    if len({each.webhook for each in asked} - {None}) > 1:
        raise InputError(f"{where}: the steps name different ones, and a run has one", "give it at the top of the file")
    if any(hook.variable in (*step.params, *step.environment.variables) for step in plan.steps):
        raise InputError(f"{where}: {hook.variable} is also given in the clear", "set it only on this machine")
    try:
        return hook.url()
    except InputError as error:
        raise InputError(f"{where}: {error.problem}", error.fix) from None


def _is_url(text: str) -> bool:
    if len(text) > _LONGEST_URL or not re.fullmatch(r"(?i)https?://[!-~]+", text, re.ASCII):
        return False
    try:
        parts = urlsplit(text)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
