"""Start JupyterLab in a job, and open it in this machine's browser.

The tunnel comes back by itself after a lost connection. Run the command again to go back to a running server."""

from __future__ import annotations

import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing
from pathlib import Path

from hpckit.cli import attending, following
from hpckit.interactive import browser, jupyter, tunnel, workspace
from hpckit.interactive.visit import Visit
from hpckit.runs.run import Run
from hpckit.states import State

EXAMPLES = (
    "hpckit jupyter train.yaml --cluster rwth --gpus 1 --time 4h",
    "hpckit jupyter --set environment.venv='~/venvs/ml' --dir '~/notebooks'",
    "hpckit jupyter --stop",
)


def configure(parser: ArgumentParser) -> None:
    attending.add_workspace(parser)
    attending.add_port(parser, browser=True)
    parser.add_argument("--install", action="store_true", help="if JupyterLab is missing, install it without asking")


def run(args: Namespace) -> int:
    wish = attending.wish(args, args.file)
    if args.stop:
        attending.stop([Run(record) for record in jupyter.to_stop(wish, args.dir)])
        return 0
    with ExitStack() as stack:
        server = stack.enter_context(tunnel.listen(args.port, exactly=True)) if args.port else None
        lab, place = jupyter.start(wish, args.dir, install=args.install)
        stack.enter_context(attending.keeping(lab))
        workspace.fill(place, lab._record)
        server = server or stack.enter_context(tunnel.listen_for(lab.id))
        visit = stack.enter_context(closing(Visit(lab)))
        private = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for address in jupyter.serve(visit, server):
            print(address, flush=True)
            if not args.no_browser:
                browser.show(address, private)
    status = following.conclude(lab)
    return 0 if lab.state is State.CANCELLED else status
