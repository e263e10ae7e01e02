"""Finds and reads each job's metrics."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from hpckit import backends, feedback
from hpckit.backends.files import choosing
from hpckit.backends.files.contents import Contents
from hpckit.config import params
from hpckit.formatting import show_name, show_names, show_size
from hpckit.records import Job, JobKey, Record, Submission
from hpckit.runs import job_params
from hpckit.runs.results import parsing
from hpckit.runs.results.parsing import Metrics
from hpckit.states import State
from hpckit.transfer import sources
from hpckit.transfer.listing import FILE, LINK, SECOND, FileEntry

_USUAL = ("./metrics.json",)
_LATE_SECONDS = 1  # Verdicts have whole seconds.


def read(record: Record, jobs: Sequence[Job], patterns: Sequence[str]) -> dict[JobKey, Metrics]:
    """`patterns` take the place of the job's own."""
    started = [job for job in record.jobs if job.attempt]
    declared = {step.name: patterns or job_params.metrics_of(record, step.name) for step in record.steps}
    changes = job_params.last_changes(record)
    # Else no file's time matters, and one request brings them all without a listing.
    if not (any(declared.values()) or changes or sum(not job.params for job in started) > 1):
        return _usual(record, jobs)
    wanted = {}
    for job, given in zip(started, job_params.of_jobs(record, started), strict=True):
        point = {"HPCKIT_POINT": str(record.point_number(job.step, job.point) or 0)}
        wanted[job.key] = params.patterns(declared[job.step] or _USUAL, given | point)
    return _by_patterns(record, [job for job in jobs if job.attempt], wanted, changes) if started else {}


def _usual(record: Record, jobs: Sequence[Job]) -> dict[JobKey, Metrics]:
    texts = backends.connect(record.profile).read_metrics(record)
    folders = {job.key: _folder(job).removesuffix("/") or "shared" for job in jobs if job.attempt}
    if "unlisted" in texts and "shared" in {*texts} & {*folders.values()}:
        _warn_of_purge(record)
    return {
        key: parsing.of_json(texts[folder], f"{record.dir}/{folder}/metrics.json")
        for key, folder in folders.items()
        if folder in texts
    }


def _by_patterns(
    record: Record, jobs: Sequence[Job], wanted: Mapping[JobKey, Sequence[str]], changes: Mapping[JobKey, Submission]
) -> dict[JobKey, Metrics]:
    patterns = list({pattern: None for each in wanted.values() for pattern in each})
    with backends.connect(record.profile).open_folder(record) as folder, tempfile.TemporaryDirectory() as scratch:
        contents = folder.contents(jobs, patterns)
        times = {number: folder.time_of(sent) for number, sent in {s.number: s for s in changes.values()}.items()}
        since = {key: times[sent.number] for key, sent in changes.items()}
        names = _attributed(record, contents, wanted, since, {job.key for job in jobs})
        if not names and (
            job := next((j for j in jobs if j.state is State.COMPLETED and wanted[j.key] != _USUAL), None)
        ):
            feedback.warn(
                f"{_reference(record, job)} has no file of its own that matches {' or '.join(wanted[job.key])}"
            )
        if not (contents.knows_code or record.chdir) and any(not job.params and job.key in names for job in jobs):
            _warn_of_purge(record)
        files = {name: _resolved(name, contents) for own in names.values() for name in own}
        files = {name: entry for name, entry in files.items() if _is_small(f"{record.id}: {name}", entry)}
        copies = {name: Path(scratch, str(number)) for number, name in enumerate(files)}
        if files:
            folder.download({copies[name].name: entry for name, entry in files.items()}, Path(scratch))
        copies = {name: path for name, path in copies.items() if path.exists()}
        found = {}
        for job in (job for job in jobs if job.key in names):
            own = {f"{record.id}: {name}": copies[name] for name in names[job.key] if name in copies}
            found[job.key] = _merged({title: _parsed(title, copy, job) for title, copy in own.items()})
        return found


def _attributed(
    record: Record,
    contents: Contents,
    wanted: Mapping[JobKey, Sequence[str]],
    since: Mapping[JobKey, float],
    asked: set[JobKey],
) -> dict[JobKey, list[str]]:
    """Each job's files, the oldest first. `since` says when a resume last changed a job."""
    found: dict[JobKey, list[str]] = defaultdict(list)
    doubts: dict[str, list[str]] = defaultdict(list)
    for name, jobs in _claims(record, contents, wanted).items():
        if asked.isdisjoint(job.key for job in jobs):
            continue
        written = _resolved(name, contents).mtime_ns / SECOND
        if name in contents.later:
            doubts["something else has written these since its end, so they are left out"].append(name)
        elif len(jobs) > 1 and jobs[-1].params:
            doubts["any point may have written these, so they are left out; put a param into `metrics`"].append(name)
        elif written < since.get((writers := _writers(jobs, written))[-1].key, 0):
            doubts["these are from before a resume changed the job, so they are left out"].append(name)
        else:
            found[writers[-1].key].append(name)
            if len(writers) > 1:
                doubts["several jobs share these, and any may have written them; each is shown with the last"].append(
                    name
                )
    for doubt, names in doubts.items():
        feedback.warn(f"run {record.id}: {doubt}:{show_names(names, 5)}")
    return {key: names for key, names in found.items() if key in asked}


def _claims(record: Record, contents: Contents, wanted: Mapping[JobKey, Sequence[str]]) -> dict[str, list[Job]]:
    """The jobs whose patterns match each file."""
    by_folder: dict[str, list[str]] = defaultdict(list)
    is_swept = any(step.sweep for step in record.steps)
    made = (name for name in contents.files if name.endswith((".json", ".jsonl")) and contents.is_made(name))
    for name in sorted(made, key=lambda name: (_resolved(name, contents).mtime_ns, name)):
        if _resolved(name, contents).kind == FILE:
            own = name.split("/", 3)[-1] if is_swept and name.startswith("points/") else name
            by_folder[name.removesuffix(own)].append(own)

    @cache
    def matching(folder: str, patterns: Sequence[str]) -> list[str]:
        return [folder + name for name in by_folder[folder] if rules(patterns).covers(name, False)]

    rules = cache(sources.rules)
    claims: dict[str, list[Job]] = defaultdict(list)
    for job in (job for job in record.jobs if job.key in wanted):
        looks_in_chdir = record.chdir and wanted[job.key] != _USUAL
        for name in matching(_folder(job), wanted[job.key]) or (
            matching("", wanted[job.key]) if looks_in_chdir else ()
        ):
            claims[name].append(job)
    return claims


def _writers(jobs: Sequence[Job], written: float) -> Sequence[Job]:
    """Of the jobs that share a file, those that ran when it was written. Those that completed come last."""
    running = [j for j in jobs if (j.started or 0) <= written < (j.ended or math.inf) + _LATE_SECONDS]
    return sorted(running or jobs, key=lambda job: job.state is State.COMPLETED)


def _resolved(name: str, contents: Contents) -> FileEntry:
    """What a link leads to, if that is in the run's folder."""
    chain = choosing.follow(name, contents) if contents.files[name].kind == LINK else ()
    return contents.files[chain[-1] if chain else name]


def _warn_of_purge(record: Record) -> None:
    feedback.warn(f"a purge has taken the list of run {record.id}'s code, so its metrics may be from a shipped file")


def _reference(record: Record, job: Job) -> str:
    return f"{record.id}/{record.part_name(job)}" if len(record.jobs) > 1 else record.id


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
