"""Cuts a step's points into what a scheduler takes: one job, or arrays within the site's size limit."""

from __future__ import annotations

from collections.abc import Sequence

from hpckit import schedulers
from hpckit.config.profile import Profile
from hpckit.config.units import format_indices
from hpckit.plan.steps import Step
from hpckit.records import Batch


def split(step: Step, points: Sequence[int], profile: Profile) -> list[Batch]:
    if not points:
        return []
    if not step.is_array:
        return [Batch(step.name)]
    if step.array:  # The user's own indices reach the job unchanged.
        return [Batch(step.name, format_indices(points), format_indices(points))]
    first, per_job = schedulers.dialect(profile).first_index, step.points_per_job
    size = profile.max_array_size * per_job
    pieces = [points[start : start + size] for start in range(0, len(points), size)]
    return [
        Batch(
            step.name,
            format_indices(piece),
            format_indices(range(first, first - len(piece) // -per_job)),
            per_job,
        )
        for piece in pieces
    ]
