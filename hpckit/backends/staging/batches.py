"""Cuts a step's points into what a scheduler takes: one job, or arrays within the site's size limit."""

import math
from collections.abc import Sequence

from hpckit import schedulers
from hpckit.config.profile import Profile
from hpckit.config.units import format_indices
from hpckit.plan.steps import Step
from hpckit.records import Batch


def split(step: Step, points: Sequence[int], profile: Profile, *, queued: bool = True) -> list[Batch]:
    """Unless they are `queued`, they run in an allocation."""
    is_kept = queued and schedulers.dialect(profile.scheduler).enforces_time
    limit = step.point_time or (None if is_kept else step.resources.time)
    return [
        batch._replace(own_limit=limit.seconds if limit else 0, limits_each_point=bool(step.point_time))
        for batch in _split(step, points, profile)
    ]


def _split(step: Step, points: Sequence[int], profile: Profile) -> list[Batch]:
    if not points:
        return []
    if not step.is_array:
        return [Batch(step.name)]
    if step.array:  # The user's own indices reach the job unchanged.
        return [Batch(step.name, format_indices(points), format_indices(points))]
    first, per_job = schedulers.dialect(profile.scheduler).first_index, step.points_per_job
    size, batches = profile.max_array_size * per_job, []
    for start in range(0, len(points), size):
        piece = points[start : start + size]
        indices = range(first, first + math.ceil(len(piece) / per_job))
        batches.append(Batch(step.name, format_indices(piece), format_indices(indices), per_job, step.points_at_once))
    return batches
