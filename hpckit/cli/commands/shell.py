"""Open a terminal inside a running job, with its folder, environment and GPUs, or run one command there.

Without a run, or with a job file or a batch script, it gets a fresh allocation that ends with the shell. So does a
run that has ended, for its folder and environment. With --in, that shell starts inside a held allocation."""

from argparse import ArgumentParser, Namespace

from hpckit import addresses, feedback
from hpckit.cli import interactive, options
from hpckit.errors import InputError
from hpckit.interactive import job_source, revisiting, terminal
from hpckit.interactive.allocation import InteractiveRequest
from hpckit.runs import index
from hpckit.runs.run import Run, find_allocation, look_up, selection_of

EXAMPLES = (
    "hpckit shell train",
    "hpckit shell 4101 --cluster rwth -- nvidia-smi",
    "hpckit shell --cluster rwth --gpus 1 --time 1h",
)
TAKES_REST = True


def configure(parser: ArgumentParser) -> None:
    parser.usage = "hpckit shell [RUN | FILE] [options] [-- COMMAND...]"
    text = "a run or one of its parts, or any job of yours by its id; or a job file, batch script or task"
    parser.add_argument("target", nargs="?", metavar="RUN | FILE", help=text)
    parser.add_argument("--x11", action="store_true", help="forward this machine's display")
    options.add_in(parser)
    interactive.add_job(parser)


def run(args: Namespace) -> int:
    request = InteractiveRequest(args.target, args.cluster, options.overrides(args), yes=args.yes)
    if args.target is None or _is_file(args.target, has_flags=bool(request.overrides)):
        interactive.leave_on_signals()
        return terminal.open_fresh(request, find_allocation(args.inside, args.cluster), args.rest, x11=args.x11)
    if not args.target.strip():
        raise InputError("an empty word names no run", "give its id or name, or leave it out")
    found = look_up(args.target, cluster=args.cluster)
    if revisiting.is_possible(found.refresh()):
        interactive.leave_on_signals()
        held = find_allocation(args.inside, selection_of(found).record.profile)
        return revisiting.open_shell(found, request.overrides, held, args.rest, x11=args.x11)
    if request.overrides or args.inside is not None:
        raise InputError("a running job keeps its resources", "leave out the run, to get a fresh allocation")
    return terminal.open_in(found, args.rest, x11=args.x11)


def _is_file(target: str, *, has_flags: bool) -> bool:
    """A job is often called as its script is. While it runs, that name means the job."""
    if target.endswith((".yaml", ".yml")) or addresses.scheme(target):
        return True
    if not (target.endswith((".sh", ".json")) or job_source.is_script(target)):
        return False
    if has_flags or not any(Run(each).refresh().state.active for each in index.runs(name=target, active=True, limit=1)):
        return True
    feedback.note(f"Entering the job called {target}. For a fresh allocation, write ./{target}.")
    return False
