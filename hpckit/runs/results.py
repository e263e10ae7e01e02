"""Joins each job's params with the metrics that it wrote."""

import json
from collections import Counter
from typing import Any

from hpckit import backends, feedback
from hpckit.config import layers
from hpckit.formatting import show_names
from hpckit.runs.selection import Selection


def collect(selection: Selection) -> list[dict[str, Any]]:
    record, jobs = selection.record, selection.jobs
    texts = backends.connect(record.profile).read_metrics(record)
    # Steps that aren't swept share a folder and its one file, which the last of them to run wrote last.
    plain = [job for job in record.jobs if job.attempt and not job.params]
    if len(plain) > 1 and "shared" in texts and any(not job.params for job in jobs):
        feedback.warn(
            f"{len(plain)} jobs share one metrics.json, which any may have written; it is shown with the last\n"
            "  the points of a `sweep` each have their own"
        )
    rows, not_finite = [], []
    for job in jobs:
        folder = f"points/{job.step}/{job.point}" if job.params else "shared" if plain and job is plain[-1] else ""
        metrics = _parse(texts[folder], f"{record.dir}/{folder}") if folder in texts else {}
        finite = json.loads(json.dumps(metrics), parse_constant=lambda _: None)  # Python writes NaN, which is not JSON.
        not_finite += [f"{name} of {record.part_name(job)}" for name in metrics if finite.get(name) != metrics[name]]
        rows.append(dict(step=job.step, point=job.point, state=job.state.value, params=job.params, metrics=finite))
    if not_finite:
        feedback.warn(f"NaN or infinite, and so left empty:{show_names(not_finite, 5)}")
    return rows


def _parse(text: bytes, folder: str) -> dict[str, Any]:
    try:
        items = list(layers.dotted_items(json.loads(text)))
        if repeated := [name for name, count in Counter(name for name, _ in items).items() if count > 1]:
            names = show_names(repeated, 5)
            feedback.warn(f"{folder}/metrics.json has these both nested and with a dot; the last is shown:{names}")
        return dict(items)
    except json.JSONDecodeError as error:
        line = min(error.lineno, error.doc.rstrip().count("\n") + 1)  # Of a file that is cut short, the last.
        problem = "it is empty" if not text.strip() else f"line {line} is not valid JSON ({error.msg})"
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text"
    except (ValueError, AttributeError, RecursionError):
        problem = "it is not an object of names and values"
    problem = "it is larger than 1 MiB" if len(text) >= 1 << 20 else problem
    feedback.warn(f"{folder}/metrics.json is left out: {problem}")
    return {}
