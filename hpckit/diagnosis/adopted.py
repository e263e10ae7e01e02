"""Words a finding for a job that hpckit didn't submit. It has no job file to change, and can't be resumed."""

import re
from collections.abc import Mapping
from dataclasses import replace

from hpckit import schedulers
from hpckit.config.units import Duration
from hpckit.diagnosis import failures
from hpckit.diagnosis.rules import Finding
from hpckit.states import State

_OF_JOB_FILES = re.compile(
    r"hpckit (resume|clean)|\b(resources|environment)\.\w|launcher|max_requeues|\bprofile|`(code|strict)|HPCKIT_"
    r"|by git|venv, conda|points_per_job|`outputs`|inputs|params|hpckit submit|shipped"
)


def explain(failure: failures.Failure, limit_seconds: int | None, flags: Mapping[State, str]) -> Finding:
    """`flags`: the scheduler's own, which raise its limits."""
    job = failure.job
    if job.state is State.UNKNOWN:
        return Finding(job.reason, f"see `hpckit logs {failure.part}`", failures.explain(failure).evidence)
    # Without cgroups, a job that is killed for its memory only counts as failed.
    kills = schedulers.dialect(failure.scheduler).kill_messages.items() if job.state is State.FAILED else ()
    text = f"{failure.log}\n{failure.notes}"
    memory = any(state is State.OUT_OF_MEMORY and re.search(pattern, text, re.MULTILINE) for pattern, state in kills)
    state = State.OUT_OF_MEMORY if memory else job.state
    found = failures.explain(failure._replace(job=replace(job, state=state)))
    if state not in flags:
        return found
    limit = f" of {Duration(limit_seconds)}" if limit_seconds else ""
    cause = f"it reached its time limit{limit}" if state is State.TIMEOUT else "it ran out of memory"
    return Finding(cause, f"submit it again with a higher {flags[state]}", found.evidence)


def reworded(found: Finding) -> Finding:
    """Without the advice that holds only for hpckit's own runs."""
    fix = re.sub(r"`hpckit resume \w+(?: --fresh-code)?`(?! runs| --)", "submit it again", found.fix)
    fix = re.sub(r"\b(?:try|run) submit it again", "submit it again", fix)
    clauses = [clause for clause in fix.split("; ") if not _OF_JOB_FILES.search(clause)]
    return found._replace(fix="; ".join(clauses))
