"""What a live command takes from its FILE. Of a batch script that is the directives and the environment."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hpckit import feedback, importing
from hpckit.config import schema
from hpckit.config.batch_script import BatchScript
from hpckit.config.job import OVERRIDES
from hpckit.config.profile import Profile
from hpckit.config.request import Request
from hpckit.importing import body
from hpckit.importing.draft import Draft
from hpckit.importing.importer import Line
from hpckit.runs import planning

_SETS_UP = re.compile(r"(?:^|[;&|]|\bthen|\bdo)\s*(?:module|ml|source|\.|workon|spack|\w*(?:conda|mamba) +activate)\s")
_ONE_LINE = r"""(?:[^'"\\<;&|]|'[^']*'|"[^"\\]*")*"""
# Whether these run or not, the lines below them set up the same. The job has the login's variables already.
_NO_EFFECT = re.compile(
    rf"(?:set|echo|printf|date|hostname|pwd|cd|mkdir|ulimit|nvidia-smi)(?:\s{_ONE_LINE})?(?:\|\| *exit(?: \d+)?)?"
    r"|(?:source|\.) +(?:~|\$HOME|\$\{HOME\})/\.bashrc"
)
_ASSIGNMENT = re.compile(rf"(?:export +)?(?!\w*(?:PATH|CONDA|MAMBA|MODULE|LMOD))(\w+)={_ONE_LINE}")


def read(file: str | None, cluster: str | Profile | None, overrides: Mapping[str, object]) -> Request:
    return with_script_environment(planning.read(file or {"code": False}, cluster, overrides), len(overrides))


def with_script_environment(asked: Request, flag_count: int) -> Request:
    """With what its script's leading lines set up, as a layer below the last `flag_count`."""
    if not (found := schema.find(asked.merged, "script")):
        return asked
    flags = len(asked.layers) - flag_count
    of_file = replace(asked, layers=asked.layers[:flags]).merged
    # A script that runs in a container finds its modules and paths there.
    lifted = _environment(found.value, lifts=not schema.find(asked.merged, "environment.container"))
    layer = schema.checked(OVERRIDES, lifted.document(Path.cwd()))
    before, own = (schema.find(tree, "environment.modules") for tree in (of_file, layer))
    if before and own:
        layer = schema.merge(layer, {"environment": {"modules": schema.joined(before, own)}})
    return replace(asked, layers=(*asked.layers[:flags], layer, *asked.layers[flags:]))


def is_script(file: str | None) -> bool:
    return bool(file and importing.is_script(Path(file)))


def start_folder(file: str | None) -> Path:
    """The folder on this machine that FILE belongs to."""
    if not file:
        return Path.cwd().resolve()
    return importing.start_folder(Path(file)).resolve() if is_script(file) else Path(file).resolve().parent


def _environment(script: BatchScript, *, lifts: bool) -> Draft:
    """The keys that its leading lines stand for. Says which those are, and warns of later lines of their kind."""
    numbered = enumerate(script.text.split("\n") if script.is_shell else (), 1)
    lines = [(number, text) for number, line in numbered if (text := re.sub(r"(^|\s)#.*", "", line).strip())]
    setting_up = [line for line in lines if _SETS_UP.search(line[1]) and not _NO_EFFECT.fullmatch(line[1])]
    candidates = [line for line in lines if lifts and not _has_no_effect(line[1], setting_up)]
    draft = Draft(script.source)
    taken = [number for number, _ in candidates[: body.leading_run(candidates, draft)]]
    counted = f" and line{'s' * (len(taken) > 1)} {', '.join(map(str, taken))}" if taken else ""
    feedback.note(f"Of {script.source}, only the directives{counted} count. The rest is not run.")
    if missed := [f"\n  | {number}: {text[:200]}" for number, text in setting_up if number not in taken]:
        problem = f"these lines are not run, so what they set up is missing:{''.join(missed[:10])}"
        draft.warn(None, problem, "ask for it with --set environment.modules=, .venv=, .conda= or .setup=")
    return draft


def _has_no_effect(statement: str, setting_up: Sequence[Line]) -> bool:
    if assignment := _ASSIGNMENT.fullmatch(statement):
        return not any(re.search(rf"\$\{{?{assignment[1]}\b", text) for _, text in setting_up)
    return bool(_NO_EFFECT.fullmatch(statement))
