"""The formats that pass between Python and the cluster's shell. docs/protocol.md has an example of each.

Running jobs and run folders keep them as an earlier hpckit wrote them, so none of them may change.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import AnyStr, NamedTuple

from hpckit import shell
from hpckit.states import State

# Exit statuses. UNSURE is also that of a service that isn't ready yet.
BAD_INPUT, SEND_WHOLE_CODE, NUMBER_TAKEN, REJECTED, ALLOCATION_OVER, UNSURE = 2, 3, 4, 5, 6, 75

# Regexes, without groups, for what `tag` and `short_tag` give.
TAG = r"\w+/submissions/\d+/\d+"
SHORT_TAG = r"\w+\.\d{1,9}\.\d{1,9}"

ATTEMPT_MARK = "hpckit: attempt"  # With a number, it stands before each attempt's output but the first.

# A verdict's event either ends the point, in the state of that name, or is ongoing, or is `stopped` or `requeued`.
ENDINGS = {state.value: state for state in State if not state.active}
ONGOING = ("running", "retrying")
_VERDICT = r"(\d{1,9}) (\d{1,9}) (\w+) (\d{1,3}|-) (\d{1,12}|-) (\d{1,12}) (\S+) (\S*) ?(.*)"


class Verdict(NamedTuple):
    """The line that the supervisor writes whenever an attempt starts or ends."""

    submission: int
    attempt: int
    event: str
    exit_code: int | None
    started: int | None
    time: int
    job_id: str | None
    host: str
    reason: str

    @classmethod
    def parse(cls, line: str) -> "Verdict | None":
        if not (match := re.fullmatch(_VERDICT, line, re.ASCII)):
            return None
        submission, attempt, event, code, started, now, job_id, host, reason = match.groups()
        exit_code, start = (None if text == "-" else int(text) for text in (code, started))
        known_id = None if job_id == "-" else job_id
        return cls(int(submission), int(attempt), event, exit_code, start, int(now), known_id, host, reason)


@dataclass
class Receipt:
    """What became of a submission at the scheduler."""

    claimed: int = 0  # When.
    ids: dict[int, str] = field(default_factory=dict)  # By batch.
    end: str = ""  # `ok`, `unsure` or `void`, once the submit script is through.

    def read(self, line: str) -> None:
        if match := re.fullmatch(r"claimed (\d+)", line):
            self.claimed = int(match[1])
        elif match := re.fullmatch(r"job (\d+) (.+)", line):
            self.ids[int(match[1])] = match[2]
        elif line.startswith("end "):
            self.end = line.removeprefix("end ")


def tag(run: str, submission: int, batch: int) -> str:
    """A batch's folder, from the folder of runs. Its jobs are recognised by it."""
    return f"{run}/submissions/{submission}/{batch}"


def run_of(tag: str) -> str:
    return tag.partition("/")[0]


def short_tag(tag: str) -> str:
    """For a job's name."""
    return tag.replace("/submissions/", "/").replace("/", ".")


def long_tag(short: str) -> str:
    return short.replace(".", "/submissions/", 1).replace(".", "/")


def job_number(job_id: str) -> str:
    """A job's id may end in `;CLUSTER`, where one login serves several. Users know it without."""
    return job_id.partition(";")[0]


def settings(values: Mapping[str, str | int | list[str]]) -> str:
    """A batch's `settings` file, which the supervisor sources. A truth value becomes 0 or 1."""
    lines = []
    for name, value in values.items():
        if isinstance(value, list):
            lines.append(f"{name}=({shell.join(value)})\n")
        else:
            lines.append(f"{name}={shell.quote(value) if isinstance(value, str) else int(value)}\n")
    return "".join(lines)


def attempt_line(number: int) -> str:
    return f"{ATTEMPT_MARK} {number}\n"


def last_attempt(log: str) -> str:
    """The attempt before it may have left its last line open."""
    return re.split(rf"{ATTEMPT_MARK} \d+\n", log)[-1]


def sections(reply: AnyStr, heading: str = r"@(\w+)\n") -> defaultdict[AnyStr, AnyStr]:
    """The text below each heading, by the regex's one group. A section that is absent reads as empty."""
    pattern = f"(?m)^{heading}"
    pieces = re.split(pattern.encode() if isinstance(reply, bytes) else pattern, reply)
    return defaultdict(type(reply), zip(pieces[1::2], pieces[2::2], strict=True))
