"""The tables of `status`."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from hpckit import shell
from hpckit.cli import terminal
from hpckit.formatting import roughly
from hpckit.records import Job, Record
from hpckit.runs import job_params, other_jobs, waiting
from hpckit.runs.run import Run, selection_of

_MOST_PARAMS, _LONGEST_VALUE, _LONGEST_IN_PIPE = 6, 40, 200
_BELOW = {"LOG": "> ", "NOTE": "note: ", "TAGS": "tags: ", "PARAMS": "", "DETAIL": "", "JOB": "job "}
_HEADERS = ("ID", "NAME", "CLUSTER", "JOB", "STATE", "SUBMITTED", "TIME", "DETAIL")
_LATER_HEADERS = ("LEFT", "PARAMS", "TAGS", "NOTE", "LOG")


def print_runs(runs: Sequence[Run], *, parts: bool = False, first: Collection[str] = (), params: bool = True) -> None:
    """With `parts`, a row for a part of a run says which. The params named `first` are never left out."""
    selections = list(map(selection_of, runs))
    given = [job_params.of_jobs(each.record, each.jobs) for each in selections]
    values: dict[tuple[str, str], set[str | None]] = defaultdict(set)
    for run, rows in zip(runs, given, strict=True):
        for name, value in rows[0].items():
            values[run.name, name].add(value)
    table = []
    for run, selection, rows in zip(runs, selections, given, strict=True):
        record, jobs = selection.record, selection.jobs
        state = f"{run.state} ({ago(record.checked or record.created)})" if record.stale else run.state
        detail = waiting.summarize(jobs) if len(jobs) > 1 else _detail(jobs[0])
        detail = "; ".join(filter(None, (detail, other_jobs.describe(record.other_jobs or ()))))
        telling = {name for name in rows[0] if name in first or len(values[run.name, name]) > 1}
        words = " ".join([_params(rows, telling), _cut(_arguments(record, jobs))]) if params else ""
        row = [selection.reference if parts else run.id, run.name, run.cluster, run.scheduler_id, state]
        row += [ago(record.created), _time(jobs), detail, _left(record, jobs), words, ", ".join(record.tags)]
        table.append([*row, _cut(record.note), _last_line(record, jobs) if params or len(jobs) == 1 else ""])
    terminal.print_table([*_HEADERS, *_LATER_HEADERS], table, below=_BELOW)


def print_jobs(record: Record, jobs: Sequence[Job]) -> None:
    """What is the same for all of them is said once."""
    given = job_params.of_jobs(record, jobs)
    common = job_params.common(given)
    if len(record.jobs) > 1 and jobs:
        names = list({name: None for row in given for name in row if name not in common})
        rows = [
            [record.part_name(j), *map(row.get, names), j.state, _time([j]), _detail(j), _left(record, [j])]
            for j, row in zip(jobs, given, strict=True)
        ]
        rows = [[*row, _last_line(record, [job])] for row, job in zip(rows, jobs, strict=True)]
        print()
        headers = ["PART", *names, "STATE", "TIME", "DETAIL", "LEFT", "LOG"]
        terminal.print_table(headers, rows, below={name: _BELOW[name] for name in ("LOG", "DETAIL")})
    print()
    if common:
        terminal.print_words("Params of all:" if len(jobs) > 1 else "Params:", assignments(common))
    if arguments := _arguments(record, jobs):
        terminal.print_words("Arguments:", arguments.split(" "))
    print(terminal.harmless(f"Folder: {record.dir}"))
    if record.chdir:
        print(terminal.harmless(f"Works in: {record.chdir}"))
    for sent in record.submissions:
        if sent.code and sent.batches:
            commit = f", on commit {sent.git_commit[:10]}" if sent.git_commit else ""
            commit += " with changes" if sent.uncommitted else ""
            print(terminal.harmless(f"Submission {sent.number}, {ago(sent.created)}: code {sent.code[:10]}{commit}"))


def assignments(params: Mapping[str, str]) -> list[str]:
    return [f"{name}={value if value.split() == [value] else shell.quote(value)}" for name, value in params.items()]


def ago(moment: float) -> str:
    return f"{roughly(time.time() - moment)} ago"


def _params(rows: Sequence[Mapping[str, str]], telling: Collection[str]) -> str:
    """Of many, those come first that tell the run from others of its name."""
    values: dict[str, set[str]] = defaultdict(set)
    for name, value in (item for row in rows for item in row.items()):
        values[name].add(value)
    common = {name: min(each) for name, each in values.items() if len(each) == 1}
    swept = [name for name in values if name not in common]
    names = sorted(common, key=lambda name: name not in telling)
    shown = names[: max(_MOST_PARAMS, len(telling))]
    words = assignments({name: _cut(value, _LONGEST_VALUE) for name, value in common.items() if name in shown})
    words += [f"(+{len(names) - len(shown)})"] * (len(names) > len(shown))
    return " ".join([*words, *([f"(varies {_cut(', '.join(swept))})"] if swept else [])])


def _arguments(record: Record, jobs: Sequence[Job]) -> str:
    given = list({tuple(sent.args): None for sent in job_params.submissions(record, jobs)})
    return shell.join(given[0]) if len(given) == 1 else "(a resume changed the arguments of some)" * bool(given)


def _cut(text: str, most: int = 0) -> str:
    """By default, to what fits on a line below its row."""
    most = most or (max(width - 8, 20) if (width := terminal.width()) else _LONGEST_IN_PIPE)
    return text if len(text) <= most else f"{text[: most - 3]}..."


def _detail(job: Job) -> str:
    facts = (job.exit_code and f"exit code {job.exit_code}", job.attempt > 1 and f"attempt {job.attempt}")
    return ", ".join(filter(None, (job.state == "running" and job.node, *facts, job.reason)))  # type: ignore[arg-type]


def _time(jobs: Sequence[Job]) -> str:
    starts = [job.started for job in jobs if job.started]
    ends = [job.ended or (time.time() if job.state.active else 0) for job in jobs if job.started]
    return roughly(max(ends) - min(starts)) if any(ends) else ""


def _left(record: Record, jobs: Sequence[Job]) -> str:
    """Of several, the least."""
    spans = [left for job in jobs if (left := record.time_left(job)) is not None]
    return roughly(min(spans)) if spans else ""


def _last_line(record: Record, jobs: Sequence[Job]) -> str:
    job = next((job for job in jobs if record.last_lines.get(job.key)), None)
    label = f"[{record.part_name(job)}] " if job and len(jobs) > 1 else ""
    return _cut(label + " ".join(record.last_lines[job.key].split())) if job else ""
