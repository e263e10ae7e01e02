"""Tells when a sweep's points have written to a folder that they share."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hpckit import backends, feedback, folders, registry
from hpckit.errors import HpckitError
from hpckit.formatting import show_name
from hpckit.records import Record
from hpckit.runs import polling
from hpckit.transfer import cache

_SEARCH_INTERVAL_SECONDS, _LONGEST_GAP_SECONDS = 60, 600


def warn_of_writes(records: Sequence[Record]) -> None:
    """The cluster is searched once after a sweep has ended, and every few minutes before, until it has found any."""
    swept = [record for record in records if _shares_folders(record)]
    for group in polling.by_machine(filter(_is_due, swept)):
        with suppress(HpckitError):  # The next `status` searches again.
            # A service has no login node, and would have to start a task for the search.
            if "backend" not in registry.get(group[0].profile.scheduler).parts:
                _search(group)
    for record in swept:
        if names := cache.load(_cache_file(record)).get("names"):
            some = show_name(", ".join(names[:3]))
            problem = f"the points of {record.id} have changed files that they share, such as {some}"
            feedback.warn(f"{problem}, and may have overwritten each other's{_advice(record, names)}")


def forget(record: Record) -> None:
    _cache_file(record).unlink(missing_ok=True)


def _advice(record: Record, names: Sequence[str]) -> str:
    from hpckit.backends.files.sharing import Patterns
    from hpckit.plan import param_paths

    steps = [Patterns.of(sweep.patterns(step.outputs)) for step in record.steps if (sweep := step.sweep)]
    tops = {name.partition("/")[0] + "/" * ("/" in name) for name in names}
    inputs = tops & {f"{param_paths.FOLDER}/"}
    tops -= inputs
    linked = {top for top in tops if top.endswith("/") and not all(step.protect(top[:-1]) for step in steps)}
    lines = [f"to give each point its own, add to `outputs`: [{', '.join(sorted(linked))}]"] if linked else []
    lines += ["points with the same value share an input that differs: write to another folder"] * bool(inputs)
    if tops - linked:
        lines.append("a path from $HPCKIT_SHARED_DIR or a resolved __file__ leads there; start from the working folder")
    return "".join(f"\n  {show_name(line)}" for line in lines)


def _search(records: Sequence[Record]) -> None:
    from hpckit.backends.files import sharing

    found = sharing.read_writes(backends.connect(records[0].profile).transport(records[0]), records)
    for record in records:
        names = sorted({*cache.load(_cache_file(record)).get("names", ()), *found[record.id]})
        cache.save(_cache_file(record), {"names": names, "stage": _stage(record), "time": time.time()})


def _shares_folders(record: Record) -> bool:
    swept = {step.name for step in record.steps if step.sweep}
    return sum(job.attempt > 0 for job in record.jobs if job.step in swept) > 1


def _is_due(record: Record) -> bool:
    last = cache.load(_cache_file(record))
    if record.stale or last.get("stage") != _stage(record):
        return not record.stale
    gap = max(_SEARCH_INTERVAL_SECONDS, min((time.time() - record.submissions[-1].created) / 4, _LONGEST_GAP_SECONDS))
    return record.active and not last["names"] and time.time() - last["time"] > gap


def _stage(record: Record) -> str:
    return f"{record.submissions[-1].number} {'active' if record.active else 'over'}"


def _cache_file(record: Record) -> Path:
    return folders.state() / "shared-writes" / record.id
