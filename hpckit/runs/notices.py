"""Posts to a run's webhook where its jobs couldn't.

The run's folder says who has posted. A file under `notices/` beside the index says how far this machine is with a
notice, so that a settled one costs no further question: `done`, `unset`, or how many tries have failed.
"""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hpckit import backends, feedback, folders
from hpckit.errors import HpckitError, InputError
from hpckit.records import Record, Submission
from hpckit.runs import index
from hpckit.states import State

if TYPE_CHECKING:
    from hpckit.backends.notices.claims import Claims, Notice
    from hpckit.plan.notices import Webhook

_NEWS_SECONDS = 7 * 24 * 3600  # An older end is no news, and a purge may have taken the mark that it was posted.
_MOST_TRIES = 5
_RETRY_SECONDS = 120  # Within one process, which may poll many times a second.
_JOB_SECONDS = 3  # In which a job that has just written its verdict claims the notice.

_failed_at: dict[Path, float] = {}


def is_owed(record: Record) -> bool:
    """Whether it is worth a question to the cluster."""
    return _due(record, just_ended=False) is not None


def deliver(records: Sequence[Record], just_ended: Collection[str]) -> None:
    """For one cluster's runs, which were polled a moment ago. Nothing that goes wrong here fails a command."""
    by_node: dict[str | None, list[Notice]] = {}
    for record in records:
        if notice := _due(record, just_ended=record.id in just_ended):
            by_node.setdefault(record.node, []).append(notice)
    for notices in by_node.values():
        try:
            _deliver(notices)
            _forget_old_marks()
        except (HpckitError, OSError) as error:
            _failed_at.update(dict.fromkeys(map(_mark, notices), time.monotonic()))
            feedback.warn(f"can't tell whether a webhook was posted to, so a later command looks again: {error}")


def _submission(record: Record) -> Submission | None:
    last = next((each for each in reversed(record.submissions) if each.batches), None)
    return last if last and last.webhook and record.submit_resolved else None


def _hook(record: Record) -> Webhook:
    from hpckit.plan.notices import Webhook

    submission = _submission(record)
    assert submission
    return Webhook(*(submission.webhook[key] for key in Webhook._fields))


def _due(record: Record, *, just_ended: bool) -> Notice | None:
    if not (submission := _submission(record)):
        return None
    if not (record.active or just_ended) and time.time() > _last_sign(record) + _NEWS_SECONDS:
        return None
    from hpckit.backends.notices.claims import Notice
    from hpckit.runtime.webhook.message import is_wanted

    hook = _hook(record)
    if not record.active and is_wanted(hook.when, (job.state.value for job in record.jobs)):
        notice = Notice(record, submission.number, "end")  # A begin that is still owed would be no news beside it.
    elif "begin" in hook.when:
        notice = Notice(record, submission.number, "begin")
    else:
        return None
    progress = _progress(notice)
    if progress == "done" or (progress == "unset" and isinstance(_url(hook), InputError)):
        return None
    if notice.event == "begin" and not _has_begun(record, submission):
        return None
    failed = _failed_at.get(_mark(notice))
    return None if failed and time.monotonic() < failed + _RETRY_SECONDS else notice


def _last_sign(record: Record) -> float:
    return max([record.submissions[-1].created, *(job.ended or job.started or 0 for job in record.jobs)])


def _has_begun(record: Record, submission: Submission) -> bool:
    slots = record.array_slots()
    return any(
        job.started and job.key in slots and slots[job.key].submission == submission.number for job in record.jobs
    )


def _url(hook: Webhook) -> str | InputError:
    try:
        return hook.url()
    except InputError as error:
        return error


def _deliver(notices: Sequence[Notice]) -> None:
    from hpckit.backends.notices.claims import claims_of

    claims = claims_of(backends.connect(notices[0].record.profile))
    # Without the URL, all that is left is a warning, which a job that is about to post would make wrong.
    lacking = [each.record for each in notices if isinstance(_url(_hook(each.record)), InputError)]
    is_fresh = any(each.exiting or time.time() < _last_sign(each) + _JOB_SECONDS for each in lacking)
    broken: set[str] = set()  # A hook that hangs holds up a command only once.
    for notice, state in zip(notices, claims.look(notices, _JOB_SECONDS if is_fresh else 0), strict=True):
        url = _url(_hook(notice.record))
        if state in ("sent", "gone"):
            _note(notice, "done")
        elif state == "held" or url in broken:
            _failed_at[_mark(notice)] = time.monotonic()
        elif isinstance(url, InputError):
            _note(notice, "unset")
            feedback.warn(f"{_title(notice)} isn't posted yet, since {url.problem}; a command that has it will post it")
        elif not _post(notice, url, claims):
            broken.add(url)


def _post(notice: Notice, url: str, claims: Claims) -> bool:
    """False if the hook is out of order."""
    from hpckit.runtime.webhook import message

    text = _text(notice, url)
    with index.lock(f"notice-{notice.record.id}") as is_free:
        if not is_free or _progress(notice) == "done" or not claims.take(notice):
            return True
        try:
            is_confirmed = message.post(url, text)
        except BaseException as error:
            claims.settle(notice, sent=False)
            if not isinstance(error, message.PostError):
                raise
            _note_failure(notice, str(error))
            return False
        try:
            claims.settle(notice, sent=True)
        finally:
            _note(notice, "done")
    if not is_confirmed:
        feedback.warn(f"{_title(notice)} was sent to {_hook(notice.record).variable}, which didn't answer")
    return is_confirmed


def _text(notice: Notice, url: str) -> str:
    from hpckit.runtime.webhook import message

    record = notice.record
    if record.active:
        return message.compose(record.id, record.name, record.profile.name, "started", {})
    from hpckit.runs import explaining
    from hpckit.runs.selection import Selection

    wrong = [job for job in record.jobs if job.state is not State.COMPLETED]
    job = min(wrong, key=lambda job: (not job.started, job.ended or job.started or 0), default=record.jobs[0])
    secrets, cause = [os.environ.get(name, "") for name in _hook(record).secrets], ""
    if job.state is State.FAILED and not all(secrets):
        cause = "its cause is left out, since this machine lacks the job's secrets, and so can't mask them"
    elif wrong and (job.state is not State.CANCELLED or job.reason):
        with suppress(HpckitError):
            found = explaining.explain(Selection(record, job.step, job.point))[0]
            cause = (f"{found.part}: " if len(record.jobs) > 1 else "") + message.masked(found.cause, [url, *secrets])
    counts = Counter(job.state.value for job in record.jobs)
    return message.compose(record.id, record.name, record.profile.name, job.state.value, counts, cause)


def _title(notice: Notice) -> str:
    return f"the {'start' if notice.event == 'begin' else 'end'} of run {notice.record.id}"


def _note_failure(notice: Notice, reason: str) -> None:
    earlier = _progress(notice)
    tries = 1 + (int(earlier) if earlier.isdecimal() else 0)
    _failed_at[_mark(notice)] = time.monotonic()
    _note(notice, str(tries) if tries < _MOST_TRIES else "done")
    sequel = "a later command tries again" if tries < _MOST_TRIES else f"this machine gives up after {tries} tries"
    feedback.warn(f"{_title(notice)} wasn't posted to {_hook(notice.record).variable}: {reason}; {sequel}")


def _mark(notice: Notice) -> Path:
    return folders.state() / "notices" / f"{notice.record.id}.{notice.submission}.{notice.event}"


def _forget_old_marks() -> None:
    for mark in folders.state().glob("notices/*"):
        with suppress(FileNotFoundError):
            if time.time() > mark.stat().st_mtime + 2 * _NEWS_SECONDS:
                mark.unlink()


def _progress(notice: Notice) -> str:
    with suppress(OSError):
        return _mark(notice).read_text(errors="replace")
    return ""


def _note(notice: Notice, progress: str) -> None:
    _mark(notice).parent.mkdir(parents=True, exist_ok=True)
    _mark(notice).write_text(progress)
