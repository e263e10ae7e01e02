"""Brings runs up to date: one question to each cluster, and all clusters at once."""

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

from hpckit import backends, feedback, registry, threads, transports
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError, UnreachableError
from hpckit.formatting import roughly
from hpckit.records import Record
from hpckit.runs import annotating, index, notices, other_jobs
from hpckit.states import State

_RESUME_SECONDS = 7 * 24 * 3600
_REQUEUE_SECONDS = 3600  # An ended job can be requeued for as long as its scheduler remembers it.


def changeable(records: Sequence[Record], *, connected: bool) -> list[Record]:
    """Those whose states may have changed, as they do when another machine resumes a run.

    Unless the cluster is `connected` to anyway, an ended run is worth a login only while it is recent, and one that
    hpckit saw complete never is.
    """
    busy = {record.profile.address for record in records if _is_undecided(record)}

    def may_be_resumed(record: Record) -> bool:
        if record.adopted:
            return _may_be_requeued(record, _RESUME_SECONDS)
        undone = any(job.state is not State.COMPLETED for job in record.jobs)
        if connected or record.profile.address in busy:
            return undone or len(record.steps) > 1
        return undone and time.time() - record.submissions[-1].created < _RESUME_SECONDS

    wanted = {each.id for each in records if _is_undecided(each) or may_be_resumed(each) or other_jobs.may_have(each)}
    wanted |= {each.id for each in records if notices.is_owed(each)}
    asked = {record.profile.address for record in records if record.id in wanted}
    needs_login = cache(transports.needs_login)

    def rides_along(record: Record) -> bool:
        if connected or record.profile.address in asked:
            return _may_be_requeued(record, _RESUME_SECONDS)
        return _may_be_requeued(record, _REQUEUE_SECONDS) and not needs_login(record.profile.route)

    return [record for record in records if record.id in wanted or rides_along(record)]


def poll(profile: Profile, records: Sequence[Record], *, discover: bool = False, waiting: bool = False) -> list[Record]:
    """One cluster's records as they are now, which the index gets too. With `discover`, its other runs follow."""
    with ExitStack() as locks:
        ready = list(filter(None, (each if each.submit_resolved else _take_over(each, locks) for each in records)))
        if not ready and not discover:
            return list(records)
        backend = backends.connect(profile)
        polled = backend.poll(ready, known=index.ids(profile) if discover else None, waiting=waiting)
        answers = {record.id: replace(record, checked=time.time(), stale=False) for record in polled}
        latest = {record.id: record for record in records} | {old.id: replace(old, stale=True) for old in ready}
        discovered = [record for record in answers.values() if record.id not in latest]
        changed: list[Record] = []
        unchanged: list[Record] = []
        for old, new in ((old, answers[old.id]) for old in ready if old.id in answers):
            (unchanged if _progress(old) == _progress(new) else changed).append(new)
            if old.active and not new.active and any(each.has_secrets for each in new.submissions):
                backend.forget_secrets(new)
        if changed or not waiting:
            index.update(changed, unchanged)
    other_jobs.remember(polled)
    if discovered:
        index.put(*discovered)
    if logs := backend.take_annotations():
        answers = {record.id: record for record in annotating.catch_up(list(answers.values()), logs)}
    notices.deliver(list(answers.values()), just_ended={old.id for old in ready if old.active})
    return list((latest | answers).values())


def poll_all(records: Sequence[Record], *, waiting: bool = False) -> list[Record]:
    """Poll runs wherever they are. Those on a cluster that doesn't answer keep their last known states."""

    def poll_group(group: list[Record]) -> list[Record]:
        try:
            return poll(max(group, key=lambda record: record.created).profile, group, waiting=waiting)
        except HpckitError as error:
            # How a run ended stays true, so its cluster's outage fails no command.
            return [each if _is_undecided(each) else replace(each, stale=False) for each in last_known(group, error)]

    return [record for group in threads.fan_out(poll_group, by_machine(records)) for record in group]


def overview(profile: Profile | None, limit: int | None, *, waiting: bool = False) -> list[Record]:
    """As `hpckit.status`."""

    def shown() -> list[Record]:
        ended = index.runs(cluster=profile, active=False, limit=limit)
        return [*index.runs(cluster=profile, active=True), *ended]

    records = shown()
    asked = changeable(records, connected=bool(profile))
    if profile:
        try:
            polled = poll(profile, asked, discover=True, waiting=waiting)
            index.follow_profile(profile)
            # The poll may have found other runs, or new names and tags of those that weren't asked about.
            records = shown()
            kept = {record.id for record in (*records, *asked)}
            polled = [record for record in polled if record.id in kept and record.profile.address == profile.address]
        except UnreachableError as error:
            if not records:
                raise
            polled = last_known(records, error)
    else:
        polled = poll_all(asked, waiting=waiting)
    latest = {record.id: record for record in (*records, *polled)}
    return sorted(latest.values(), key=lambda record: -record.created)


def notice_requeues(cluster: Profile | None) -> None:
    """Bring the index up to date on ended runs that may be queued again, even if that takes a login."""
    ended = index.runs(cluster=cluster, active=False, checked_after=time.time() - _RESUME_SECONDS)
    poll_all([record for record in ended if _may_be_requeued(record, _RESUME_SECONDS)])


def poll_if_possible(record: Record, *, quietly: bool = False, waiting: bool = False) -> Record:
    """`quietly` is for a command that will poll again, and then tell of any trouble."""
    try:
        return poll(record.profile, [record], waiting=waiting)[0]
    except HpckitError as error:
        if isinstance(error, UnreachableError) or not registry.find(record.profile.scheduler):
            return record if quietly else last_known([record], error)[0]
        raise


def last_known(records: Sequence[Record], error: HpckitError) -> list[Record]:
    """Warns that their cluster couldn't be asked. A missing plug-in is no outage, and so fails no command."""
    profile, age = records[0].profile, time.time() - min(record.checked or record.created for record in records)
    feedback.warn(f"{profile.name}'s states are as of {roughly(age)} ago: {error}")
    return [replace(record, stale=bool(registry.find(profile.scheduler))) for record in records]


def by_machine(records: Iterable[Record]) -> list[list[Record]]:
    groups: dict[tuple[str, str | None], list[Record]] = {}
    for record in records:
        groups.setdefault((record.profile.address, record.node), []).append(record)
    return list(groups.values())


def _progress(record: Record) -> tuple[object, ...]:
    return record.submit_resolved, record.jobs, record.submissions, record.adopted and (record.name, record.labels)


def _is_undecided(record: Record) -> bool:
    # Only the accounts can still tell of an adopted job, and they are never a week late.
    given_up = (
        record.adopted and time.time() - max(job.started or record.created for job in record.jobs) > _RESUME_SECONDS
    )
    return record.active or (not given_up and any(job.state is State.UNKNOWN for job in record.jobs))


def _may_be_requeued(record: Record, within: int) -> bool:
    """Whether it has ended `within` so many seconds, and its scheduler may have requeued it since it was checked."""
    ended = max((job.ended or record.created for job in record.jobs), default=record.created)
    if record.checked >= ended + _REQUEUE_SECONDS or time.time() >= ended + within:
        return False
    # Only where users can queue jobs without hpckit can they requeue one.
    entry = registry.find(record.profile.scheduler)
    return bool(entry and "adoption" in entry.parts)


def _take_over(record: Record, locks: ExitStack) -> Record | None:
    """The run, if the command that was submitting it is gone. That may have finished, so it is read again."""
    return index.get(record.id) if locks.enter_context(index.lock(record.id)) else None
