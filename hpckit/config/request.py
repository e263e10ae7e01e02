"""What the user asked for: a job file or its keys, a cluster, flags and arguments."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from hpckit import feedback
from hpckit.config import clusters, layers, schema, values
from hpckit.config.job import JOB_FILE, OVERRIDES, Resources
from hpckit.config.profile import Profile
from hpckit.config.schema import Problems, Tree, yaml_reader
from hpckit.config.schema.fields import TEXT
from hpckit.config.schema.yaml_reader import Node, Scalar, Where
from hpckit.errors import InputError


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

    def overridden(self, overrides: Mapping[str, object], problems: Problems) -> Request:
        """This request under `--set` flags. They can change a param or a step, but not invent one."""
        declared = schema.merge(self.profile.defaults, layers.stack(self.layers))
        steps = {name: step for name, step in (declared.get("steps") or {}).items() if step is not None}
        params = {name for part in (declared, *steps.values()) for name in part.get("params") or {}}
        flags = [layers.from_flag(key, value, problems) for key, value in overrides.items()]
        for flag in flags:
            own_steps = flag.get("steps") or {}
            own_params = [name for part in (flag, *own_steps.values()) for name in (part or {}).get("params") or {}]
            for section, names, known in (("steps", own_steps, list(steps)), ("params", own_params, sorted(params))):
                for name in set(names).difference(known):
                    fix = schema.did_you_mean(name, known, f"{section}.") or f"declare it under `{section}` first"
                    problems.add(Where("--set"), f"{section}.{name}", f"{self.source} doesn't have it", fix)
        return replace(self, layers=(*self.layers, *flags))


def read(
    job: Node,
    *,
    cluster: str | os.PathLike[str] | Profile | None = None,
    overrides: Mapping[str, object] | None = None,
    args: Sequence[str] = (),
) -> Request:
    """Check a job file's document and the flags that go with it. All their errors are raised at once."""
    problems = Problems()
    tree = schema.read(JOB_FILE, job, problems)
    named = tree.pop("cluster", None)
    try:
        profile = cluster if isinstance(cluster, Profile) else clusters.load(cluster or (named and named.value))
    except InputError as error:
        if named and not cluster and error.problem.startswith("there is no"):
            problems.add(named.where, "cluster", error.problem, error.fix)
        problems.check()
        raise
    stem = re.sub(r"[^\w .+@=,-]", "_", Path(job.where.source).stem)[:100].strip() or "job"
    implied = schema.load(OVERRIDES, {"name": stem, "code": "."}, job.where._replace(line=None))
    arguments = tuple(values.arguments(args))
    for argument in arguments:
        TEXT.read(Scalar(argument, Where("--")), ascii(argument), problems)
    has_cluster = bool(cluster or named) or not clusters.falls_back_to_local()
    request = Request(profile, (implied, *file_layers(tree, profile)), arguments, job.where.source, has_cluster)
    request = request.overridden(values.overrides(overrides), problems)
    problems.check()
    _warn_of_misspelt_clusters(job.where.source, list(tree.get("clusters") or {}), profile)
    return request


def _warn_of_misspelt_clusters(source: str, entries: Sequence[str], profile: Profile) -> None:
    """A shared job file has entries for clusters that this user lacks, so only a near miss of this one counts."""
    without_entry = {name.lower(): name for name in profile.lineage if name not in entries}
    for entry in (entry for entry in entries if entry not in profile.lineage):
        if (fix := schema.did_you_mean(entry.lower(), without_entry)) and entry not in clusters.available():
            feedback.warn(f"{source}: clusters.{entry}: there is no such cluster, so its keys are ignored\n  {fix}")


def file_layers(tree: Tree, profile: Profile) -> list[Tree]:
    """A job file's own keys, and then its entries for this cluster."""
    entries = tree.get("clusters") or {}
    own = {name: item for name, item in tree.items() if name not in ("version", "cluster", "clusters")}
    return [own, *(entries[name] for name in profile.lineage if entries.get(name))]


def job_document(job: str | os.PathLike[str] | Mapping[str, object]) -> Node:
    if isinstance(job, Mapping):
        return yaml_reader.from_data(job, Where("job"))
    if not isinstance(job, str | os.PathLike):
        raise InputError(f"job: a {type(job).__name__} is not a job", "pass a job file's path, or a dict of its keys")
    return yaml_reader.read(Path(job))
