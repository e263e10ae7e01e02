"""Tunnel from this machine's loopback to a port of a running job, until the job ends or Ctrl-C.

The tunnel comes back by itself after a lost connection. It adds no password to the server behind it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import closing

from hpckit.cli import attending, terminal
from hpckit.interactive import tunnel
from hpckit.interactive.visit import Visit
from hpckit.runs import watching
from hpckit.runs.run import look_up

EXAMPLES = ("hpckit forward train 8265", "hpckit forward sweep/3 5678 --port 15678")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="an id, a job's name, or a part such as RUN/3")
    parser.add_argument("remote", type=attending.port, metavar="PORT", help="the port on the job's first node")
    attending.add_port(parser, browser=False)


def run(args: Namespace) -> None:
    with closing(Visit(look_up(args.run))) as visit:
        server = (
            tunnel.listen(args.port, exactly=True) if args.port else tunnel.listen_for(f"{visit.run.id}:{args.remote}")
        )
        with closing(tunnel.Tunnel(server, lambda: visit.connect(args.remote))) as way:
            visit.arrive()
            print(f"http://{tunnel.LOOPBACK}:{way.port}", flush=True)
            terminal.say(f"That leads to port {args.remote} on {visit.job.node}. Ctrl-C ends it; the job goes on.")
            while visit.stay():
                visit.arrive()
    terminal.say(f"{visit.run.id} {watching.summarize([visit.job])}")
