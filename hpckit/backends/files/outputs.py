"""Brings a run's outputs home, and remembers which have come."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from hpckit import feedback, folders, shell
from hpckit.backends.files import choosing, freeing, in_place
from hpckit.backends.files.contents import LIBRARY, Contents, parse, request, stamp
from hpckit.errors import HpckitError
from hpckit.records import Job, Record
from hpckit.transfer import cache, engine, listing, sources
from hpckit.transfer.engine import Options, Outcome
from hpckit.transfer.listing import FILE, FOLDER, Listing
from hpckit.transfer.remote import RemoteFiles
from hpckit.transfer.target import UrlPlace
from hpckit.transports import Transport

_FETCH = shell.Program(LIBRARY, "backends/files/in_place.sh")


def fetch(
    transport: Transport,
    record: Record,
    jobs: Sequence[Job],
    globs: Sequence[str],
    to: Path | UrlPlace,
    options: Options,
    elsewhere: Callable[[str], str] = lambda pattern: "",
) -> Outcome:
    with RemoteFiles(transport, record.profile.name, library=_FETCH) as remote:
        doing = f"fetch from run {record.id}"
        if not (reply := remote.ask(request(record, jobs), doing)):
            # On some backends the first job makes the folder.
            lack = "is gone" if any(job.attempt for job in record.jobs) else "is gone, or no job has started to make it"
            raise remote.failure(doing, f"its folder {lack}: {record.dir}")
        contents = parse(reply)._replace(elsewhere=elsewhere)
        if not (contents.knows_code or record.chdir):
            feedback.warn(f"a purge has taken files of run {record.id}; what is left of its code counts as output")
        if record.chdir:
            contents, files, at_home = _choose_in_place(remote, contents, record, jobs, globs, to)
        else:
            files, at_home = choosing.choose(contents, record, jobs, globs), 0
        unread = choosing.unread(contents, files, record, jobs, globs)
        files = sources.with_folders(files.keys() - contents.closed, files) if contents.closed else files
        lost = None
        if not (options.dry_run or files.keys().isdisjoint(contents.freed)):
            try:
                freeing.restore(transport, record)
            except freeing.CodeLostError as error:  # The outputs still come.
                lost, files = error, {name: entry for name, entry in files.items() if name not in contents.freed}
        outcome = engine.receive(remote, sources.Sources(files), to, options, source_id=record.id)
        outcome = replace(outcome, unchanged=outcome.unchanged + at_home, unread=[*outcome.unread, *unread])
    if not options.dry_run:
        note_fetched(record, files, outcome)
    if lost:
        raise HpckitError(lost.problem, f"all else that was asked for is in {outcome.destination}")
    return outcome


def note_fetched(record: Record, files: Listing, outcome: Outcome) -> None:
    kept = {*outcome.kept, *outcome.unread}
    stamps = {
        name: stamp(entry)
        for name, entry in files.items()
        if entry.kind == FILE and kept.isdisjoint((name, *listing.parents(name)))
    }
    cache.save(_fetched_path(record), cache.load(_fetched_path(record)) | stamps)


def never_fetched(contents: Contents, record: Record) -> Listing:
    """The outputs that haven't come to this machine as they are now."""
    fetched = cache.load(_fetched_path(record))
    made = ((name, entry) for name, entry in contents.files.items() if entry.kind == FILE and contents.is_made(name))
    return {name: entry for name, entry in made if fetched.get(name) != stamp(entry)}


def forget(record: Record) -> None:
    _fetched_path(record).unlink(missing_ok=True)


def _choose_in_place(
    remote: RemoteFiles, own: Contents, record: Record, jobs: Sequence[Job], globs: Sequence[str], to: Path | UrlPlace
) -> tuple[Contents, Listing, int]:
    """Of a run with `chdir`: what it has, the files to bring, and how many more need no copy, since `to` holds them."""
    steps = list(map(record.step, dict.fromkeys(job.step for job in jobs)))
    declared = [pattern for step in steps for pattern in choosing.all_outputs(step) if not pattern.startswith("!")]
    if not (declared or globs):
        feedback.warn(
            f"run {record.id} works in {record.chdir} and has no `outputs`, so hpckit can't tell what it made there"
            f"\n  name the files, as in: hpckit fetch {record.id} results/ '*.png'"
        )
    work = in_place.read(remote, record, [*declared, *globs])
    both = in_place.joined(own, work)
    files = choosing.choose(both, record, jobs, globs)
    wanted = choosing.wanted(both.files, record, jobs, globs)
    in_place.warn_of_strangers(work._replace(older=both.shipped), record, wanted, files)
    if not (isinstance(to, Path) and work.is_at(to)):
        return both, files, 0
    # A copy would take the place of a file that a job still has open.
    elsewhere = [name for name in files if name in own.files and name not in work.files and "/" in name]
    if count := sum(entry.kind != FOLDER for entry in files.values()) - sum(files[n].kind != FOLDER for n in elsewhere):
        feedback.note(f"The run works in {work.path} itself, so its files there need no copy.")
    return both, sources.with_folders(elsewhere, files), count


def _fetched_path(record: Record) -> Path:
    return folders.state() / "fetched" / record.id
