"""Reads what a run's running jobs have sampled of themselves, in one request."""

from hpckit import backends, shell
from hpckit.diagnosis import running
from hpckit.records import JobKey, Record


def read(record: Record) -> dict[JobKey, running.Sample]:
    """Of the attempts that are under way. Nothing where a look at the run's folder would take a task."""
    backend = backends.connect(record.profile)
    if record.adopted or not (backend.shell and backend.shell.on_login_node and record.dir):
        return {}
    script = f"cd {shell.quote(record.dir)}/steps && printf '%s\\0' */*.use | xargs -0 grep -asH -m 1 '' --"
    found = running.parse(backend.transport(record).run(script).stdout.decode(errors="replace"))
    attempts = {job.key: job.attempt for job in record.jobs}
    return {key: sample for key, sample in found.items() if sample.attempt == attempts.get(key)}
