"""Wait until runs are over. The exit status is that of the first one named that went wrong."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from hpckit.cli import follow, options, terminal
from hpckit.errors import HpckitError
from hpckit.runs import waiting
from hpckit.runs.run import Run, look_up, selection_of

EXAMPLES = ("hpckit wait train && hpckit fetch train", "hpckit wait prepare train 4101", "hpckit wait --notify")
_MOST_NAMED = 10  # In a notice.


def configure(parser: ArgumentParser) -> None:
    text = "an id, a job's name or a scheduler's id; RUN/STEP/POINT for a part (default: the latest)"
    parser.add_argument("runs", nargs="*", metavar="RUN", help=text)
    parser.add_argument("--notify", action="store_true", help="raise a desktop notice at the end, or ring the bell")
    options.add_cluster(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    runs = [look_up(reference, cluster=args.cluster) for reference in args.runs or [None]]
    notice = _notice_after(runs) if args.notify else nullcontext()
    if len(runs) == 1:
        with follow.detachable(runs[0]), notice:
            runs[0].wait()
        return follow.conclude(runs[0], args.json)
    selections = [selection_of(each) for each in runs]
    try:
        with notice:
            for _ in waiting.watch(*selections):
                pass
    except KeyboardInterrupt:
        if names := " ".join(selection_of(each).reference for each in runs if each.state.active):
            terminal.say(f"\nThey go on. Wait with `hpckit wait {names}`, or end them with `hpckit cancel {names}`.")
        return 130
    statuses = [follow.conclude(each) for each in runs]
    if args.json:
        terminal.print_json([each.to_json() for each in runs])
    return next(filter(None, statuses), 0)


@contextmanager
def _notice_after(runs: Sequence[Run]) -> Iterator[None]:
    from hpckit.cli import desktop

    show = desktop.notifier()
    try:
        yield
    except HpckitError as error:
        show(f"The wait has broken off: {error.problem}")
        raise
    lines = [
        f"{run.name} ({selection_of(run).reference}) on {run.cluster}: {waiting.summarize(run.jobs)}" for run in runs
    ]
    more = [f"and {len(lines) - _MOST_NAMED} more"] if len(lines) > _MOST_NAMED else []
    show("\n".join(lines[:_MOST_NAMED] + more))
