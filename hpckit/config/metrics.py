"""The job file's `metrics`: where `results` looks."""

from hpckit.config.schema import fields
from hpckit.errors import InputError


def pattern(text: str) -> str:
    text = fields.line(text)
    if len(text) > 1000:
        raise InputError("is longer than 1,000 characters")
    if text.startswith(("/", "~", "!")) or ".." in text.split("/"):
        raise InputError("is no place inside the job's folder", "write it from there, as in outputs/**/metrics.json")
    if not text.endswith((".json", ".jsonl")):
        raise InputError("names no JSON or JSON Lines file", "end it with .json or .jsonl")
    return text


METRICS = fields.listed(fields.scalar(pattern))
