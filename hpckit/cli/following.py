"""What the commands that start or wait for a run print."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hpckit import backends
from hpckit.cli import options, terminal
from hpckit.config.units import roughly
from hpckit.errors import HpckitError
from hpckit.plan.steps import Plan
from hpckit.runs import planning, watching
from hpckit.runs.run import Run
from hpckit.states import State


def add_flags(parser: ArgumentParser, *, new: bool) -> None:
    options.add_set(parser)
    parser.add_argument("-f", "--follow", action="store_true", help="stream the log, and exit with the run's status")
    options.add_json(parser)
    options.add_yes(parser)
    if new:
        options.add_cluster(parser)
        parser.add_argument("--after", action="append", default=[], metavar="RUN", help="start once RUN has completed")
        parser.add_argument(
            "--dry-run", action="store_true", help="show the script and ask the scheduler; queue nothing"
        )
        options.add_resources(parser)
    else:
        options.add_run(parser)
        parser.add_argument("--fresh-code", action="store_true", help="ship the code as it is now on this machine")


def dry_run(plan: Plan, as_json: bool) -> None:
    script = planning.scripts(plan)
    if not as_json:
        print(script, end="", flush=True)
    answer = backends.connect(plan.profile).test(plan)
    if as_json:
        terminal.print_json({"script": script, "answer": answer})
    terminal.say(f"{answer}\nNothing was queued.".lstrip())


def announce(run: Run, args: Namespace) -> int:
    """Tell of a run that was just submitted, and follow it if asked."""
    queued = [job for job in run.jobs if job.state.active]
    what = f"job {queued[0].scheduler_id}" if len(queued) == 1 else f"{len(queued)} jobs"
    terminal.say(f"Submitted {run.name} to {run.cluster} as run {run.id} ({what}).")
    if args.follow:
        with detachable(run):
            print_log(watching.logs(run._record, lambda: run.jobs, follow=True, only_new=True), args.json)
        return conclude(run, args.json)
    terminal.print_json(run.to_json()) if args.json else print(run.id)
    return 0


def print_log(pieces: Iterator[str], to_stderr: bool = False) -> None:
    stream = (sys.stderr if to_stderr else sys.stdout).buffer
    for piece in pieces:
        stream.write(piece.encode())
        stream.flush()


@contextmanager
def detachable(run: Run) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        terminal.say(
            f"\nThe run goes on. Come back with `hpckit logs -f {run.id}`, or end it with `hpckit cancel {run.id}`."
        )
        raise SystemExit(130) from None


def conclude(run: Run, as_json: bool = False) -> int:
    """Say how a run ended, and give the status to exit with."""
    starts, ends = ([t for job in run.jobs if (t := getattr(job, name))] for name in ("started", "ended"))
    took = f" after {roughly(max(ends) - min(starts))}" if starts and ends else ""
    code = f", exit code {run.exit_code}" if run.exit_code else ""
    terminal.say(f"{run.id} {watching.summarize(run.jobs)}{took}{code}")
    if run.state not in (State.COMPLETED, State.CANCELLED):
        with suppress(HpckitError):  # The run's own status is what counts.
            terminal.say("\n" + "\n\n".join(map(str, run.why())))
    if as_json:
        terminal.print_json(run.to_json())
    return 0 if run.state is State.COMPLETED else run.exit_code or 1
