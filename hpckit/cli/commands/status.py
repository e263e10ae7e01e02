"""Show the active and recent runs, or one run with a row for each of its steps and points."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import NoReturn

from hpckit import backends, registry
from hpckit.api import RECENT
from hpckit.cli import options, terminal
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.formatting import roughly
from hpckit.records import Job, Record
from hpckit.runs import other_jobs, polling, sharing, waiting
from hpckit.runs.run import Run, look_up, selection_of

EXAMPLES = ("hpckit status", "hpckit status sweep --json", "hpckit status --cluster rwth --watch")

_WATCH_SECONDS = 5


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="an id, a job's name, or a part such as RUN/3")
    parser.add_argument("-c", "--cluster", metavar="C", help="this cluster's runs, also those from other machines")
    parser.add_argument("--all", action="store_true", help=f"every run, not only the last {RECENT} that ended")
    parser.add_argument("--watch", action="store_true", help="keep the view up to date, until Ctrl-C")
    parser.add_argument("--queue", action="store_true", help="the scheduler's queue: all your jobs, or everyone's")
    parser.add_argument("--account", metavar="A", help="with --queue: every job of this account")
    parser.add_argument("-p", "--partition", metavar="P", help="with --queue: every job in this partition or queue")
    options.add_json(parser)


def run(args: Namespace) -> int:
    if ((args.account or args.partition) and not args.queue) or (args.queue and args.run):
        raise InputError("--account and --partition go with --queue, which takes no run", "see hpckit status --help")
    if args.queue:
        return _watch_queue(args) if args.watch else _show_queue(args)
    return _watch_runs(args) if args.watch else _show_runs(_runs(args), args)


def _watch_runs(args: Namespace) -> NoReturn:
    """It looks every second where that costs nothing, and draws when something has changed, or the ages have."""
    shown, due, named = None, 0.0, None
    while True:
        work = time.process_time()
        runs = _runs(args, named)
        named = runs[0] if args.run else None
        if (states := [(each.id, each.jobs) for each in runs]) != shown or time.monotonic() >= due:
            _show_runs(runs, args)
            sys.stdout.flush()
            shown, due = states, time.monotonic() + _WATCH_SECONDS
        records = [selection_of(each).record for each in runs if each.state.active]
        is_paced = all(not record.stale and _paces_itself(record.profile) for record in records)
        time.sleep(max(1 if is_paced and records else _WATCH_SECONDS, 2 * (time.process_time() - work)))


def _paces_itself(profile: Profile) -> bool:
    return bool(registry.find(profile.scheduler)) and backends.connect(profile).paces_itself


def _watch_queue(args: Namespace) -> NoReturn:
    from hpckit.backends.status import pacing

    began, least = time.monotonic(), clusters.load_for(args.cluster).poll_interval
    while True:
        _show_queue(args)
        sys.stdout.flush()
        time.sleep(pacing.query_gap(time.monotonic() - began, max(_WATCH_SECONDS, least.seconds if least else 0)))


def _runs(args: Namespace, named: Run | None = None) -> list[Run]:
    """`named`: the one that RUN has been found to mean."""
    runs: list[Run] = []
    if not named and (args.cluster or not args.run):  # With a run, this finds it if another machine submitted it.
        profile = clusters.load(args.cluster) if args.cluster else None
        runs = list(map(Run, polling.overview(profile, None if args.all else RECENT, waiting=args.watch)))
    if args.run:
        runs = [look_up(args.run, cluster=args.cluster) if not (named and named.state.active) else named]
        selection = selection_of(runs[0])
        selection.record = polling.poll_if_possible(selection.record, waiting=args.watch)
    return runs


def _show_runs(runs: Sequence[Run], args: Namespace) -> int:
    if args.watch:
        terminal.clear()
    if args.json:
        terminal.print_json([each.to_json() for each in runs])
    elif not runs:
        terminal.say("There are no runs yet.")
    else:
        _print_runs(runs)
        if args.run:
            _print_jobs(selection_of(runs[0]).record, runs[0].jobs)
    records = [selection_of(each).record for each in runs]
    sharing.warn_of_writes(records)
    return UnreachableError.exit_status if any(record.stale for record in records) else 0


def _print_runs(runs: Sequence[Run]) -> None:
    rows = []
    for each in runs:
        record, jobs = selection_of(each).record, each.jobs
        state = f"{each.state} ({_ago(record.checked or record.created)})" if record.stale else each.state
        detail = waiting.summarize(jobs) if len(jobs) > 1 else _detail(jobs[0])
        detail = "; ".join(filter(None, (detail, other_jobs.describe(record.other_jobs or ()))))
        submitted = _ago(record.created)
        rows.append([each.id, each.name, each.cluster, each.scheduler_id, state, submitted, _time(jobs), detail])
    terminal.print_table(["ID", "NAME", "CLUSTER", "JOB", "STATE", "SUBMITTED", "TIME", "DETAIL"], rows)


def _print_jobs(record: Record, jobs: Sequence[Job]) -> None:
    if len(record.jobs) > 1:
        names = list({name: None for job in jobs for name in job.params})
        rows = [[record.part_name(j), *map(j.params.get, names), j.state, _time([j]), _detail(j)] for j in jobs]
        print()
        terminal.print_table(["PART", *names, "STATE", "TIME", "DETAIL"], rows)
    print(terminal.harmless(f"\nFolder: {record.dir}"))
    if record.chdir:
        print(terminal.harmless(f"Works in: {record.chdir}"))
    for sent in record.submissions:
        if sent.code and sent.batches:
            commit = f", on commit {sent.git_commit[:10]}" if sent.git_commit else ""
            print(terminal.harmless(f"Submission {sent.number}, {_ago(sent.created)}: code {sent.code[:10]}{commit}"))


def _detail(job: Job) -> str:
    facts = (job.exit_code and f"exit code {job.exit_code}", job.attempt > 1 and f"attempt {job.attempt}")
    return ", ".join(filter(None, (job.state == "running" and job.node, *facts, job.reason)))  # type: ignore[arg-type]


def _time(jobs: Sequence[Job]) -> str:
    starts = [job.started for job in jobs if job.started]
    ends = [job.ended or (time.time() if job.state.active else 0) for job in jobs if job.started]
    return roughly(max(ends) - min(starts)) if any(ends) else ""


def _ago(moment: float) -> str:
    return f"{roughly(time.time() - moment)} ago"


def _show_queue(args: Namespace) -> int:
    from hpckit.schedulers.accounting import Queued

    profile = clusters.load_for(args.cluster)
    accounting = backends.connect(profile).accounting
    if (jobs := accounting.queue(args.account, args.partition) if accounting else None) is None:
        raise HpckitError(f"hpckit can't list a queue on {profile.name}", "see `hpckit status` and `hpckit gpus`")
    if args.watch:
        terminal.clear()
    headers = [name.upper() for name in Queued._fields]
    terminal.report([job._asdict() for job in jobs], args.json, headers, jobs, "The queue holds no such job.")
    return 0
