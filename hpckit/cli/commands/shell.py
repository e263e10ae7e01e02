"""Open a terminal inside a running job, with its folder, environment and GPUs, or run one command there.

Without a run, or with a job file, it gets a fresh allocation that ends with the shell."""

from argparse import ArgumentParser, Namespace

from hpckit.cli import interactive, options
from hpckit.errors import InputError
from hpckit.interactive import terminal
from hpckit.interactive.allocation import InteractiveRequest
from hpckit.runs.run import look_up, selection_of

EXAMPLES = ("hpckit shell train", "hpckit shell train -- nvidia-smi", "hpckit shell --cluster rwth --gpus 1 --time 1h")
TAKES_REST = True


def configure(parser: ArgumentParser) -> None:
    parser.usage = "hpckit shell [RUN | FILE] [options] [-- COMMAND...]"
    text = "a run or one of its parts, or a .yaml job file"
    parser.add_argument("target", nargs="?", metavar="RUN | FILE", help=text)
    parser.add_argument("--x11", action="store_true", help="forward this machine's display")
    interactive.add_job(parser)


def run(args: Namespace) -> int:
    request = InteractiveRequest(args.target, args.cluster, options.overrides(args))
    if args.target is None or args.target.endswith((".yaml", ".yml")):
        interactive.leave_on_signals()
        return terminal.open_fresh(request, args.rest, x11=args.x11)
    if not args.target.strip():
        raise InputError("an empty word names no run", "give its id or name, or leave it out")
    if request.overrides:
        raise InputError("a running job keeps its resources", "leave out the run, to get a fresh allocation")
    found = look_up(args.target)
    profile = selection_of(found).record.profile
    if args.cluster and not request._replace(file=None).resolve().profile.same_cluster(profile):
        raise InputError(f"run {found.id} is on {found.cluster}", "leave out --cluster")
    return terminal.open_in(found, args.rest, x11=args.x11)
