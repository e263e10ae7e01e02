"""Says, before a job is queued, where it will differ from its script run in place, and names the way that works."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from hpckit import feedback, registry, shell
from hpckit.config import schema
from hpckit.plan.steps import Plan, Step
from hpckit.records import CHAINS_LABEL, Record
from hpckit.runs.frozen_copy import advice, live_imports, paths
from hpckit.runs.frozen_copy.findings import Findings, Mention, Place
from hpckit.runs.frozen_copy.reading import Walker, folder_variables
from hpckit.transfer.code import project
from hpckit.transfer.code.snapshot import Snapshot
from hpckit.transfer.listing import FILE

_LARGEST_SCRIPT = 256 << 10
_MOST_OF_A_KIND, _MOST_INPUTS = 5, 10
# Every machine has its own of these, or its modules, shell or scheduler set them.
_ORDINARY = re.compile(
    r"HOME|USER(NAME)?|LOGNAME|SHELL|SHLVL|(OLD)?PWD|HOST(NAME)?|LANG(UAGE)?|TERM|TZ|TE?MP(DIR)?|DISPLAY|EDITOR"
    r"|(\w+_(LIBRARY|CONFIG|PREFIX)_|LIBRARY_|PYTHON|MAN|MODULE|CLASS|C)?PATH|VIRTUAL_ENV|SCRATCH|WORK|E?UID|_|PS\d"
    r"|(CUDA|JAVA|MPI)_(HOME|ROOT|PATH)|(LC|XDG|SSH|CONDA|MAMBA|LMOD|BASH|ZSH|HPCKIT)_\w+|CUDA_VISIBLE_DEVICES"
)
_OUTPUT_DIRECTIVE = re.compile(r'(?:--(?:output|error)=|-[oe]o? )"?([^"]+)')
_INPUT_DIRECTIVE = re.compile(r'(?:--input=|-i )"?([^"]+)')


def announce(plan: Plan, code: Snapshot | None, after: Sequence[Record], active: Sequence[Record]) -> dict[str, str]:
    """Warns, and gives the labels that the run is to have. Of the runs that it comes `after`, some are `active`."""
    unfinished = {run.id for run in active}
    after = [run for run in after if run.id in unfinished or not _has_worked_here(run, plan)]
    findings = {step.name: _read(step, plan, code) for step in plan.steps}
    for kind in (
        _chains(plan, findings),
        _variables(plan, findings),
        _earlier_runs(plan, findings, code, after) if not plan.chdir else {},
        _leaving(plan, findings) if code else {},
        _left_out(plan, findings, code) if code else {},
        live_imports.warnings(plan, code.root) if code else {},
    ):
        for text in list(kind.values())[:_MOST_OF_A_KIND]:
            feedback.warn(text)
        if len(kind) > _MOST_OF_A_KIND:
            feedback.warn(f"the same holds for {', '.join(list(kind)[_MOST_OF_A_KIND:][:20])}")
    return {CHAINS_LABEL: "yes"} if any(found.submits for found in findings.values()) else {}


def _read(step: Step, plan: Plan, code: Snapshot | None) -> Findings:
    def shipped(path: str) -> str:
        entry = code.files.get(path) if code else None
        if not (entry and entry.kind == FILE and entry.size <= _LARGEST_SCRIPT):
            return ""
        try:
            return Path(entry.path).read_text(encoding="utf-8")
        except (OSError, UnicodeError):
            return ""

    entry, environment = registry.get(plan.profile.scheduler), step.environment
    values = dict.fromkeys(step.variable_names, "\0") | (step.params if not step.sweep else {})
    values |= {name: text for name, text in environment.variables.items() if "$" not in text}
    walker = _walker(values, [entry.submit_command] if entry.submit_command else [], shipped)
    walker.shell("\n".join([*step.site_setup, *environment.setup]), lambda _: _place(plan, step, "environment.setup"))
    if (script := step.script) and not step.command:
        walker.shell("\n".join(script.prelude), lambda _: _directive_place(step, "-D|--chdir|-cwd"))
        for text in step.directives.get(script.scheduler, ()):
            if match := _OUTPUT_DIRECTIVE.match(text):  # hpckit makes its folder.
                walker.note(posixpath.dirname(match[1]), "mkdir", Place("", None))
                walker.note(re.sub(r"%\d*\w", "*", match[1]), "makes", Place("", None))
            elif match := _INPUT_DIRECTIVE.match(text):
                walker.note(re.sub(r"%\d*\w", "*", match[1]), "reads", _directive_place(step, "-i|--input"))
        text = script.text[:_LARGEST_SCRIPT]
        if script.is_shell:
            if script.inside and shipped(script.inside):
                walker.name_script(script.inside)
            walker.shell(text, lambda line: Place(script.source, line), step.args)
        else:
            walker.program(text, lambda line: Place(script.source, line))
    else:
        text = step.command if isinstance(step.command, str) else shell.join(step.command)
        where = _place(plan, step, "command")
        walker.shell(f"{text.rstrip()} {shell.join(step.args)}"[:_LARGEST_SCRIPT], lambda _: where, step.args)
    return walker.found


def _walker(values: Mapping[str, str], submit_commands: Sequence[str], read: Callable[[str], str]) -> Walker:
    return Walker(values, [*folder_variables(), "HPCKIT_SHARED_DIR"], submit_commands, read)


def _place(plan: Plan, step: Step, key: str) -> Place:
    tree = plan.request.merged
    found = schema.find((tree.get("steps") or {}).get(step.name), key) or schema.find(tree, key)
    return Place(found.where.source, found.where.line) if found else Place(plan.request.source, None)


def _directive_place(step: Step, options: str) -> Place:
    assert step.script
    lines = enumerate(step.script.text.split("\n"), 1)
    return Place(step.script.source, next((n for n, text in lines if re.match(rf"#\w.*\s({options})", text)), None))


def _chains(plan: Plan, findings: Mapping[str, Findings]) -> dict[str, str]:
    return {
        str(place): f"{place}: this queues another job, but the run ends with its own: `completed`, `wait`, `--after`"
        " and `fetch` don't wait for the next\n  `status` names that job; to make one run of them all, write a"
        " pipeline with `hpckit import FIRST.sh NEXT.sh`"
        for found in findings.values()
        if (place := found.submits)
    }


def _variables(plan: Plan, findings: Mapping[str, Findings]) -> dict[str, str]:
    own = registry.get(plan.profile.scheduler).own_commands
    return {
        name: f"{place}: ${name} is set in this shell, but the job gets the variables of {plan.profile.name}"
        + advice.for_variable(name)
        for found in findings.values()
        for name, place in found.variables.items()
        if os.environ.get(name) and advice.is_remote(plan) and not _ORDINARY.fullmatch(name)
        if not (own and re.match(own, f"${name}")) and not re.search(rf"\${{?{name}\b", plan.profile.workdir)
    }


def _earlier_runs(
    plan: Plan, findings: Mapping[str, Findings], code: Snapshot | None, after: Sequence[Record]
) -> dict[str, str]:
    taken = {source[4:].partition("/")[0] for source in plan.inputs.values() if source.startswith("run:")}
    reads = [each for found in findings.values() for each in _read_first(found)]
    reads = [each for each in reads if not any(paths.is_within(each.path, name) for name in plan.inputs)]
    scripts = [step.script for step in plan.steps if step.script and (reads or findings[step.name].runs_inside)]
    named, wanted = {}, {}
    for run in after:
        written = _written_by(run)
        named[run.id] = [each for each in reads if any(paths.is_within(each.path, path) for path in written)]
        named[run.id] = [each for each in named[run.id] if not each.doubtful] or named[run.id]
        wanted[run.id] = [] if run.adopted or run.chdir else _as_inputs(named[run.id])
    warnings, all_wanted = {}, [path for each in wanted.values() for path in each]
    for run in after:
        first = next(iter(named[run.id]), None)
        if not first and (not scripts or any(name == run.name or run.id.startswith(name) for name in taken)):
            continue
        what = f"{first.path} comes from" if first else "the job reads its files from"
        warnings[run.id] = (
            f"{first.place if first else scripts[0].source}: {what} this run's own frozen copy,"
            f" not from what run {run.id} ({run.name}) writes{_doubt(first) if first else ''}"
        ) + advice.for_earlier_run(plan, code, run, wanted[run.id], all_wanted)
    return warnings


def _read_first(found: Findings) -> Iterator[Mention]:
    """What the script may read before it has written it."""
    written = set()
    for mention in found.mentions:
        if mention.use == "writes":
            written.add(mention.path)
        elif mention.use in ("reads", "names", "appends") and mention.path not in written:
            yield mention


def _as_inputs(mentions: Sequence[Mention]) -> list[str]:
    """Their paths that can be an input's name, without those that lie in another."""
    names = dict.fromkeys(each.path for each in mentions if "*" not in each.path and not paths.leaves(each.path))
    first = list(names)[:_MOST_INPUTS]
    return [name for name in first if not any(name.startswith(f"{other}/") for other in first)]


def _doubt(mention: Mention) -> str:
    return f", which matters if the word `{posixpath.basename(mention.path)}` is a path here" * mention.doubtful


def _has_worked_here(run: Record, plan: Plan) -> bool:
    """A job that has ended in the very folder that is frozen has left its files in the copy."""
    folder = run.dir if run.adopted else os.path.expandvars(Path(run.chdir).expanduser()) if run.chdir else ""
    return bool(folder) and not advice.is_remote(plan) and Path(folder).resolve() == Path(str(plan.code.root)).resolve()


def _written_by(run: Record) -> list[str]:
    """As far as its stored commands and scripts tell."""
    walker = _walker({}, [], lambda path: "")
    for text in _texts(run.submissions[-1].layers):
        with walker.subshell():
            walker.shell(text[:_LARGEST_SCRIPT], lambda line: Place("", line))
    outputs = [glob for step in run.steps for glob in step.outputs if re.search(r"\w", glob)]
    return [*outputs, *(each.path for each in paths.made_by(walker.found.mentions))]


def _texts(layers: Sequence[object]) -> Iterator[str]:
    for layer in (layer for layer in layers if isinstance(layer, dict)):
        yield from (
            text for text in (layer.get("command"), (layer.get("script") or {}).get("text")) if isinstance(text, str)
        )
        yield from _texts(list((layer.get("steps") or {}).values()))


def _leaving(plan: Plan, findings: Mapping[str, Findings]) -> dict[str, str]:
    warnings: dict[str, str] = {}
    for mention in (each for found in findings.values() for each in found.mentions if each.place.source):
        if paths.leaves(mention.path) and not any(
            paths.is_within(mention.path, other) for other in warnings if other != ".."
        ):
            ways = advice.ways(plan, "write its full path on the cluster", "bring it in under `inputs`")
            problem = (
                f"{mention.path} is outside {plan.code.root}, and the job runs in a frozen copy of that folder alone"
            )
            warnings.setdefault(mention.path, f"{mention.place}: {problem}{ways}")
    return warnings


def _left_out(plan: Plan, findings: Mapping[str, Findings], code: Snapshot) -> dict[str, str]:
    missing: dict[str, tuple[Mention, str, str]] = {}
    made: list[Mention] = []
    for step in plan.steps:
        for mention, path, why in paths.missing(findings[step.name], plan, code, made):
            if step.environment.prepare and why != project.ENVIRONMENT:  # Those lines may make anything.
                continue
            if path not in missing or (missing[path][0].doubtful and not mention.doubtful):
                missing[path] = mention, path, why
        made += paths.made_by(findings[step.name].mentions)
        made += [Mention(Place("", None), glob, "makes", False) for glob in step.outputs]
    warnings, remedies = {}, advice.for_left_out(plan, code, list(missing.values()))
    for (mention, path, why), ways in zip(missing.values(), remedies, strict=True):
        named = "" if mention.path == path.rstrip("/") else f", so there is no {mention.path}"
        named = f", so {mention.path} can't be written" if mention.use == "writes" and named else named
        problem = f"{mention.place}: {path} isn't in the job's frozen copy ({why})"
        warnings[path] = problem + (_doubt(mention) or named) + ways
    asks_git = next((found.asks_git for found in findings.values() if found.asks_git), None)
    if asks_git and code.git_commit and ".git" not in code.files:
        problem = f"{asks_git}: the job's frozen copy has no .git, so git fails there"
        warnings.setdefault(".git", problem + advice.ways(plan, "read the commit in `hpckit status RUN`"))
    return warnings
