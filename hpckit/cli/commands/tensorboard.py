"""Show runs in TensorBoard, whether they are running or over.

TensorBoard runs on this machine, over copies of the event files that are kept up to date. It takes no job."""

import tempfile
import time
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from hpckit.cli import interactive, terminal
from hpckit.errors import HpckitError
from hpckit.interactive import browser, tensorboard
from hpckit.runs.run import look_up

EXAMPLES = ("hpckit tensorboard", "hpckit tensorboard unet sweep/3 --no-browser")
_PAUSE_SECONDS = 5


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUN", help="an id, a job's name or a part (default: the latest)")
    interactive.add_port(parser, browser=True)


def run(args: Namespace) -> None:
    runs = [look_up(reference) for reference in args.runs] or [tensorboard.latest()]
    program, events = tensorboard.command(), tensorboard.Events(runs)
    events.update()
    if not events.found:
        problem = f"there are no event files in {', '.join(each.id for each in runs)}"
        if not events.growing:
            raise HpckitError(problem, "a job has to write them inside its own folder, such as to ./logs")
        terminal.say(f"So far {problem}.")
    interactive.leave_on_signals()
    with (
        tempfile.TemporaryDirectory() as private,
        closing(tensorboard.TensorBoardServer(program, events, Path(private), args.port)) as server,
    ):
        address = server.await_address()
        print(address, flush=True)
        terminal.say("Ctrl-C ends TensorBoard; the runs go on.")
        if not args.no_browser:
            browser.show(address, Path(private))
        while True:
            began = time.monotonic()
            events.update()
            server.check()
            time.sleep(max(_PAUSE_SECONDS, 3 * (time.monotonic() - began)))  # Large files are fetched less often.
