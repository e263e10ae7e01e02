"""The job file's `notify`."""

import re
from dataclasses import dataclass

from hpckit.config.schema import fields, key
from hpckit.config.schema.fields import WORD
from hpckit.config.variables import param_name
from hpckit.errors import InputError

_EVENTS = ("begin", "end", "fail")
_HOW = "run `export MY_HOOK=URL`, and write `notify: {webhook: MY_HOOK}`"


def _event(text: str) -> str:
    if "/" in text:
        raise InputError("takes begin, end or fail, and a webhook's URL is a secret", _HOW)
    return fields.one_of(text, _EVENTS)


def _variable(text: str) -> str:
    """What is refused isn't repeated, since it may be the URL or a part of it."""
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,99}", text):
        raise InputError("takes the name of a variable, in capitals and without $; the URL itself is a secret", _HOW)
    return param_name(text)


@dataclass(frozen=True)
class Notify:
    """Once it is built, `when` is about mail alone, which is all that a scheduler has to know."""

    when: tuple[str, ...] = key(
        fields.listed(fields.scalar(_event, {"enum": list(_EVENTS)})), "When to send mail, or to post.", ()
    )
    email: str | None = key(WORD, "Where to. Without a webhook, the default is the site's address for you.")
    webhook: str | None = key(fields.scalar(_variable, {"type": "string"}), "The variable that holds a URL to post to.")
    post_when: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.webhook:
            object.__setattr__(self, "post_when", self.post_when or self.when or ("end",))
            object.__setattr__(self, "when", self.when if self.email else ())
