"""Which of a run's files a fetch asks for, by its patterns or by the steps' `outputs`."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from hpckit import feedback
from hpckit.backends.files.contents import Contents, job_folders
from hpckit.config import params
from hpckit.errors import InputError
from hpckit.formatting import show_names
from hpckit.records import Job, Record, StepRecord
from hpckit.transfer import listing, sources
from hpckit.transfer.gitignore import Rules
from hpckit.transfer.listing import FOLDER, LINK, Listing

_MOST_LINKS = 40  # In one path, as on Linux.


def choose(contents: Contents, record: Record, jobs: Sequence[Job], globs: Sequence[str] = ()) -> Listing:
    """What matches `globs`. Without any, the steps' `outputs`, or else all that the jobs made or changed."""
    prefixes = job_folders(record, jobs)
    found = [each for each in _owned(contents.files, prefixes) if each.name not in contents.given]
    made = [each for each in found if contents.is_made(each.name)]
    _warn_of_outward_links(list(_owned(contents.outward_links or {}, prefixes)), record, globs)
    chosen = [] if globs else _declared(made, record, jobs, contents)
    for glob in globs:
        rules = sources.rules([glob])
        matches = _matching(rules, made) or _matching(rules, found)
        if not (matches or _may_hide(contents.closed, glob)):
            fix = contents.elsewhere(glob) or _how_deep(record, glob) or f"see `hpckit fetch {record.id} '*' --list`"
            raise InputError(f"nothing in run {record.id} matches {glob}", fix)
        chosen += matches
    return sources.with_folders(_with_targets(chosen, contents), contents.files)


def wanted(files: Listing, record: Record, jobs: Sequence[Job], globs: Sequence[str]) -> set[str]:
    """All that `globs` or else the steps' `outputs` match, whoever made it."""
    present = list(_owned(files, job_folders(record, jobs)))
    if globs:
        return set(_matching(sources.rules(globs), present))
    return {name for step in {job.step for job in jobs} for name in _step_outputs(record.step(step), jobs, present)[0]}


def all_outputs(step: StepRecord) -> Sequence[str]:
    """The patterns of all its points."""
    return sweep.patterns(step.outputs) if (sweep := step.sweep) else step.outputs


def unread(contents: Contents, chosen: Listing, record: Record, jobs: Sequence[Job], globs: Sequence[str]) -> list[str]:
    """The closed folders that may hold something that was asked for. It warns of the others."""
    closed = {name for name in contents.closed if not any(up in contents.closed for up in listing.parents(name))}
    hiding = closed & chosen.keys()
    for patterns in [globs] if globs else [all_outputs(record.step(name)) for name in {job.step for job in jobs}]:
        names = set(closed) if all(text.startswith("!") for text in patterns) else set()
        for pattern in patterns:
            if pattern.startswith("!"):
                names -= set(filter(partial(sources.rules([pattern[1:]]).covers, is_folder=True), names))
            else:
                names |= _may_hide(closed, pattern)
        hiding |= names
    if others := {f"{name}/" for name in closed - hiding}:
        feedback.warn(f"these can't be read, but hold nothing that was asked for:{show_names(others, 5)}")
    return sorted(f"{name or '.'}/" for name in hiding)


class _OwnedFile(NamedTuple):
    name: str
    own_name: str  # Within the folder that its job started in.
    steps: tuple[str, ...]  # Those that may have made it.


def _owned(files: Listing, prefixes: dict[str, tuple[str, ...]]) -> Iterator[_OwnedFile]:
    for name, entry in files.items():
        own_name = name.split("/", 3)[-1]
        prefix = name.removesuffix(own_name)
        if prefix not in prefixes:
            prefix, own_name = "", name
        if entry.kind != FOLDER and prefix in prefixes:
            yield _OwnedFile(name, own_name, prefixes[prefix])


def _matching(rules: Rules, outputs: Sequence[_OwnedFile]) -> list[str]:
    return [each.name for each in outputs if rules.covers(each.own_name, False) or rules.covers(each.name, False)]


def _step_outputs(step: StepRecord, jobs: Sequence[Job], files: Sequence[_OwnedFile]) -> tuple[set[str], set[str]]:
    """Those of `files` that the step's `outputs` ask for, and the patterns that match any, as they are written."""
    own = [each for each in files if step.name in each.steps]
    sweep = step.sweep
    if not (sweep and params.references("\n".join(step.outputs), sweep.names)):
        return _chosen_by(step.outputs, step.outputs, own)
    by_folder: dict[str, list[_OwnedFile]] = {}
    for each in own:
        by_folder.setdefault(each.name.removesuffix(each.own_name), []).append(each)
    folders: dict[tuple[str, ...], dict[str, None]] = {}  # By patterns. With `chdir`, all points work in the top one.
    for job in (job for job in jobs if job.step == step.name):
        patterns = params.patterns(step.outputs, job.params)
        folders.setdefault(patterns, {"": None})[f"points/{job.step}/{job.point}/"] = None
    names, matched = set(), set()
    for patterns, places in folders.items():
        found = _chosen_by(patterns, step.outputs, [each for place in places for each in by_folder.get(place, ())])
        names |= found[0]
        matched |= found[1]
    return names, matched


def _chosen_by(patterns: Sequence[str], written: Sequence[str], own: Sequence[_OwnedFile]) -> tuple[set[str], set[str]]:
    # As in .gitignore, a later pattern beats an earlier one.
    names = {each.name for each in own if all(text.startswith("!") for text in patterns)}
    matched = set()
    for pattern, template in zip(patterns, written, strict=True):
        if matches := set(_matching(sources.rules([pattern.removeprefix("!")]), own)):
            matched.add(template)
            names = names - matches if pattern.startswith("!") else names | matches
    return names, matched


def _may_hide(closed: Collection[str], pattern: str) -> set[str]:
    """Those of these folders in which the pattern could match."""
    rules = sources.rules([pattern])

    def reaches(name: str) -> bool:
        return not name or rules.covers(name, True) or rules.reaches_into(name, by_name=False)

    # Within a point's folder, a pattern counts from there too.
    return {name for name in closed if reaches(name) or reaches(re.sub(r"^points(/[^/]+){0,2}(/|$)", "", name))}


def _declared(made: Sequence[_OwnedFile], record: Record, jobs: Sequence[Job], contents: Contents) -> list[str]:
    chosen = []
    unused: dict[str, bool] = {}
    for step in map(record.step, dict.fromkeys(job.step for job in jobs)):
        names, matched = _step_outputs(step, jobs, made)
        completed = all(job.state == "completed" for job in jobs if job.step == step.name)
        for pattern in (pattern for pattern in step.outputs if not pattern.startswith("!")):
            # Steps inherit a pattern, and then need not each make something for it.
            unused[pattern] = unused.get(pattern, True) and completed and pattern not in matched
        chosen += sorted(names)
    for pattern in (pattern for pattern, unmatched in unused.items() if unmatched):
        if _may_hide(contents.closed, pattern):
            continue
        if advice := contents.elsewhere(pattern):
            feedback.warn(f"outputs: {pattern} is not fetched\n  {advice}")
            continue
        fix = _how_deep(record, pattern)
        feedback.warn(f"outputs: the job made nothing that matches {pattern}" + (fix and f"\n  {fix}"))
    return chosen


def _how_deep(record: Record, pattern: str) -> str:
    if not record.chdir:
        return ""
    fix = f"patterns count from the top of {record.chdir}"
    return fix if "/" in pattern.rstrip("/") else f"{fix}; **/{pattern} searches all of it"


def _warn_of_outward_links(links: Sequence[_OwnedFile], record: Record, globs: Sequence[str]) -> None:
    if globs:
        wanted = {name for glob in globs for name in _matching(sources.rules([glob]), links)}
    else:
        wanted = {name for step in record.steps for name in _step_outputs(step, record.jobs, links)[0]}
    if wanted:
        feedback.warn(f"these links lead out of the run's folder, and stay behind:{show_names(wanted, 5)}")


def _with_targets(chosen: Sequence[str], contents: Contents) -> list[str]:
    """A link comes with what it leads to, or not at all."""
    files, found, pending, dead = contents.files, [], list(chosen), []
    opened = set()
    while pending:
        name = pending.pop()
        chain = follow(name, contents) if files[name].kind == LINK else [name]
        if not chain or chain[-1] in contents.given:
            dead.append(name)
            continue
        found += chain
        if chain[-1] != name and files[chain[-1]].kind == FOLDER and chain[-1] not in opened:
            opened.add(chain[-1])
            pending += [below for below in files if below.startswith(f"{chain[-1]}/") and contents.is_made(below)]
    if dead:
        feedback.warn(f"these links lead to nothing that the run made, and stay behind:{show_names(set(dead), 5)}")
    return found


def follow(link: str, contents: Contents) -> list[str]:
    """The links that this one passes through, and where it ends. Empty if that is nowhere in the listing.

    If it leads into a closed folder, there is only that.
    """
    chain: list[str] = []
    files, path, steps = contents.files, "", link.split("/")
    while steps:
        path = posixpath.normpath(posixpath.join(path, steps.pop(0)))
        if path == ".":
            continue
        if path not in files or len(chain) > _MOST_LINKS:
            return []
        if path in contents.closed:
            return [path]
        if files[path].kind == LINK:
            chain.append(path)
            path, steps = posixpath.dirname(path), files[path].link.split("/") + steps
    return [*chain, path] if path in files else []
