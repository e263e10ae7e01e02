"""Finds the cause of a job's death: the scheduler's state first, then its log, then its exit code."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from hpckit.config.job import Resources
from hpckit.config.units import Duration, Memory
from hpckit.diagnosis import rules
from hpckit.diagnosis.rules import Finding
from hpckit.records import Job
from hpckit.states import State

_LONGEST_LINE = 400
_WARNING = re.compile(r"(?i:\bwarn(ing)?\b)|\w+Warning:|(^|: )W\d* ")
# mpirun and torchrun put a rank's name in front of each line.
_RANK = r"(?:\[[^]]*\](?:<stderr>)?: ?|\d+: )?"
_EXCEPTION = re.compile(_RANK + r"((?:[A-Za-z_]\w*\.)*[A-Z]\w*)(?::.*)?")
_FRAME = re.compile(r'File "(.*)", line (\d+)')


class Death(NamedTuple):
    run: str
    part: str  # As in RUN/step/3.
    job: Job
    resources: Resources
    setting: str  # What `--set` needs in front of a key to change this job alone.
    log: str  # Its end.
    notes: str  # The scheduler's.


def explain(death: Death) -> Finding:
    job = death.job
    last_attempt = re.split(r"(?m)^hpckit: attempt \d+\n", death.log)[-1]
    lines = [line[:_LONGEST_LINE].rstrip() for line in re.split(r"[\r\n]+", last_attempt) if line.strip()]
    notes = [line[:_LONGEST_LINE] for line in death.notes.splitlines()]
    if job.state is not State.FAILED:
        return _by_state(death, lines, notes)
    if found := _in_log(death, [job.reason, *lines, *notes]):
        return found
    found = rules.first("exit_code", [str(job.exit_code)])
    unknown = Finding(
        job.reason or "hpckit doesn't know this failure", f"read all of it with `hpckit logs {death.part}`"
    )
    return (found or unknown)._replace(evidence=tuple(lines[-10:] or notes[-10:]))


def _by_state(death: Death, lines: list[str], notes: list[str]) -> Finding:
    job, resources = death.job, death.resources

    def shown(pattern: str) -> tuple[str, ...]:
        return tuple(line for line in (*lines, *notes) if re.search(pattern, line))[:2]

    resume = f"hpckit resume {death.run}"
    change = f"{resume} --set {death.setting}resources"
    if job.state is State.OUT_OF_MEMORY:
        evidence = shown(r"oom[-_]kill|[Ee]xceeded .*memory limit|TERM_MEMLIMIT")
        if memory := resources.memory or resources.memory_per_cpu:
            key, each = ("memory", "") if resources.memory else ("memory_per_cpu", " for each core")
            more = Memory(memory.mib * _memory_factor(evidence))
            return Finding(f"it ran out of memory at {memory}{each}", f"try `{change}.{key}={more}`", evidence)
        return Finding(
            "it ran out of the site's default memory", f"ask for more, as in `{change}.memory=16G`", evidence
        )
    if job.state is State.TIMEOUT:
        ran = round(job.ended - job.started) if job.ended and job.started else 3600
        limit = resources.time or Duration(max(1, round(ran / 60)) * 60)
        cause = (
            f"it reached its time limit of {limit}" if resources.time else "it reached the site's default time limit"
        )
        fix = f"try `{change}.time={Duration(limit.seconds * 2)}`; with checkpoints, max_requeues goes on by itself"
        return Finding(", and ".join(filter(None, (cause, job.reason))), fix, shown("DUE TO TIME LIMIT|TERM_RUNLIMIT"))
    if job.state is State.PREEMPTED:
        fix = f"run `{resume}`; with checkpoints, max_requeues does that by itself"
        return Finding("it had to give up its place to another job", fix, shown("DUE TO PREEMPTION|TERM_PREEMPT"))
    if job.state is State.CANCELLED:
        reason = re.sub(r"\buid 0$", "an administrator, or the system", job.reason)
        return Finding(reason or "someone cancelled it", f"`{resume}` runs it again", shown(r"\*\*\* JOB|TERM_\w+: "))
    fix = f"its node may have crashed or been restarted; `{resume}` runs it again"
    return Finding(f"hpckit doesn't know: {job.reason}", fix, tuple(lines[-10:]))


def _memory_factor(evidence: Sequence[str]) -> int:
    """Twice the request would fail again if Slurm saw the job use more than that."""
    for line in evidence:
        if seen := re.search(r"memory limit \((\d{1,18}) > ([1-9]\d{0,17})\)", line):
            return max(2, math.ceil(1.25 * int(seen[1]) / int(seen[2])))
    return 2


def _in_log(death: Death, lines: list[str]) -> Finding | None:
    weak: dict[int, Finding] = {}
    for number, found in rules.each("log", lines, death.run):
        if _WARNING.search(lines[number]):
            continue
        if found.weak:
            weak[number] = found
            continue
        # Lmod names the module on the next line.
        return found._replace(evidence=tuple(lines[number : number + 1 + lines[number].endswith(":")]))
    exceptions = _exceptions(lines)
    if own := [number for number in exceptions if number not in weak]:
        return _exception(lines, own[-1], death.run)
    # TensorFlow complains of a missing GPU in every job that has none, and then goes on.
    return next((weak[number] for number in exceptions), None) or next(
        (found for found in weak.values() if "GPU" not in found.cause), None
    )


def _exceptions(lines: list[str]) -> list[int]:
    """The numbers of the lines that end a Python traceback."""
    found, inside = [], False
    for number, line in enumerate(lines):
        if _FRAME.search(line):
            inside = True
        elif inside and _EXCEPTION.fullmatch(line) and not line.endswith("Traceback"):
            found.append(number)
            inside = False
    return found


def _exception(lines: list[str], number: int, run: str) -> Finding:
    start, frame = next((n, match) for n in range(number, -1, -1) if (match := _FRAME.search(lines[n])))
    name = _EXCEPTION.fullmatch(lines[number])
    place = re.sub(r".*/runs/\w+/(shared|points/[^/]+/\d+)/", "", frame[1])
    cause = f"Python raised {name[1] if name else 'an exception'} at {place}:{frame[2]}"
    return Finding(
        cause, f"fix it, then `hpckit resume {run} --fresh-code`", tuple(lines[max(start, number - 4) : number + 1])
    )
