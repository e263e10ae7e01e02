"""End runs, or single steps or points of them. A cancelled job is never requeued."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from hpckit.cli import options, terminal
from hpckit.config.units import format_indices
from hpckit.records import Job
from hpckit.runs import waiting
from hpckit.runs.run import Run, look_up, selection_of
from hpckit.states import State

EXAMPLES = ("hpckit cancel train", "hpckit cancel sweep/3 sweep/7")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="an id, a job's name, or a part such as RUN/3")
    options.add_json(parser)


def run(args: Namespace) -> None:
    runs = [look_up(reference) for reference in args.runs]
    for each in runs:
        terminal.say(f"{selection_of(each).reference} {_outcome(each, selection_of(each).cancel())}")
    # The last part of each run has seen what became of all the others.
    for each in {each.id: each for each in runs}.values():
        if selection_of(each).reference != each.id:
            terminal.say(f"Run {each.id}: {waiting.summarize(selection_of(each).record.jobs)}")
    if args.json:
        terminal.print_json([each.to_json() for each in runs])


def _outcome(run: Run, chosen: Sequence[Job]) -> str:
    if not chosen:
        return f"had already ended: {waiting.summarize(run.jobs)}"
    keys = {job.key for job in chosen}
    # A job may have reached its own end before the signal came.
    keys &= {job.key for job in run.jobs if job.state.active or job.state is State.CANCELLED}
    hit, others = ([job for job in run.jobs if (job.key in keys) is wanted] for wanted in (True, False))
    if not hit:
        return waiting.summarize(others)
    outcome = "is being cancelled" if run.state.active else "cancelled"
    return f"{outcome}: {_names(run, hit)}; the rest had ended: {waiting.summarize(others)}" if others else outcome


def _names(run: Run, jobs: Sequence[Job]) -> str:
    names = []
    for step in dict.fromkeys(job.step for job in jobs):
        points = [job.point for job in jobs if job.step == step and job.point is not None]
        parts = [f"step {step}"] if len(selection_of(run).record.steps) > 1 else []
        parts += [f"point{'s' * (len(points) > 1)} {format_indices(points)}"] if points else []
        names.append(" ".join(parts))
    return ", ".join(names)
