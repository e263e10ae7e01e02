"""Show the active and recent runs, or one run with a row for each of its steps and points, or search all runs."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from hpckit import backends, feedback, registry
from hpckit.api import RECENT
from hpckit.cli import options, run_tables, terminal
from hpckit.config import annotations, clusters
from hpckit.config.profile import Profile
from hpckit.config.schema import fields
from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.records import Record
from hpckit.runs import polling, sharing
from hpckit.runs.run import Run, look_up, selection_of
from hpckit.states import State

if TYPE_CHECKING:
    from hpckit.runs.searching import Query

EXAMPLES = (
    "hpckit status",
    "hpckit status sweep --json",
    "hpckit status --cluster rwth --watch",
    "hpckit status --where lr=3e-4 --state failed --since tue",
)

_WATCH_SECONDS = 5
_MOST_FOUND = 50


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="an id, a job's name, or a part such as RUN/3")
    parser.add_argument("-c", "--cluster", metavar="C", help="this cluster's runs, also those from other machines")
    parser.add_argument("--all", action="store_true", help=f"every run, not only the last {RECENT} that ended")
    parser.add_argument("--watch", action="store_true", help="keep the view up to date, until Ctrl-C")
    parser.add_argument("--queue", action="store_true", help="the scheduler's queue: all your jobs, or everyone's")
    parser.add_argument("--account", metavar="A", help="with --queue: every job of this account")
    parser.add_argument("-p", "--partition", metavar="P", help="with --queue: every job in this partition or queue")
    options.add_json(parser)
    group = parser.add_argument_group("search")
    text = "a param, an argument or the run's name has this value; 3e-4 equals 0.0003"
    group.add_argument("--where", action="append", default=[], type=options.assignment, metavar="KEY=VALUE", help=text)
    text = "such as failed, or failed,timeout"
    group.add_argument("--state", action="append", default=[], type=_states, metavar="S", help=text)
    group.add_argument("--since", metavar="WHEN", help="submitted or resumed since: tue, yesterday, 2026-10-01 or 3d")
    group.add_argument(
        "--tag", action="append", default=[], type=options.checked(annotations.tag), metavar="T", help="has this tag"
    )
    parser.set_defaults(is_stale=False)


def run(args: Namespace) -> int:
    if ((args.account or args.partition) and not args.queue) or (args.queue and args.run):
        raise InputError("--account and --partition go with --queue, which takes no run", "see hpckit status --help")
    args.query = _query(args)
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
        if (states := [(each.id, selection_of(each).jobs) for each in runs]) != shown or time.monotonic() >= due:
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
        is_search = args.query and not args.run
        records = polling.overview(profile, None if args.all and not is_search else RECENT, waiting=args.watch)
        runs = _search(args, records, profile) if is_search else list(map(Run, records))
    if args.run:
        runs = [look_up(args.run, cluster=args.cluster) if not (named and named.state.active) else named]
        selection = selection_of(runs[0])
        selection.record = polling.poll_if_possible(selection.record, waiting=args.watch)
    return runs


def _query(args: Namespace) -> "Query | None":
    if not (args.where or args.state or args.tag) and args.since is None:
        return None
    if args.queue or (args.run and (args.tag or args.since is not None)):
        fix = "with a RUN, --where and --state choose among its jobs"
        raise InputError(
            "--where, --state, --since and --tag search hpckit's runs, and so go with no --queue or RUN", fix
        )
    from hpckit.cli import moments
    from hpckit.runs.searching import Query

    if odd := next((name for name, _ in args.where if name.endswith(("<", ">", "!"))), None):
        raise InputError(f"--where {odd}=: a search is for equal values only", "give it again for a second value")
    states = [State(state) for given in args.state for state in given]
    return Query(args.where, states, 0 if args.since is None else moments.since(args.since), args.tag)


def _states(text: str) -> list[str]:
    check = options.checked(lambda name: fields.one_of(name.replace("-", "_"), map(str, State)))
    return list(map(check, text.split(",")))


def _search(args: Namespace, polled: Sequence[Record], profile: Profile | None) -> list[Run]:
    from hpckit.runs import searching

    runs = searching.search(args.query, polled, profile, None if args.all else _MOST_FOUND + 1, waiting=args.watch)
    args.is_stale = any(record.stale for record in polled)  # A run there may have come to match.
    if args.all or len(runs) <= _MOST_FOUND:
        return runs
    feedback.warn(f"these are only the latest {_MOST_FOUND} that match; --all lists the others too")
    return runs[:_MOST_FOUND]


def _show_runs(runs: Sequence[Run], args: Namespace) -> int:
    if args.watch:
        terminal.clear()
    records = [selection_of(each).record for each in runs]
    if args.run:
        _show_one(runs[0], args)
    elif args.json:
        terminal.print_json([each.to_json() for each in runs])
    elif runs:
        run_tables.print_runs(runs, parts=True, first=[name for name, _ in args.where])
    else:
        terminal.say("No run matches." if args.query else "There are no runs yet.")
    sharing.warn_of_writes(list({record.id: record for record in records}.values()))
    return UnreachableError.exit_status if args.is_stale or any(record.stale for record in records) else 0


def _show_one(run: Run, args: Namespace) -> None:
    record, jobs = selection_of(run).record, selection_of(run).jobs
    if args.query:
        from hpckit.runs import searching

        jobs = searching.matching_jobs(record, jobs, args.query)
    if args.json:
        whole, keys = run.to_json(), {job.key for job in jobs}
        chosen = [job for job in whole["jobs"] if (job["step"], job["point"] or 0) in keys]
        terminal.print_json([whole | {"jobs": chosen}])
        return
    run_tables.print_runs([run], params=False)
    run_tables.print_jobs(record, jobs)
    if not jobs:
        terminal.say("None of its jobs matches.")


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
