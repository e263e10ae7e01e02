"""The lasting folder that a notebook server or an editor works in."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from hpckit import backends, feedback, shell
from hpckit.config import layers, schema
from hpckit.config.profile import Profile
from hpckit.config.request import Request
from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.interactive import allocation
from hpckit.interactive.allocation import Wish
from hpckit.plan.steps import Plan
from hpckit.records import Record
from hpckit.runs import syncing
from hpckit.transfer.engine import Options
from hpckit.transfer.wording import show_count, show_names
from hpckit.transports import Transport
from hpckit.transports.local import Local


class Workspace(NamedTuple):
    project: str  # On this machine. By it a later command finds the run.
    folder: str  # On the cluster, where `~` and variables expand. Empty: the job's own.
    mirrored: Path | None = None


def project_of(wish: Wish) -> Path:
    here = Path(wish.file).resolve().parent if wish.file else Path.cwd().resolve()
    return syncing.project_root(here) or here


def choose(profile: Profile, wish: Wish, folder: str | None) -> Workspace:
    """`folder`, or else the project's mirror. Where jobs see this machine's files, the project itself."""
    root = project_of(wish)
    if not (transport := _any_login(profile)):
        return Workspace(str(root), folder or "")
    same_files = isinstance(transport, Local) and not profile.nodes
    if folder:
        base = _literal(Path.cwd()) if same_files else "~"
        return Workspace(str(root), (folder if folder[0] in "/~$" else f"{base}/{folder}").rstrip("/") or "/")
    if same_files:
        return Workspace(str(root), _literal(root))
    if not syncing.project_root(root):
        return Workspace(str(root), "~")
    return Workspace(str(root), syncing.mirror_folder(profile, root).rstrip("/"), root)


def login(made: Plan, record: Record | None = None) -> Transport | None:
    """A shell that sees the files that the job will see, if there is one before the job starts."""
    if not _any_login(made.profile):
        return None
    backend = backends.connect(made.profile)
    return backend.transport(record or Record("", made.name, 0, (), node=backend.choose_node(made, ())))


def check(workspace: Workspace, profile: Profile, transport: Transport | None) -> None:
    if not workspace.folder:
        feedback.warn("files that you save go with the job; to keep them, name a lasting folder with --dir")
    if not transport:
        return
    backends.connect(profile).check_lasting(workspace.folder)
    call = f"set_workdir {shell.path(profile.workdir)}\nmake_lasting {shell.path(workspace.folder)}"
    reply = transport.run(shell.source("backends/commands.sh", "interactive/workspace.sh") + call)
    if reply.status:
        raise InputError(f"{profile.name}: {reply.stderr.strip()}", "name another folder with --dir")


def fill(workspace: Workspace, record: Record) -> None:
    """Bring the mirror up to date. What was edited there is kept."""
    if not workspace.mirrored:
        return
    try:
        outcome = syncing.mirror_to(record.profile, workspace.mirrored, Options(), record)
    except UnreachableError:
        raise
    except HpckitError as error:
        feedback.warn(f"the project was not copied: {error.problem}")
        return
    if outcome.sent:
        feedback.note(f"Copied {show_count(len(outcome.sent))} to {outcome.destination}.")
    if outcome.kept:
        feedback.note(f"Kept as they were changed on the cluster:{show_names(outcome.kept)}")


def plan(asked: Request, workspace: Workspace, name: str, sources: tuple[str, ...], call: str) -> Plan:
    """As `allocation.plan`, for a job that works in this folder."""
    if not workspace.folder:
        return allocation.plan(allocation.overridden(asked, {"code": workspace.project}), name, sources, call)
    whole = layers.stack([asked.profile.defaults, *asked.layers])
    inputs = [key for key, source in (whole.get("inputs") or {}).items() if source]
    if schema.find(whole, "environment.container"):
        binds = "$APPTAINER_BIND," + re.sub("^~", "$HOME", workspace.folder)
        variables = dict.fromkeys(("APPTAINER_BIND", "SINGULARITY_BIND"), binds)
        asked = allocation.overridden(asked, {"environment": {"variables": variables}})
    entering = f"enter_workspace {shell.path(workspace.folder)} {shell.join(inputs)}\n"
    return allocation.plan(asked, name, ("interactive/workspace.sh", *sources), entering + call)


def _any_login(profile: Profile) -> Transport | None:
    try:
        return backends.connect(profile).transport()
    except UnreachableError:
        raise
    except HpckitError:
        return None


def _literal(path: Path) -> str:
    return str(path).replace("$", "$$")
