"""Picks the files that a job has missed out of its error messages."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from hpckit.diagnosis import tracebacks

ANY_MODULE = "/*.py"  # After a folder that counts only as a package: a project's wandb/ is none.
_MISSING = re.compile(r"(?i)no such file|(?<!command )not found|(not|n't) (exist|find|open)|FileNotFound")
_BESIDE_THE_POINT = re.compile(r"(?i)^  |\bwarn(ing)?\b")  # A traceback indents its lines of source.
_MODULE = re.compile(r"No module named '?([\w.]+)")
_HYDRA_CONFIG = re.compile(r"(?:Could not (?:find|load)|Cannot find primary config) '(.+?)(?:\.yaml)?'")
_HYDRA_FOLDER = re.compile(r"provider=(?:main|command-line), path=file://(.+)")
# The first of these that finds anything in a line counts.
_SPELLINGS = (
    re.compile(r"""(?<!\w)['"\u2018]([^'"\u2018\u2019]+)['"\u2019](?!\w)"""),
    re.compile(r"(?:^|: )([^:]+): (?:cannot open|No such file)"),
    re.compile(r"(?<= )([^\s:,]*[./][^\s:,]*[^\s:,.])"),
)


def paths(evidence: Sequence[str], log: str) -> list[str]:
    """Guesses, the likeliest first. Those in the job's folder are relative to it."""
    found = (path for line in reversed(evidence[-3:]) for path in _in_line(line, log))
    return list(dict.fromkeys(posixpath.normpath(tracebacks.in_project(path)) for path in found if path.isprintable()))


def _in_line(line: str, log: str) -> Iterator[str]:
    if module := _MODULE.search(line):
        stem = module[1].replace(".", "/")
        yield from (f"{top}{stem}{end}" for top in ("", "src/") for end in (".py", ANY_MODULE))
    elif config := _HYDRA_CONFIG.search(line):
        yield from (f"{folder.strip()}/{config[1]}.yaml" for folder in _HYDRA_FOLDER.findall(log))
    elif _MISSING.search(line) and not _BESIDE_THE_POINT.search(tracebacks.split_rank(line)[1]):
        yield from next(filter(None, (spelling.findall(line) for spelling in _SPELLINGS)), ())
