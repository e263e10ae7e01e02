"""Parts a script into directives and body, and makes a job file of the two."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hpckit import schedulers
from hpckit.config import clusters, document
from hpckit.config.profile import Profile
from hpckit.importing import body, lsf, slurm
from hpckit.importing.body import Line
from hpckit.importing.draft import Draft

MAX_DIRECTIVE_TEXT = 100_000

_READERS = {"slurm": slurm, "lsf": lsf}
_ANY_DIRECTIVE = re.compile(r"[\s#]*#[\s!]*(SBATCH|BSUB|PBS)\b")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*["'\\]?([A-Za-z_][\w.-]*)""")


def convert(path: Path, profile: Profile | None = None) -> Draft:
    """`profile` is the cluster that the job is meant for. The default is the generic one of the script's kind."""
    draft = Draft(str(path))
    lines = list(enumerate(document.read_text(path).split("\n"), 1))
    shebang = lines.pop(0)[1][2:] if lines[0][1].startswith("#!") else ""
    own = list(_outside_here_documents(lines))
    scheduler = _scheduler(own, profile, draft)
    profile = profile or clusters.load(scheduler)
    first = next((number for number, text in lines if text.strip() and not text.lstrip().startswith("#")), 0)
    marked = [number for number, text in own if _ANY_DIRECTIVE.match(text)]
    # Of the comments above the first command, only those below the last directive can be about it.
    start = max((number for number in marked if number < first), default=0)
    reader = _READERS[scheduler]
    spent = {*marked} if reader.READS_LATE_DIRECTIVES else set()
    rest = [(number, text) for number, text in lines if number > start and number not in spent]
    draft.values["command"] = "\n".join(text for _, text in rest)
    directives = list(_directives(own, scheduler, first, draft))
    if sum(len(text) for _, text in directives) > MAX_DIRECTIVE_TEXT:
        raise draft.error(None, f"its directives hold more than {MAX_DIRECTIVE_TEXT:,} characters", "shorten them")
    prelude = reader.translate(directives, draft, profile)
    body.take(rest, shebang, prelude, draft, profile)
    if profile.scheduler != scheduler:
        for key, why in schedulers.dialect(profile).refuses.items():
            if key in draft.values:
                draft.drop(key, f"it is meant for {profile.name}, and {why}")
    return draft


def start_folder(path: Path) -> Path:
    """Where the script's relative paths start. For sbatch and bsub that is where you stand, not where it lies."""
    folder = path.absolute().parent
    return Path.cwd() if folder.resolve().is_relative_to(Path.cwd().resolve()) or not path.is_file() else folder


def _outside_here_documents(lines: Sequence[Line]) -> Iterator[Line]:
    """A script may write another script, whose directives are not its own."""
    last = {text.strip(): number for number, text in lines}
    mark = None
    for number, text in lines:
        if mark:
            mark = None if text.strip() == mark else mark
            continue
        yield number, text
        if (opening := _HERE_DOCUMENT.search(text)) and not text.lstrip().startswith("#"):
            mark = opening[1] if last.get(opening[1], 0) > number else None


def _scheduler(lines: Sequence[Line], profile: Profile | None, draft: Draft) -> str:
    prefixes = {name: reader.PREFIX for name, reader in _READERS.items()} | {"pbs": "#PBS"}
    found = {
        name: numbers[0]
        for name, prefix in prefixes.items()
        if (numbers := [number for number, text in lines if text.startswith(prefix)])
    }
    if list(found) == ["pbs"]:
        raise draft.error(found["pbs"], "hpckit reads #SBATCH and #BSUB, not #PBS", "start from `hpckit init`")
    chosen = profile.scheduler if profile and profile.scheduler in found else next(iter(found), "slurm")
    for name in found.keys() - {chosen}:
        draft.warn(found[name], f"the {prefixes[name]} lines are left out, and the {prefixes[chosen]} lines are read")
    return chosen


def _directives(lines: Sequence[Line], scheduler: str, first_command: int, draft: Draft) -> Iterator[Line]:
    reader = _READERS[scheduler]
    prefix = reader.PREFIX
    for number, text in lines:
        if not text.lstrip().startswith(prefix):
            continue
        if not text.startswith(prefix):
            draft.warn(number, f"{text.strip()} is indented, so it is only a comment", "unindent it if it should count")
        elif number > first_command > 0 and not reader.READS_LATE_DIRECTIVES:
            problem = f"{text.strip()} is ignored, as by sbatch: it stands after the command on line {first_command}"
            draft.warn(number, problem, "move it up if it should count")
        else:
            yield number, text.removeprefix(prefix)
