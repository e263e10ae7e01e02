"""An allocation with an sshd of its own, and the ProxyCommand by which the user's ssh reaches it."""

from contextlib import closing
from pathlib import Path

from hpckit import feedback, shell
from hpckit.errors import HpckitError, InputError
from hpckit.interactive import allocation, ide_names, ssh_entry
from hpckit.interactive.allocation import InteractiveRequest
from hpckit.interactive.session import SERVICE, JobSession
from hpckit.interactive.workspace import Workspace, choose_workspace
from hpckit.records import Record
from hpckit.runs import index, stored_job, syncing
from hpckit.runs.run import Run, look_up, selection_of
from hpckit.states import State
from hpckit.transports import console

_SERVER = shell.Program(SERVICE, "interactive/workspace.sh", "backends/attach/sshd.sh", "interactive/ide.sh")
_BRIDGE = shell.Program("runtime/calls.sh", "backends/attach/bridge.sh")
KIND = "ide"
_SESSION = "session"  # The label with its name. A run that an earlier hpckit started has none.
_EXTRA = "extra"  # The label of a session that --name has started beside the project's own.


def start(request: InteractiveRequest, name: str | None) -> tuple[Run, Workspace, str]:
    """The session of this name, or else of this project: that which is there, or a new one. Gives its name too."""
    asked = request.resolve()
    profile, request = asked.profile, request.in_place(asked)
    with allocation.exclusive(KIND, profile):
        workspace = choose_workspace(profile, request)
        call = 'serve_ide "$PWD"' if workspace.on_vm else "serve_ide"  # A VM's home goes with it.
        plan = workspace.plan_service(asked, KIND, _SERVER, call)
        live = allocation.active(KIND, profile)
        is_extra = name and (name != ide_names.of_project(workspace.project) or _own(workspace, live))
        session = ide_names.claim(workspace.project, name)
        found = next(iter(_called(name, live) if name else _own(workspace, live)), None)
        if found:
            session = found.labels.get(_SESSION, session)
        elif _called(session, live):
            taken, session = session, _free_name(workspace.project, live)
            feedback.note(f"Another project has a session called {taken}, so this one is called {session}.")
        if others := [record for record in live if record is not found]:
            feedback.note(f"Your other sessions on {profile.name} go on:{_listing(others)}")
        if found and name and not request.folder and "folder" in found.labels:
            if found.labels["folder"] != workspace.folder:
                workspace = Workspace(found.labels["project"], found.labels["folder"])
        else:
            workspace.prepare(plan, found)
        if workspace.mirrored:  # Before the lock is free, or a project of the same name would be given this folder too.
            syncing.claim_mirror(profile, workspace.mirrored)
        if found:
            run = allocation.reattach(found, plan, request, stop_command(name))
            if request.folder and (first := found.labels.get("folder", workspace.folder)) != workspace.folder:
                feedback.warn(
                    f"it started in {first}, and its inputs and mounts stay there; the editor only opens "
                    f"{workspace.folder}\n  to start in that folder, `{stop_command(name)}` first"
                )
            return run, workspace, session
        labels = {_SESSION: session, "project": workspace.project, "folder": workspace.folder}
        labels |= {_EXTRA: "yes"} if is_extra else {}
        return allocation.submit(plan, request.yes, **labels), workspace, session


def authorize(session: JobSession, workspace: Workspace, name: str) -> tuple[list[str], str]:
    """Let this machine's key in, and point the session's ssh names at the job. Gives them, and the folder to open."""
    key, keys = shell.quote(ssh_entry.public_key()), '"$service/authorized_keys"'
    then = f"grep -qxF {key} {keys} || echo {key} >>{keys} || exit\ncd {shell.path(workspace.folder or '.')} && pwd"
    announced, path = session.service(then).split("\n", 1)
    _, kind, host_key, user = announced.split(" ", 3)
    return ide_names.point_at(session.record, name, user, f"{kind} {host_key}"), path.removesuffix("\n")


def to_stop(request: InteractiveRequest, name: str | None) -> list[Record]:
    """The session of this name, or else this project's. From a folder that has had no other, the only one."""
    if not (live := allocation.candidates(KIND, request)):
        return []
    if name:
        chosen = _called(name, live)
    else:
        request = request.in_place(request.resolve_quietly()) if request.file or request.overrides else request
        workspaces = [choose_workspace(record.profile, request) for record in live]
        project = workspaces[0].project
        chosen = [record for record, workspace in zip(live, workspaces, strict=True) if _own(workspace, [record])]
        chosen = [record for record in chosen if _SESSION in record.labels] or chosen
        if len(live) == 1 and not chosen and _may_mean(project, live[0]):
            chosen = live
    if not chosen:
        problem = f"no session is called {name}" if name else "this project has no session of its own"
        raise InputError(
            f"{problem}; these are live:{_listing(live)}", "choose one with --name, or use `hpckit cancel`"
        )
    if not all(record.profile.same_cluster(chosen[0].profile) for record in chosen):
        raise InputError(f"there is one on each of {', '.join(each.profile.name for each in chosen)}", "add --cluster")
    return chosen


def stop_command(name: str | None) -> str:
    return "hpckit ide --stop" + (f" --name {name}" if name else "")


def proxy(run_id: str) -> int:
    """Be ssh's ProxyCommand."""
    run = look_up(run_id).refresh()
    if run.state is not State.RUNNING:
        raise HpckitError(f"run {run.id} is {run.state}", f"get a node with {start_command(selection_of(run).record)}")
    with closing(JobSession(run)) as session:
        session.attach()
        script = 'read -r port _ <"$HPCKIT_RUN_DIR/service.$HPCKIT_ATTEMPT/ready" && bridge "$port"'
        return console.pass_through(session.transport.start(_BRIDGE.text() + script))


def _called(name: str, records: list[Record]) -> list[Record]:
    return [record for record in records if record.labels.get(_SESSION) == name]


def _own(workspace: Workspace, records: list[Record]) -> list[Record]:
    """The project's own sessions. The name alone doesn't tell, since any project may give it with --name."""
    names = ide_names.choices(workspace.project)
    named = [each for each in records if each.labels.get(_SESSION) in names and _is_from(workspace.project, each)]
    return [each for each in named if _EXTRA not in each.labels] or _unnamed_in(workspace, records)


def _is_from(project: str, record: Record) -> bool:
    """The project may have moved since, or have another path on the machine that started the session."""
    first = Path(record.labels.get("project", ""))
    return first == Path(project) or (first.name == Path(project).name and not first.is_dir())


def _free_name(project: str, live: list[Record]) -> str:
    if not _called(name := ide_names.choices(project)[1], live):
        return name
    raise InputError(f"another project's session has this project's name:{_listing(live)}", "give one with --name")


def _unnamed_in(workspace: Workspace, records: list[Record]) -> list[Record]:
    """The sessions without a name that work in this folder, which only their command tells."""
    entering = f"\nenter_workspace {shell.path(workspace.folder)} " if workspace.folder else ""
    unnamed = (record for record in records if _SESSION not in record.labels)
    return [record for record in unnamed if entering in stored_job.plan(record).steps[0].command[-1]]


def _may_mean(project: str, record: Record) -> bool:
    """Whether a plain `--stop` in this folder may end the only session, though that isn't its own."""
    # Where a session has ended, a second `--stop` must not end the one that is left.
    own = (each for each in index.runs(name=KIND) if each.labels.get("project") == project)
    is_own = record.labels.get("project") == project
    return all(is_own and each.labels.get(_SESSION) == record.labels.get(_SESSION) for each in own)


def _listing(records: list[Record]) -> str:
    rows = ((each.labels.get(_SESSION, "(no name)"), each, each.labels.get("project", "")) for each in records)
    return "".join(f"\n  {name}  run {run.id} on {run.profile.name}  {project}".rstrip() for name, run, project in rows)


def start_command(record: Record) -> str:
    name, project = record.labels.get(_SESSION), record.labels.get("project", "")
    flag = f" --name {name}" if _EXTRA in record.labels or (name and name != ide_names.of_project(project)) else ""
    return f"`hpckit ide --cluster {record.profile.name}{flag}`" + (f" in {project}" if project else "")
