"""Brings runs up to date: one question to each cluster, and all clusters at once."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from hpckit import backends, feedback
from hpckit.config.profile import Profile
from hpckit.config.units import roughly
from hpckit.errors import HpckitError
from hpckit.records import Record
from hpckit.runs import index


def poll(profile: Profile, records: Sequence[Record], *, discover: bool = False, waiting: bool = False) -> list[Record]:
    """Update one cluster's records in place and in the index. With `discover`, also return its other runs."""
    with ExitStack() as locks:
        ready = [record for record in records if record.settled or _take_over(record, locks)]
        if not ready and not discover:
            return []
        before = [(record.active, record.settled, record.jobs, record.submissions) for record in ready]
        for record in ready:
            record.stale = False
        backend = backends.connect(profile)
        found = backend.poll(ready, known=index.ids(profile.address) if discover else None, waiting=waiting)
        changed: list[Record] = []
        unchanged: list[Record] = []
        now = time.time()
        for record, (was_active, *old) in zip(ready, before, strict=True):
            if record.stale:  # Its node didn't answer, though others did.
                continue
            record.checked = now
            (unchanged if old == [record.settled, record.jobs, record.submissions] else changed).append(record)
            if was_active and not record.active and any(each.has_secrets for each in record.submissions):
                backend.forget_secrets(record)
        if changed or not waiting:
            index.update(changed, unchanged)
    for record in found:
        record.checked = now
    if found:
        index.put(*found)
    return found


def poll_all(records: Sequence[Record]) -> None:
    """Poll runs wherever they are. Those on a cluster that doesn't answer keep their last known states."""
    groups: dict[tuple[str, str | None], list[Record]] = {}
    for record in records:
        groups.setdefault((record.profile.address, record.node), []).append(record)
    crashes: list[BaseException] = []

    def work(group: list[Record]) -> None:
        try:
            poll(max(group, key=lambda record: record.created).profile, group)
        except HpckitError as error:
            warn_of_stale(group, error)
        except Exception as error:
            crashes.append(error)

    # Daemons, so that Ctrl-C needn't wait for a cluster that doesn't answer.
    threads = [threading.Thread(target=work, args=(group,), daemon=True) for group in list(groups.values())[1:]]
    for thread in threads:
        thread.start()
    for group in list(groups.values())[:1]:
        work(group)
    for thread in threads:
        thread.join()
    if crashes:
        raise crashes[0]


def warn_of_stale(records: Sequence[Record], error: HpckitError) -> None:
    age = roughly(time.time() - min(record.checked or record.created for record in records))
    feedback.warn(f"{records[0].profile.name}'s states are as of {age} ago: {error}")
    for record in records:
        record.stale = True


def _take_over(record: Record, locks: ExitStack) -> bool:
    """Whether the command that was submitting this run is gone. It may have finished, so read the run again."""
    if not locks.enter_context(index.submitting(record.id)):
        return False
    with suppress(HpckitError):
        vars(record).update(vars(index.find(record.id)))
        return True
    return False
