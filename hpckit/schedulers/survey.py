"""What a scheduler tells of its site, for a new profile.

Its survey.sh defines `<name>_version`, which fails where that scheduler is absent, and `<name>_survey`, which prints
sections. Its survey.py has `parse(sections)`.
"""

import re
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Survey:
    keys: dict[str, Any] = field(default_factory=dict)  # A profile's, and their values may be `Noted`.
    accounts: list[str] = field(default_factory=list)
    default_account: str = ""


def settings(text: str) -> dict[str, str]:
    """Lines of `NAME = value`."""
    return dict(re.findall(r"""^[ \t]*(\w+)[ \t]*=[ \t]*["']?([^\s"'#]*)""", text, re.MULTILINE))


def whole(text: str | None) -> int | None:
    """A count, or None for 0, UNLIMITED and the like."""
    match = re.fullmatch(r"(\d{1,9})\+?", text or "", re.ASCII)
    return int(match[1]) or None if match else None
