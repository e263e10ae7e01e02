"""JupyterLab as a run."""

from __future__ import annotations

import re
import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from hpckit import feedback, schedulers, shell
from hpckit.errors import HpckitError, InputError
from hpckit.interactive import allocation, browser, workspace
from hpckit.interactive.allocation import Wish
from hpckit.interactive.tunnel import LOOPBACK, Tunnel
from hpckit.interactive.visit import Visit
from hpckit.interactive.workspace import Workspace
from hpckit.plan.steps import Plan
from hpckit.records import Record
from hpckit.runs.run import Run
from hpckit.transports import Reply, Transport

KIND = "jupyter"
_MISSING = 42


def start(wish: Wish, folder: str | None, *, install: bool) -> tuple[Run, Workspace]:
    """The run that already serves this project or folder, or else a new one."""
    asked = wish.read()
    profile, place = asked.profile, workspace.choose(asked.profile, wish, folder)
    call = f"serve_lab {shell.quote(shell.source('interactive/start_lab.py'))}"
    made = workspace.plan(asked, place, KIND, ("interactive/jupyter.sh",), call)
    with allocation.alone(KIND, profile):
        for record in _serving(allocation.active(KIND, profile), wish, folder):
            same = record.labels.get("folder") == place.folder
            return allocation.reattach(record, made, wish), place if same else place._replace(mirrored=None)
        login = workspace.login(made)
        workspace.check(place, profile, login)
        _ensure_installed(made, login, install)
        return allocation.submit(made, project=place.project, folder=place.folder), place


def serve(visit: Visit, server: socket.socket) -> Iterator[str]:
    """Keep the tunnel up until the run is over. Yields the address when it answers, and again after a requeue."""
    with closing(Tunnel(server, visit.connect)) as tunnel:
        while True:
            visit.arrive()
            port, token = visit.service().split()
            visit.port = int(port)
            browser.await_answer(tunnel.port, "/api/status", {"Authorization": f"token {token}"}, visit.check)
            where = visit.record.labels.get("folder") or "the job's folder"
            feedback.note(f"JupyterLab runs on {visit.job.node}, in {where}. Keep this command open; Ctrl-C leaves.")
            yield f"http://{LOOPBACK}:{tunnel.port}/lab?token={token}"
            if not visit.stay():
                return


def to_stop(wish: Wish, folder: str | None) -> list[Record]:
    """This project's or folder's servers. Without a folder, the only server is also meant from anywhere."""
    records = allocation.candidates(KIND, wish)
    chosen = _serving(records, wish, folder) or (records if len(records) == 1 and not folder else [])
    if records and not chosen:
        others = "".join(f"\n  {each.id}  {each.profile.name}:{each.labels.get('folder')}" for each in records)
        raise InputError(f"no JupyterLab runs for this folder, but these do:{others}", "end one with `hpckit cancel`")
    return chosen


def _serving(records: list[Record], wish: Wish, folder: str | None) -> list[Record]:
    """Those that serve this very folder. If none was named, else those that were started from this project."""
    places = [(record, workspace.choose(record.profile, wish, folder)) for record in records]
    exact = [record for record, place in places if record.labels.get("folder") == place.folder]
    return exact if exact or folder else [each for each, place in places if each.labels.get("project") == place.project]


def _ensure_installed(made: Plan, login: Transport | None, agreed: bool) -> None:
    environment, cluster = made.steps[0].environment, made.profile.name
    if environment.install:
        _check_recipe(made)
    in_image = environment.container or (schedulers.dialect(made.profile).runs_containers and not environment.venv)
    if not login or environment.install or in_image:  # An image may take long to pull, and keeps nothing.
        return
    reply = _on_login_node(made, login, f"has_lab || {{ type -P python3; exit {_MISSING}; }}")
    if reply.status != _MISSING:  # Whatever else went wrong may go well on a compute node.
        return
    python = (reply.stdout.decode(errors="replace").splitlines() or ["python3"])[-1]
    problem = f"JupyterLab is not installed for {python} on {cluster}"
    if environment.setup and not (agreed or environment.venv or environment.conda):
        feedback.warn(f"{problem}; the job fails unless its set-up lines provide it")
        return
    if not (agreed or feedback.confirm(f"{problem}. Install it there?")):
        fix = "add --install, or choose another environment with a job file or --set environment.venv=PATH"
        raise HpckitError(f"{problem}; nothing was queued", fix)
    feedback.note("Installing JupyterLab...")
    reply = _on_login_node(made, login, "install_lab && has_lab")
    if reply.status:
        said = "".join(f"\n  | {line}" for line in reply.stderr.strip().splitlines()[-12:])
        raise HpckitError(
            f"can't install JupyterLab on {cluster}:{said}", "use a venv or conda environment of your own"
        )


def _check_recipe(made: Plan) -> None:
    """A venv that hpckit builds is shared between runs, so JupyterLab has to come from its recipe."""
    install = made.steps[0].environment.install
    path = Path(str(made.code.root), install.requirements or f"{install.project or '.'}/pyproject.toml")
    with suppress(OSError):
        if not re.search(
            r"(?mi)jupyter|notebook|^\s*(-[re]|--req|--edit|\.|dynamic)", path.read_text(errors="replace")
        ):
            raise InputError(f"{path} doesn't list jupyterlab; nothing was queued", "add it there")


def _on_login_node(made: Plan, login: Transport, command: str) -> Reply:
    argv = "bash", "-c", shell.source("interactive/jupyter.sh") + command
    return login.run(allocation.in_environment(made.steps[0], made.profile, argv))
