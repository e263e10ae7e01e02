"""Joins each job's params with the metrics that it wrote."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from hpckit import backends, feedback
from hpckit.records import Job, Record


def collect(record: Record, jobs: Sequence[Job]) -> list[dict[str, Any]]:
    texts = backends.connect(record.profile).read_metrics(record)
    # Steps that aren't swept share a folder and its one file, which the last of them to run wrote last.
    plain = [job for job in record.jobs if job.attempt and not job.params]
    rows = []
    for job in jobs:
        folder = f"points/{job.step}/{job.point}" if job.params else "shared" if plain and job is plain[-1] else ""
        metrics = _parse(texts[folder], f"{record.dir}/{folder}") if folder in texts else {}
        rows.append(
            {
                "step": job.step,
                "point": job.point,
                "state": job.state.value,
                "params": job.params,
                "metrics": metrics,
            }
        )
    return rows


def _parse(text: bytes, folder: str) -> dict[str, Any]:
    try:
        return dict(_flattened(json.loads(text), ""))
    except (ValueError, AttributeError, RecursionError):
        feedback.warn(f"{folder}/metrics.json is not a JSON object of at most 1 MiB, and is left out")
        return {}


def _flattened(metrics: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in metrics.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:  # Python writes NaN, which is not JSON.
            yield prefix + name, None if isinstance(value, float) and not math.isfinite(value) else value
