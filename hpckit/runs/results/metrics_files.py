"""Finds and reads each job's metrics."""

import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from hpckit import backends, feedback
from hpckit.backends.files.contents import Contents
from hpckit.config import params
from hpckit.formatting import show_name, show_names, show_size
from hpckit.records import Job, JobKey, Record
from hpckit.runs import job_params
from hpckit.runs.results import parsing
from hpckit.runs.results.parsing import Metrics
from hpckit.states import State
from hpckit.transfer import sources
from hpckit.transfer.listing import FILE, FileEntry


def read(record: Record, jobs: Sequence[Job], patterns: Sequence[str]) -> dict[JobKey, Metrics]:
    """`patterns` take the place of the job's own."""
    started = [job for job in record.jobs if job.attempt]
    declared = {step.name: patterns or job_params.metrics_of(record, step.name) for step in record.steps}
    with_patterns = [job for job in started if declared[job.step]]
    wanted = {
        job.key: params.patterns(
            declared[job.step], given | {"HPCKIT_POINT": str(record.point_number(job.step, job.point))}
        )
        for job, given in zip(with_patterns, job_params.of_jobs(record, with_patterns), strict=True)
    }
    usual = [job for job in jobs if not declared[job.step]]
    found = _usual(record, usual, [job for job in started if not declared[job.step]]) if usual else {}
    if named := [job for job in jobs if job.key in wanted]:
        found |= _by_patterns(record, named, wanted)
    return found


def _usual(record: Record, jobs: Sequence[Job], started: Sequence[Job]) -> dict[JobKey, Metrics]:
    """From metrics.json, which takes no listing of the run's files."""
    texts = backends.connect(record.profile).read_metrics(record)
    # Steps that aren't swept share a folder and its one file, which the last of them to run wrote last.
    plain = [job.key for job in started if not job.params]
    if len(plain) > 1 and "shared" in texts and any(not job.params for job in jobs):
        feedback.warn(
            f"{len(plain)} jobs share one metrics.json, which any may have written; it is shown with the last\n"
            "  the points of a `sweep` each have their own"
        )
    folders = {job.key: _folder(job).removesuffix("/") or "shared" * (job.key in plain[-1:]) for job in jobs}
    return {
        key: parsing.of_json(texts[folder], f"{record.dir}/{folder}/metrics.json")
        for key, folder in folders.items()
        if folder in texts
    }


def _by_patterns(record: Record, jobs: Sequence[Job], wanted: Mapping[JobKey, Sequence[str]]) -> dict[JobKey, Metrics]:
    patterns = list({pattern: None for each in wanted.values() for pattern in each})
    with backends.connect(record.profile).open_folder(record) as folder, tempfile.TemporaryDirectory() as scratch:
        contents = folder.contents(jobs, patterns)
        names = _attributed(record, contents, wanted, {job.key for job in jobs})
        if lacking := [job for job in jobs if job.state is State.COMPLETED and job.key not in names]:
            _warn_of_lack(record, lacking, jobs, wanted)
        files = {name: contents.files[name] for own in names.values() for name in own}
        files = {name: entry for name, entry in files.items() if _is_small(name, entry)}
        copies = {name: Path(scratch, str(number)) for number, name in enumerate(files)}
        if files:
            folder.download({copies[name].name: entry for name, entry in files.items()}, Path(scratch))
        copies = {name: path for name, path in copies.items() if path.exists()}
        return {
            job.key: _merged({name: _parsed(name, copies[name], job) for name in names[job.key] if name in copies})
            for job in jobs
            if job.key in names
        }


def _attributed(
    record: Record, contents: Contents, wanted: Mapping[JobKey, Sequence[str]], asked: set[JobKey]
) -> dict[JobKey, list[str]]:
    """Each job's files, the oldest first."""
    by_folder: dict[str, list[str]] = defaultdict(list)
    is_swept = any(step.sweep for step in record.steps)
    for name, entry in sorted(contents.files.items(), key=lambda item: (item[1].mtime_ns, item[0])):
        if entry.kind == FILE and name.endswith((".json", ".jsonl")) and contents.is_made(name):
            own = name.split("/", 3)[-1] if is_swept and name.startswith("points/") else name
            by_folder[name.removesuffix(own)].append(own)

    @cache
    def matching(folder: str, patterns: Sequence[str]) -> list[str]:
        return [folder + name for name in by_folder[folder] if rules(patterns).covers(name, False)]

    rules = cache(sources.rules)
    claims: dict[str, list[Job]] = defaultdict(list)
    for job in (job for job in record.jobs if job.key in wanted):
        for name in matching(_folder(job), wanted[job.key]) or (matching("", wanted[job.key]) if record.chdir else ()):
            claims[name].append(job)
    found: dict[JobKey, list[str]] = defaultdict(list)
    doubts: dict[str, list[str]] = defaultdict(list)
    for name, jobs in claims.items():
        if asked.isdisjoint(job.key for job in jobs):
            continue
        if name in contents.later:
            doubts[f"something else has written these since run {record.id} ended, so they are left out"].append(name)
        elif len(jobs) > 1 and jobs[-1].params:
            doubts["any point may have written these, so they are left out; put a swept param into `metrics`"].append(
                name
            )
        else:
            found[jobs[-1].key].append(name)
            doubts["several jobs share these, so each is shown with the last of them"] += [name] * (len(jobs) > 1)
    for doubt, names in doubts.items():
        if names:
            feedback.warn(f"{doubt}:{show_names(names, 5)}")
    return {key: names for key, names in found.items() if key in asked}


def _warn_of_lack(
    record: Record, lacking: Sequence[Job], jobs: Sequence[Job], wanted: Mapping[JobKey, Sequence[str]]
) -> None:
    """Steps inherit the key, and need not each write metrics."""
    keys = {job.key for job in lacking}
    writing = {job.step for job in jobs if job.state is State.COMPLETED and job.key not in keys}
    if named := [job for job in lacking if job.step in writing or not writing]:
        parts = [f"{record.id}/{record.part_name(job)}: {' or '.join(wanted[job.key])}" for job in named]
        feedback.warn(f"these completed, but have no file of their own that matches `metrics`:{show_names(parts, 5)}")


def _is_small(name: str, entry: FileEntry) -> bool:
    most = parsing.LARGEST_JSON_LINES if name.endswith(".jsonl") else parsing.LARGEST_JSON
    if entry.size > most:
        feedback.warn(f"{show_name(name)} is left out: it is larger than {show_size(most)}")
    return entry.size <= most


def _parsed(name: str, copy: Path, job: Job) -> Metrics:
    if not name.endswith(".jsonl"):
        return parsing.of_json(copy.read_bytes(), show_name(name))
    with copy.open("rb") as lines:
        return parsing.of_json_lines(lines, show_name(name), is_growing=job.state.active)


def _merged(files: Mapping[str, Metrics]) -> Metrics:
    merged: Metrics = {}
    clashes = []
    for metrics in files.values():
        clashes += [name for name in metrics if name in merged and merged[name] != metrics[name]]
        merged |= metrics
    if clashes:
        feedback.warn(
            f"these differ in {show_name(clashes[0])}; the newest file's value is shown:{show_names(files, 5)}"
        )
    return merged


def _folder(job: Job) -> str:
    return f"points/{job.step}/{job.point}/" if job.params else ""
