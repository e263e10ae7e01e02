"""Ship a frozen copy of a job file's code to a cluster, and queue the job. Prints the run's id."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpckit.cli import batch_flags, follow, options, terminal
from hpckit.errors import InputError
from hpckit.formatting import show_name
from hpckit.plan import cost
from hpckit.runs import ordering, planning

if TYPE_CHECKING:
    from hpckit.runs.dry_run import LeftOut

EXAMPLES = (
    "hpckit submit train.yaml --cluster rwth --follow",
    "hpckit submit train.yaml --set params.lr=0.01 --time 2h -- --epochs 5",
    "hpckit submit train.yaml --in alloc --follow",
)
TAKES_REST = True

_MOST_LISTED = 20


def configure(parser: ArgumentParser) -> None:
    options.add_file(parser)
    follow.add_flags(parser, new=True)
    options.add_annotations(parser)


def run(args: Namespace) -> int:
    if args.file == options.JOB_FILE and not os.path.lexists(args.file):
        fix = "name a job file or a batch script, or write one with `hpckit init`"
        raise InputError(f"there is no {args.file} here", fix)
    return submit(args.file, args.rest, args)


def submit(job: planning.JobSource, arguments: Sequence[str], args: Namespace) -> int:
    overrides = batch_flags.overrides(args) | options.overrides(args)
    if args.pty and (args.inside is None or args.json):
        raise InputError("--pty goes with --in, and not with --json", "`hpckit alloc` holds an allocation to run in")
    ordered = ordering.order(
        job, args.cluster, overrides, arguments, args.after, args.inside, options.annotations_of(args)
    )
    if args.dry_run:
        return _dry_run(ordered, args.json)
    if not args.pty:
        return follow.announce(ordering.submit(ordered, yes=args.yes, is_followed=args.follow), args)
    from hpckit.cli import interactive
    from hpckit.interactive import lending

    interactive.leave_on_signals()
    return follow.conclude(lending.run_on_terminal(ordered))


def _dry_run(ordered: ordering.RunOrder, as_json: bool) -> int:
    from hpckit.runs import dry_run

    plan, after, allocation, _ = ordered
    script = planning.scripts(plan)
    left_out = dry_run.rehearse(plan, after, allocation)
    if not as_json:
        print(script, end="", flush=True)
        _list(left_out)
    answer = f"It fits into allocation {allocation.id}." if allocation else dry_run.answer(plan, after)
    if as_json:
        found = {"script": script, "answer": answer, "left_out": [each._asdict() for each in left_out]}
        terminal.print_json(found | {"gpu_hours": cost.gpu_hours(plan)})
    terminal.say("\n".join(filter(None, (answer, cost.statement(plan), "Nothing was queued."))))
    return 0


def _list(left_out: Sequence["LeftOut"]) -> None:
    lines = [
        f"  {show_name(path)}: {why}" + (f" ({show_name(', '.join(examples))})" if examples else "")
        for path, why, examples in left_out[:_MOST_LISTED]
    ]
    more = [f"  and {len(left_out) - _MOST_LISTED:,} more, which --json lists"] if len(left_out) > _MOST_LISTED else []
    if lines:
        terminal.say("\n".join(["Left out of the frozen copy:", *lines, *more]))
