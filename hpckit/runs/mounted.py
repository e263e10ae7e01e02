"""The cluster's side of a `sync`. Where jobs see only what is mounted for them, a job decides what that is."""

from collections.abc import Sequence
from typing import NamedTuple

from hpckit import backends, feedback, shell
from hpckit.config.profile import Profile
from hpckit.errors import InputError
from hpckit.transfer.listing import FOLDER, LINK, Listing, parents
from hpckit.transfer.remote import RemoteFiles


class MountChoice(NamedTuple):
    job: str | None = None  # A job file, whose mounts and account count too.
    account: str | None = None

    def profile(self) -> Profile | None:
        """The one that the job would go to."""
        if self.job is None:
            return None
        from hpckit.runs import planning

        with feedback.Context(feedback.Muted()):  # `reach` reads it again.
            return planning.read(self.job, None, None).profile

    def refuse(self, why: str) -> None:
        """Raises if there is any."""
        for flag, value in self._asdict().items():
            if value is not None:
                raise InputError(f"--{flag} chooses a cluster's mounts, and {why}", "leave it out")


def reach(
    profile: Profile, choice: MountChoice, typed: Sequence[str], *, writing: bool
) -> tuple[RemoteFiles, list[str]]:
    """The cluster's end for these paths, and what they are called there."""
    backend = backends.connect(profile, warm=not profile.ssh.copy_host)
    if backend.mounts:
        from hpckit.runs import planning

        overrides = {} if choice.account is None else {"resources.account": choice.account}
        job = planning.read({} if choice.job is None else choice.job, profile, overrides)
        transport, paths, read_only = backend.mounts.reach(job, typed, writing)
    else:
        choice.refuse(f"{profile.name} has none")
        for path in typed if writing else ():
            backend.require_shell().check_persistent(path)
        transport, paths, read_only = backend.transport(bulk=True), list(typed), {}
    transport.warm_up()
    remote = RemoteFiles(transport, profile.name)
    remote.read_only = read_only
    return remote, paths


def check_mirror(profile: Profile, folder: str, files: Listing, existing: Listing) -> None:
    """Raises if a project's `files` would replace a link by which a live job shows a mount in the mirror."""
    if not (mounts := backends.connect(profile).mounts):
        return
    replaced = {
        name: top
        for name, old in existing.items()
        if old.kind == LINK
        for top in (name, *parents(name))
        if top in files and (files[top].link != old.link if top == name else files[top].kind != FOLDER)
    }
    if not replaced:
        return
    from hpckit.runs import index, polling, stored_job

    there = [each for each in index.runs(active=True) if each.labels.get("folder") == folder.rstrip("/")]
    for record in polling.poll_all([each for each in there if each.profile.same_cluster(profile)]):
        names = mounts.names(stored_job.plan(record)) if record.active else []
        if hidden := [name for name in names if name in replaced]:
            flags = shell.join(f"--exclude=/{replaced[name]}" for name in hidden)
            raise InputError(
                f"the project's {', '.join(replaced[name] for name in hidden)} would hide the mount "
                f"{', '.join(hidden)} from run {record.id}, which works in the mirror",
                f"rename yours, or leave it out with {flags} or in .gitignore",
            )
