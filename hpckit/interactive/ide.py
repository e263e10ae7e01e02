"""An allocation with an sshd of its own, and the way to it for the user's ssh."""

from __future__ import annotations

from contextlib import closing

from hpckit import shell
from hpckit.errors import HpckitError
from hpckit.interactive import allocation, ssh_entry, workspace
from hpckit.interactive.allocation import Wish
from hpckit.interactive.visit import Visit
from hpckit.interactive.workspace import Workspace
from hpckit.runs.run import Run, look_up
from hpckit.states import State
from hpckit.transports import console

KIND = "ide"


def start(wish: Wish, folder: str | None) -> tuple[Run, Workspace]:
    """The cluster's one run of this kind: that which is there, or else a new one."""
    asked = wish.read()
    profile, place = asked.profile, workspace.choose(asked.profile, wish, folder)
    made = workspace.plan(asked, place, KIND, ("backends/sshd.sh", "interactive/ide.sh"), "serve_ide")
    with allocation.alone(KIND, profile):
        found = allocation.active(KIND, profile)
        workspace.check(place, profile, workspace.login(made, found[0] if found else None))
        return allocation.reattach(found[0], made, wish) if found else allocation.submit(made), place


def admit(visit: Visit, place: Workspace) -> tuple[str, str]:
    """Let this machine's key in, and point the stable name at the job. Gives the name, and the folder to open."""
    key, keys = shell.quote(ssh_entry.public_key()), '"$service/authorized_keys"'
    then = f"grep -qxF {key} {keys} || echo {key} >>{keys} || exit\ncd {shell.path(place.folder or '.')} && pwd"
    announced, path = visit.service(then).split("\n", 1)
    _, kind, host_key, user = announced.split(" ", 3)
    return ssh_entry.write(visit.run.cluster, visit.run.id, user, f"{kind} {host_key}"), path.removesuffix("\n")


def carry(run_id: str) -> int:
    """Be ssh's ProxyCommand."""
    run = look_up(run_id).refresh()
    if run.state is not State.RUNNING:
        raise HpckitError(f"run {run.id} is {run.state}", f"get a node with `hpckit ide --cluster {run.cluster}`")
    with closing(Visit(run)) as visit:
        visit.enter()
        script = 'read -r port _ <"$HPCKIT_RUN_DIR/service.$HPCKIT_ATTEMPT/ready" && bridge "$port"'
        return console.pass_through(visit.inside.start(shell.source("backends/bridge.sh") + script))
