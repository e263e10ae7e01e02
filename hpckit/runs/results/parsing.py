"""Reads metrics from JSON and JSON Lines."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from hpckit import feedback
from hpckit.config import layers
from hpckit.formatting import show_names

LARGEST_JSON, LARGEST_JSON_LINES = 1 << 20, 100 << 20

Metrics = dict[str, Any]


def of_json(text: bytes, path: str) -> Metrics:
    try:
        items = list(layers.dotted_items(json.loads(text)))
        if repeated := [name for name, count in Counter(name for name, _ in items).items() if count > 1]:
            feedback.warn(f"{path} has these both nested and with a dot; the last is shown:{show_names(repeated, 5)}")
        return dict(items)
    except json.JSONDecodeError as error:
        line = min(error.lineno, error.doc.rstrip().count("\n") + 1)  # Of a file that is cut short, the last.
        problem = "it is empty" if not text.strip() else f"line {line} is not valid JSON ({error.msg})"
        problem += "\n  an object on each line goes into a .jsonl file" if error.msg == "Extra data" else ""
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text"
    except (ValueError, AttributeError, RecursionError):
        problem = "it is not an object of names and values"
    problem = "it is larger than 1 MiB" if len(text) >= LARGEST_JSON else problem
    feedback.warn(f"{path} is left out: {problem}")
    return {}


def of_json_lines(lines: Iterable[bytes], path: str, *, is_growing: bool) -> Metrics:
    """Each name's last value. A line with null for a name leaves it as it was."""
    found: Metrics = {}
    bad = []
    for number, line in enumerate(lines, 1):
        try:
            items = list(layers.dotted_items(json.loads(line))) if line.strip() else []
        except (ValueError, AttributeError, RecursionError):
            bad += [number] if line.endswith(b"\n") or not is_growing else []
        else:
            found.update((name, value) for name, value in items if value is not None)
    if bad:
        more = f", as are {len(bad) - 1:,} more" if len(bad) > 1 else ""
        feedback.warn(f"{path}: line {bad[0]} is no JSON object, and is left out{more}")
    return found
