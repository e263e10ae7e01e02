"""Get a node for VS Code Remote-SSH or PyCharm, under an ssh name that stays the same: hpckit-CLUSTER.

It works where ssh to compute nodes is closed. The job stays until `--stop` or its time limit."""

import time
from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import closing

from hpckit import shell
from hpckit.cli import interactive, options, terminal
from hpckit.errors import InputError
from hpckit.interactive import allocation, ide, ssh_entry
from hpckit.interactive.allocation import InteractiveRequest
from hpckit.interactive.session import JobSession
from hpckit.runs.run import Run

EXAMPLES = (
    "hpckit ide train.yaml --cluster rwth --gpus 1 --time 8h",
    "ssh hpckit-rwth nvidia-smi",
    "hpckit ide --stop",
)


def configure(parser: ArgumentParser) -> None:
    interactive.add_workspace(parser)
    parser.add_argument("--stdio", metavar="RUN", help=SUPPRESS)  # The entry's ProxyCommand.


def run(args: Namespace) -> int:
    if args.stdio:
        return ide.proxy(args.stdio)
    request = InteractiveRequest(args.file, args.cluster, options.overrides(args), args.dir)
    if args.stop:
        runs = [Run(record) for record in allocation.candidates(ide.KIND, request)]
        if len(runs) > 1 and not (request.cluster or request.file):
            raise InputError(f"there is one on each of {', '.join(each.cluster for each in runs)}", "add --cluster")
        interactive.stop(runs)
        for each in runs:
            ssh_entry.remove(each.cluster)
        return 0
    node, workspace = ide.start(request)
    with interactive.stop_on_interrupt(node), closing(JobSession(node)) as session:
        workspace.sync(session.record)
        session.wait_until_running()
        name, folder = ide.authorize(session, workspace)
        deadline = session.deadline()
    until = time.strftime(" until %a %H:%M", time.localtime(deadline)) if deadline else ""
    terminal.say(f"{name} leads to {session.job.node}{until}. End it with `hpckit ide --stop`.")
    if ssh_entry.ensure_included():
        terminal.say(f"  ssh {name}\n  {shell.join(['code', '--remote', f'ssh-remote+{name}', folder])}")
    else:
        terminal.say(f"  {shell.join(['ssh', '-F', str(ssh_entry.config_file()), name])}")
        terminal.say(f"For editors and plain ssh, put this at the top of ~/.ssh/config:\n  {ssh_entry.include_line()}")
    print(name)
    return 0
