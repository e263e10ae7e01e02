"""Moments in the past, as people type them after --since."""

import re
from datetime import datetime, timedelta

from hpckit.config.units import Duration
from hpckit.errors import InputError

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
HELP = "a weekday, yesterday, a date, or how long ago, such as 3d"


def since(text: str, now: datetime | None = None) -> float:
    """Seconds since 1970. A day starts at this machine's midnight, and a weekday means the latest, today included."""
    now = now or datetime.now()
    try:
        moment = _moment(text.strip(), now)
    except (InputError, ValueError, OverflowError, OSError):
        moment = None
    if moment is None or moment > now.timestamp():
        fix = "write a day such as tue, yesterday or 2026-10-01, or a span: 7d"
        raise InputError(f'--since: "{text}" is no time in the past', fix)
    return moment


def _moment(text: str, now: datetime) -> float:
    word, midnight = text.lower(), now.replace(hour=0, minute=0, second=0, microsecond=0)
    days_back = {"today": 0, "yesterday": 1}
    for number, day in enumerate(_DAYS):
        days_back |= {day[:length]: (now.weekday() - number) % 7 for length in range(3, len(day) + 1)}
    if word in days_back:
        return (midnight - timedelta(days=days_back[word])).timestamp()
    if re.match(r"\d{4}-\d\d-", text):
        return datetime.fromisoformat(text).timestamp()
    word = word.removesuffix(" ago")
    if weeks := re.fullmatch(r"(\d{1,4}) ?w(eeks?)?", word, re.ASCII):
        word = f"{7 * int(weeks[1])}d"
    return now.timestamp() - Duration.parse(word).seconds
