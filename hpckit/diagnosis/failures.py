"""Finds the cause of a job's failure: the scheduler's state first, then its log, then its exit code."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from hpckit import schedulers
from hpckit.config.job import Resources
from hpckit.config.units import Duration, Memory
from hpckit.diagnosis import boilerplate, rules, tracebacks
from hpckit.diagnosis.rules import Finding
from hpckit.diagnosis.tracebacks import Traceback
from hpckit.records import Job
from hpckit.runtime import protocol
from hpckit.states import State

_LONGEST_LINE = 400
_WARNING = re.compile(r"(?i:\bwarn(ing)?\b)|\w+Warning:|(^|: )W\d* ")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_COMPLAINT_LINES = 3


class Failure(NamedTuple):
    scheduler: str
    run: str
    part: str  # As in RUN/step/3.
    job: Job
    resources: Resources
    setting: str  # What `--set` needs in front of a key to change this job alone.
    log: str  # Its end.
    notes: str  # The scheduler's.
    folder: str = ""  # Where it works, if not in its run's folder.


def explain(failure: Failure) -> Finding:
    """Without advice to set a key that the backend refuses."""
    found = _find(failure)
    # The others, such as `needs`, are everyday words too.
    refused = [key for key in schedulers.dialect(failure.scheduler).unsupported_keys if not key.isalpha()]
    clauses = [clause for clause in found.fix.split("; ") if not any(key in clause for key in refused)]
    return found._replace(fix="; ".join(clauses) if clauses else f"see `hpckit logs {failure.part}`")


class _Output(NamedTuple):
    own: list[str]  # The job's.
    notes: list[str]  # The scheduler's and the site's.
    boilerplate: list[str]  # Of either, and left out of both.


def _find(failure: Failure) -> Finding:
    job = failure.job
    last_attempt = _COLOUR.sub("", protocol.last_attempt(failure.log))
    lines = [line[:_LONGEST_LINE].rstrip() for line in re.split(r"[\r\n]+", last_attempt) if line.strip()]
    notes = [line[:_LONGEST_LINE] for line in failure.notes.splitlines() if line and line not in lines[-1000:]]
    output = _Output([], [], [])
    for source, kept in ((lines, output.own), (notes, output.notes)):
        skipped = boilerplate.find(failure.scheduler, source)
        for number, line in enumerate(source):
            (output.boilerplate if number in skipped else kept).append(line)
    # Beside a command that has run and exited, the notes are what the site prints for every job.
    end = tuple(output.own[-10:] or ([] if job.started and job.exit_code else output.notes[-10:]))
    if job.state is not State.FAILED:
        return _by_state(failure, [*lines, *notes], tuple(output.own[-10:]))
    if found := _in_log(failure, output):
        return found._replace(evidence=found.evidence or end)
    fix = f"read all of it with `hpckit logs {failure.part}`"
    unknown = Finding(job.reason or "hpckit doesn't know this failure", fix)
    if job.started and job.exit_code and not end:
        unknown = unknown._replace(fix=f"it exited with code {job.exit_code}, and printed nothing")
    found = rules.first(failure.scheduler, "exit_code", [str(job.exit_code)]) or unknown
    return found._replace(evidence=end)


def _by_state(failure: Failure, lines: list[str], end: tuple[str, ...]) -> Finding:
    job, resources = failure.job, failure.resources

    dialect = schedulers.dialect(failure.scheduler)
    patterns = [pattern for pattern, state in dialect.kill_messages.items() if state is job.state]
    patterns += [dialect.cancel_message] if dialect.cancel_message and job.state is State.CANCELLED else []
    evidence = tuple(line for line in lines if any(re.search(pattern, line) for pattern in patterns))[:2]
    resume = f"hpckit resume {failure.run}"
    change = f"{resume} --set {failure.setting}resources"
    if job.state is State.OUT_OF_MEMORY:
        if memory := resources.memory or resources.memory_per_cpu:
            key, each = ("memory", "") if resources.memory else ("memory_per_cpu", " for each core")
            more = Memory(memory.mib * _memory_factor(dialect.memory_figures, [*evidence, job.reason]))
            return Finding(f"it ran out of memory at {memory}{each}", f"try `{change}.{key}={more}`", evidence)
        fix = f"ask for more, as in `{change}.memory=16G`"
        return Finding("it ran out of the site's default memory", fix, evidence)
    if job.state is State.TIMEOUT and job.reason.startswith("allocation "):
        return Finding(job.reason, f"run `{resume}`, in the queue or with --in a longer allocation", evidence)
    if job.state is State.TIMEOUT:
        ran = round(job.ended - job.started) if job.ended and job.started else 3600
        limit = resources.time or Duration(max(1, round(ran / 60)) * 60)
        cause = "it reached " + (f"its time limit of {limit}" if resources.time else "the site's default time limit")
        fix = f"try `{change}.time={Duration(limit.seconds * 2)}`; with checkpoints, max_requeues goes on by itself"
        return Finding(", and ".join(filter(None, (cause, job.reason))), fix, evidence)
    if job.state is State.PREEMPTED:
        fix = f"run `{resume}`; with checkpoints, max_requeues does that by itself"
        return Finding("it had to give up its place to another job", fix, evidence)
    if job.state is State.CANCELLED:
        reason = re.sub(r"\buid 0$", "an administrator, or the system", job.reason)
        return Finding(reason or "someone cancelled it", f"`{resume}` runs it again", evidence)
    guess = "see its log and outputs" if "purged" in job.reason else "its node may have crashed or been restarted"
    if "left the queue" in job.reason and not job.attempt:
        guess = "it shows no sign of a start, so it may have been cancelled while it waited"
    fix = f"{guess}; `{resume}` runs it again"
    return Finding(f"hpckit doesn't know: {job.reason}", fix, end)


def _memory_factor(figures: str | None, evidence: Sequence[str]) -> int:
    """Twice the request would fail again if the scheduler saw the job use more than that."""
    for line in evidence:
        if figures and (seen := re.search(figures, line)):
            return max(2, math.ceil(1.25 * int(seen[1]) / int(seen[2])))
    return 2


def _in_log(failure: Failure, output: _Output) -> Finding | None:
    """The job's own output goes before what others say of it."""
    lines = [failure.job.reason, *output.own]
    matches = _matches(failure, lines)
    raised = tracebacks.read(lines, failure.folder)
    if strong := [number for number, found in matches.items() if not found.weak]:
        around = next((each for each in raised if each.end == strong[0]), None)
        return matches[strong[0]]._replace(place=_place(around) if around else "")
    if raised:
        return _of_exceptions(failure, raised, matches, lines)
    noted = list(_matches(failure, output.notes).values())
    was_killed = (failure.job.exit_code or 0) > 128
    candidates = [
        *(found for found in noted if not found.weak),
        *(found for n, found in matches.items() if len(lines) - n <= found.at_end and not was_killed),
        # TensorFlow complains of a missing GPU in every job that has none, and then goes on.
        *(found for found in (*matches.values(), *noted) if not found.at_end and "GPU" not in found.cause),
        # A launcher knows which rank has failed, but not why.
        *(found._replace(evidence=()) for found in _matches(failure, output.boilerplate).values() if found.weak),
    ]
    return next(iter(candidates), None)


def _matches(failure: Failure, lines: list[str]) -> dict[int, Finding]:
    return {
        # Lmod and Hydra go on in the next line.
        number: found._replace(evidence=tuple(lines[number : number + 1 + lines[number].endswith(":")]))
        for number, found in rules.each(failure.scheduler, "log", lines, failure.run)
        if found.despite_warning or not _WARNING.search(lines[number])
    }


def _of_exceptions(failure: Failure, raised: list[Traceback], weak: dict[int, Finding], lines: list[str]) -> Finding:
    def rule_for(traceback: Traceback) -> Finding | None:
        numbers = [each.end for each in traceback.chain(only_causes=True)]
        if traceback.name.endswith("CalledProcessError"):  # The program's own complaint stands just above.
            numbers += range(traceback.numbers[0] - _COMPLAINT_LINES, traceback.numbers[0])
        found = [weak[number] for number in numbers if number in weak]
        return next((each for each in found if each.at_end), found[0] if found else None)

    chained = {each.earlier.end for each in raised if each.earlier}
    final = [each for each in raised if each.end not in chained]
    # A launcher's own traceback has none of the user's frames.
    final = [each for each in final if _place(each)] or final
    ruled = [(each, rule_for(each)) for each in final]
    # One that was caught and printed earlier didn't end the job.
    ruled = [(each, rule) for each, rule in ruled if not (rule and rule.at_end) or each is final[-1]]
    unexplained = [(each, rule) for each, rule in ruled if not rule or rule.at_end]
    traceback, rule = unexplained[-1] if unexplained else ruled[0]
    return rule._replace(place=_place(traceback)) if rule else _exception(traceback, lines, failure.run)


def _place(traceback: Traceback) -> str:
    """The user's line that lies nearest to the root of it."""
    causes = list(traceback.chain(only_causes=True))
    return next((str(each.own_frame) for each in (*reversed(causes), *traceback.chain()) if each.own_frame), "")


def _exception(traceback: Traceback, lines: list[str], run: str) -> Finding:
    shown = next((each for each in traceback.chain() if each.own_frame), traceback)
    frame = shown.own_frame or shown.frames[-1]
    cause, evidence = f"Python raised {traceback.name} at {frame}", tracebacks.quoted(shown, frame, lines)
    evidence += [lines[traceback.end]] if shown is not traceback else []
    root = [each for each in shown.chain(only_causes=True) if each.own_frame or each is shown][-1]
    if root is not shown and root.own_frame and str(root.own_frame) != str(frame):
        cause += f", from {root.name} at {root.own_frame}"
        evidence = tracebacks.quoted(root, root.own_frame, lines) + evidence
    return Finding(cause, f"fix it, then `hpckit resume {run} --fresh-code`", tuple(evidence), place=_place(traceback))
