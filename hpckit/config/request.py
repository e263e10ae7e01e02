"""What the user asked for: a job file or its keys, a cluster, flags and arguments."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from hpckit import feedback
from hpckit.config import clusters, extending, layers, param_checks, params, schema, values
from hpckit.config.annotations import Annotations
from hpckit.config.batch_script import shown
from hpckit.config.job import JOB_FILE, OVERRIDES, Resources
from hpckit.config.profile import Profile
from hpckit.config.schema import Problems, Tree, Value, yaml_reader
from hpckit.config.schema.fields import TEXT
from hpckit.config.schema.yaml_reader import Node, Scalar, Where
from hpckit.errors import InputError

_OF_SWEEPS = ("sweep", "samples", "sweep_seed", "sweep_file", "max_parallel", "points_per_job", "points_at_once")


class Allocation(NamedTuple):
    """A run that holds resources for other runs."""

    id: str
    resources: Resources | None = None  # None for a job that was found to fit when it was submitted.


@dataclass(frozen=True)
class Request:
    """A job as it was written, read and checked but not yet merged. `plan` makes the steps from it."""

    profile: Profile
    # The weakest first. The first holds only what goes without saying; the profile's defaults follow it.
    layers: tuple[Tree, ...]
    args: tuple[str, ...] = ()
    source: str = "job"  # What messages call the job file.
    has_cluster: bool = True  # Otherwise it is on `local` only for want of any other.
    allocation: Allocation | None = None  # The one that it is to run in.
    points_left: Mapping[str, int] = field(default_factory=dict)  # In a resume: how many each step has to run.
    flags: Mapping[str, object] | None = None  # What `overridden` has set, by dotted key. None: a run didn't record it.
    # For `on_cluster`: of each job file, how many `layers` it has made, and its `clusters` as written. None: likewise.
    files: Sequence[Mapping[str, Any]] | None = None

    @property
    def merged(self) -> Tree:
        return layers.stack([self.profile.defaults, *layers.with_script_keys(self.layers)])

    def where_input(self, name: str) -> Where:
        """Not the layer in which hpckit has pinned a `run:` input to an id."""
        given = [(layer.get("inputs") or {}).get(name) for layer in (self.profile.defaults, *self.layers)]
        places = [value.where for value in given if value and value.where != Where(self.source)]
        return places[-1] if places else Where(self.source)

    def with_layer(self, keys: Mapping[str, object]) -> Request:
        """This request under keys that hpckit itself sets."""
        return replace(self, layers=(*self.layers, schema.load(OVERRIDES, keys, Where(self.source))))

    def with_keys(self, keys: Mapping[str, object], source: str) -> Request:
        """This request under keys that a program of the user's gives. They are recorded as flags are."""
        return self._under_flags([schema.load(OVERRIDES, keys, Where(source))])

    def _under_flags(self, flags: Sequence[Tree]) -> Request:
        given = {key: value for flag in flags for key, value in layers.dotted_items(schema.dump(flag))}
        noted = None if self.flags is None else {**self.flags, **given}
        return replace(self, layers=(*self.layers, *flags), flags=noted)

    def with_arguments(self, args: Sequence[str] | None) -> Request:
        """None leaves them as they are."""
        if args is None:
            return self
        arguments = _arguments(args, problems := Problems())
        problems.check()
        return replace(self, args=arguments)

    def annotated(self, given: Annotations) -> Request:
        present = schema.find(self.merged, "tags") if given.tags else None
        keys = given._asdict() | {"tags": [*(present.value if present else ()), *given.tags] or None}
        keys = {name: value for name, value in keys.items() if value is not None}
        return self.with_layer(keys) if keys else self

    def on_cluster(self, profile: Profile) -> Request:
        """With the job files' entries for this cluster in place of those that it has."""
        trees, position = [], 1
        for file in self.files or ():
            entries = {"clusters": file["clusters"]} if "clusters" in file else {}
            trees.append(self.layers[position] | schema.load(JOB_FILE, entries, Where(self.source)))
            position += file["layers"]
        made = _layers(trees, profile)
        files = self.files and [{**file, "layers": len(own)} for file, own in zip(self.files, made, strict=True)]
        moved = (self.layers[0], *chain(*made), *self.layers[position:])
        return replace(self, profile=profile, layers=moved, files=files)

    def at_point(self, values: Mapping[str, str], step: str | None) -> Request:
        """With one point of a step's sweep as a plain job, whose params are the point's `values`."""
        has_step = bool((self.merged.get("steps") or {}).get(step))
        tree = layers.stack(layers.of_step([self.profile.defaults, *self.layers], step if has_step else None))
        defaults, own = tree.get("params") or {}, dict[str, object]()
        for name in dict.fromkeys([*(name for name, _, _ in param_checks.swept(tree)), *values]):
            if name in values:
                own[name] = _as_written(name, values[name], tree)
            elif name in defaults and not defaults[name]:
                own[name] = params.NULL
        keys = {**dict.fromkeys(_OF_SWEEPS), "params": own}
        return self.with_layer({"steps": {step: keys}} if has_step else keys)

    def overridden(self, overrides: Mapping[str, object], problems: Problems) -> Request:
        """This request under `--set` flags. They can change a param or a step, but not invent one."""
        declared = schema.merge(self.profile.defaults, layers.stack(self.layers))
        steps = {name: step for name, step in (declared.get("steps") or {}).items() if step is not None}
        parts = param_checks.parts(declared).values()
        names = {name for part in parts for name in part.get("params") or {}}
        names |= {name for part in parts for name, _, _ in param_checks.swept(part)}  # The planner judges those.
        flags = []
        for key, value in overrides.items():
            if meant := param_checks.meant_key(key, declared):
                is_whole = meant.endswith(("sweep", "sweep_file")) and not meant.endswith(key)
                fix = f"the points of `{meant}` set it" if is_whole else f"did you mean {meant}?"
                problems.add(Where("--set"), key, "unknown key", fix)
            else:
                flags.append(layers.from_flag(key, value, problems, takes_list=param_checks.takes_list(key, declared)))
        for flag in flags:
            own_steps = flag.get("steps") or {}
            own_params = [name for part in (flag, *own_steps.values()) for name in (part or {}).get("params") or {}]
            for section, own, known in (("steps", own_steps, list(steps)), ("params", own_params, sorted(names))):
                for name in set(own).difference(known):
                    fix = schema.did_you_mean(name, known, f"{section}.") or self._how_to_add(section)
                    problems.add(Where("--set"), f"{section}.{name}", f"{self.source} doesn't have it", fix)
        param_checks.check_variables([self.profile.defaults, *self.layers, *flags], problems)
        return self._under_flags(flags)

    def _how_to_add(self, section: str) -> str:
        if not self.source.startswith("run "):
            return f"declare it under `{section}` first"
        return f"submit the job file with it{'; or give it as an argument, after --' * (section == 'params')}"


def _as_written(name: str, text: str, tree: Tree) -> object:
    """A record has only a list's text. The job has the list."""
    sweep, default = tree.get("sweep") or {}, (tree.get("params") or {}).get(name)
    if isinstance(sweep, Value):
        given = [point[name] for point in sweep.value if name in point]
    else:
        given = list(sweep[name].value) if sweep.get(name) else []
    sheet = tree.get("sweep_file")
    given += [point[name] for point in sheet.value.points if name in point] if sheet else []
    return params.to_data(next((each for each in [*given, default and default.value] if each == text), text))


def read(
    job: Node,
    *,
    cluster: str | os.PathLike[str] | Profile | None = None,
    overrides: Mapping[str, object] | None = None,
    args: Sequence[str] = (),
) -> Request:
    """Check a job file's document and the flags that go with it. All their errors are raised at once."""
    problems = Problems()
    files = extending.chain(schema.read(JOB_FILE, job, problems), problems)
    extending.check_params(files, problems)
    named = next((tree["cluster"] for tree in reversed(files) if "cluster" in tree), None)
    try:
        profile = cluster if isinstance(cluster, Profile) else clusters.load(cluster or (named and named.value))
    except InputError as error:
        if named and not cluster and error.problem.startswith("there is no"):
            problems.add(named.where, "cluster", error.problem, error.fix)
        problems.check()
        raise
    stem = re.sub(r"[^\w .+@=,-]", "_", Path(job.where.source).stem)[:100].strip() or "job"
    implied = schema.load(OVERRIDES, {"name": stem, "code": "."}, job.where._replace(line=None))
    arguments, made = _arguments(args, problems), _layers(files, profile)
    has_cluster = bool(cluster or named) or not clusters.falls_back_to_local()
    request = Request(profile, (implied, *chain(*made)), arguments, job.where.source, has_cluster, flags={})
    entries = [{"clusters": schema.dump(tree["clusters"])} if "clusters" in tree else {} for tree in files]
    request = replace(request, files=[each | {"layers": len(own)} for each, own in zip(entries, made, strict=True)])
    request = request.overridden(values.overrides(overrides), problems)
    problems.check()
    sources = [*(shown(tree["extends"].value) for tree in files[1:]), job.where.source]
    for source, tree in zip(sources, files, strict=True):
        _warn_of_misspelt_clusters(source, list(tree.get("clusters") or {}), profile)
    return request


def _arguments(args: Sequence[str], problems: Problems) -> tuple[str, ...]:
    arguments = tuple(values.arguments(args))
    for argument in arguments:
        TEXT.read(Scalar(argument, Where("--")), ascii(argument), problems)
    return arguments


def _warn_of_misspelt_clusters(source: str, entries: Sequence[str], profile: Profile) -> None:
    """A shared job file has entries for clusters that this user lacks, so only a near miss of this one counts."""
    without_entry = {name.lower(): name for name in profile.lineage if name not in entries}
    for entry in (entry for entry in entries if entry not in profile.lineage):
        if (fix := schema.did_you_mean(entry.lower(), without_entry)) and entry not in clusters.available():
            feedback.warn(f"{source}: clusters.{entry}: there is no such cluster, so its keys are ignored\n  {fix}")


def file_layers(tree: Tree, profile: Profile) -> list[Tree]:
    """The layers of a job file, and before them those of the files that it extends."""
    files = extending.chain(tree, problems := Problems())
    problems.check()
    return list(chain(*_layers(files, profile)))


def _layers(files: Sequence[Tree], profile: Profile) -> list[list[Tree]]:
    """Of each file, its own keys and then its entries for this cluster, unless a later file unsets those."""
    found = []
    for number, tree in enumerate(files):
        found.append([{key: item for key, item in tree.items() if key in OVERRIDES.fields}])
        tables = [each["clusters"] for each in files[number:] if "clusters" in each]
        for name in profile.lineage if tree.get("clusters") else ():
            if tables[0].get(name) and all(table is not None and table.get(name, {}) is not None for table in tables):
                found[-1].append(tables[0][name])
    return found


def job_document(job: str | os.PathLike[str] | Mapping[str, object]) -> Node:
    if isinstance(job, Mapping):
        return yaml_reader.from_data(job, Where("job"))
    if not isinstance(job, str | os.PathLike):
        raise InputError(f"job: a {type(job).__name__} is not a job", "pass a job file's path, or a dict of its keys")
    return yaml_reader.read(Path(job))
