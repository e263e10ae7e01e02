"""The job file's `notify`."""

from dataclasses import dataclass

from hpckit.config.schema import fields, key
from hpckit.config.schema.fields import WORD, choice


@dataclass(frozen=True)
class Notify:
    when: tuple[str, ...] = key(fields.listed(choice("begin", "end", "fail")), "When to send mail.", ())
    email: str | None = key(WORD, "Where to. The default is the site's address for you.")
