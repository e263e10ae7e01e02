"""What the commands that start or wait for a run print."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from hpckit.cli import batch_flags, options, terminal
from hpckit.errors import HpckitError
from hpckit.formatting import roughly
from hpckit.records import Job, JobKey
from hpckit.runs import other_jobs, waiting
from hpckit.runs.run import Run, selection_of
from hpckit.states import State


def add_flags(parser: ArgumentParser, *, new: bool) -> None:
    options.add_set(parser)
    parser.add_argument("-f", "--follow", action="store_true", help="stream the log, and exit with the run's status")
    options.add_json(parser)
    options.add_yes(parser)
    options.add_in(parser)
    if new:
        text = "with --in: run it on this terminal, so that breakpoint() works"
        parser.add_argument("--pty", action="store_true", help=text)
        options.add_cluster(parser)
        parser.add_argument("--after", action="append", default=[], metavar="RUN", help="start once RUN has completed")
        text = "show the script and what isn't shipped, and ask the scheduler; queue nothing"
        parser.add_argument("--dry-run", action="store_true", help=text)
        batch_flags.add(parser)
    else:
        options.add_run(parser, default="this folder's latest")
        parser.add_argument("--fresh-code", action="store_true", help="ship the code as it is now on this machine")
    options.add_resources(parser)


def announce(run: Run, args: Namespace, past: Mapping[JobKey, int] | None = None) -> int:
    """Tell of a run that was just submitted, and follow it if asked: all but the attempts that `past` counts."""
    queued = [job for job in run.jobs if job.state.active] or run.jobs
    terminal.say(f"Submitted {run.name} to {run.cluster} as run {run.id} ({_described(run, queued)}).")
    if args.follow:
        with detachable(run):
            print_log(run, follow=True, past=past, to_stderr=args.json)
        return conclude(run, args.json)
    terminal.print_json(run.to_json()) if args.json else print(run.id)
    return 0


def _described(run: Run, queued: Sequence[Job]) -> str:
    last = selection_of(run).record.submissions[-1]
    if last.allocation:
        return f"{f'{len(queued)} jobs ' * (len(queued) > 1)}in allocation {last.allocation.partition('/')[0]}"
    if at_once := max((batch.points_at_once for batch in last.batches if batch.points_at_once > 1), default=0):
        count = sum(1 for batch in last.batches for _ in batch.slots())
        jobs = f"job {queued[0].scheduler_id}" if count == 1 else f"{count} jobs, each with up to"
        return f"{len(queued)} points in {jobs}{',' * (count == 1)} {at_once} at once"
    return f"job {queued[0].scheduler_id}" if len(queued) == 1 else f"{len(queued)} jobs"


def print_log(
    run: Run,
    *,
    follow: bool,
    tail: int | None = None,
    past: Mapping[JobKey, int] | None = None,
    to_stderr: bool = False,
) -> None:
    from hpckit.cli import log_view
    from hpckit.runs import logs

    pieces = logs.read(selection_of(run), follow=follow, tail=tail, past=past or {})
    log_view.show(pieces, sys.stderr if to_stderr else sys.stdout, labelled=len(run.jobs) > 1)


@contextmanager
def detachable(run: Run) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        name = selection_of(run).reference
        terminal.say(
            f"\nThe run goes on. Come back with `hpckit logs -f {name}`, or end it with `hpckit cancel {name}`."
        )
        raise SystemExit(130) from None


def conclude(run: Run, as_json: bool = False) -> int:
    """Say how a run ended, and give the status to exit with."""
    from hpckit.runs import sharing

    starts, ends = ([t for job in run.jobs if (t := getattr(job, name))] for name in ("started", "ended"))
    took = f" after {roughly(max(ends) - min(starts))}" if starts and ends else ""
    code = f", exit code {run.exit_code}" if run.exit_code else ""
    terminal.say(f"{selection_of(run).reference} {waiting.summarize(run.jobs)}{took}{code}")
    sharing.warn_of_writes([selection_of(run).record])
    other_jobs.warn(selection_of(run).record)
    has_remarks = len(run.jobs) > 1 and any(job.reason for job in run.jobs if job.state is State.COMPLETED)
    if has_remarks or run.state not in (State.COMPLETED, State.CANCELLED):
        with suppress(HpckitError):  # The run's own status is what counts.
            terminal.say("\n" + "\n\n".join(map(str, run.why())))
    if as_json:
        terminal.print_json(run.to_json())
    return 0 if run.state is State.COMPLETED else run.exit_code or 1
