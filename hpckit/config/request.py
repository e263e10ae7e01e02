"""What the user asked for: a job file or its keys, a cluster, flags and arguments."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hpckit.config import clusters, document, layers, schema
from hpckit.config.document import Node, Scalar, Where
from hpckit.config.job import JOB_FILE, OVERRIDES
from hpckit.config.kinds import text_of
from hpckit.config.profile import Profile
from hpckit.config.schema import Problems, Tree
from hpckit.errors import InputError


@dataclass(frozen=True)
class Request:
    profile: Profile
    # The weakest first. The first holds only what goes without saying; the profile's defaults follow it.
    layers: tuple[Tree, ...]
    args: tuple[str, ...] = ()
    source: str = "job"

    def overridden(self, overrides: Mapping[str, object], problems: Problems) -> Request:
        """This request under `--set` flags. They can change a param or a step, but not invent one."""
        declared = schema.merge(self.profile.defaults, layers.stack(self.layers))
        steps = {name: step for name, step in (declared.get("steps") or {}).items() if step is not None}
        params = {name for part in (declared, *steps.values()) for name in part.get("params") or {}}
        flags = [layers.from_flag(key, value, problems) for key, value in overrides.items()]
        for flag in flags:
            own_steps = flag.get("steps") or {}
            own_params = [name for part in (flag, *own_steps.values()) for name in (part or {}).get("params") or {}]
            for section, names, known in (
                ("steps", own_steps, list(steps)),
                ("params", own_params, sorted(params)),
            ):
                for name in set(names).difference(known):
                    guess = schema.nearest(name, known)
                    fix = f"did you mean {section}.{guess}?" if guess else f"declare it under `{section}` first"
                    problems.add(Where("--set"), f"{section}.{name}", f"{self.source} doesn't have it", fix)
        return replace(self, layers=(*self.layers, *flags))


def read(
    job: Node,
    *,
    cluster: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, object] | None = None,
    args: Sequence[str] = (),
) -> Request:
    """Check a job file's document and the flags that go with it. All their errors are raised at once."""
    problems = Problems()
    tree = schema.read(JOB_FILE, job, problems)
    named = tree.pop("cluster", None)
    try:
        profile = clusters.load(cluster or (named and named.value))
    except InputError as error:
        if named and not cluster and error.problem.startswith("there is no"):
            problems.add(named.where, "cluster", error.problem, error.fix)
        problems.check()
        raise
    tree.pop("version", None)
    entries = tree.pop("clusters", None) or {}
    stem = re.sub(r"[^\w .+@=,-]", "_", Path(job.where.source).stem)[:100].strip() or "job"
    implied = schema.load(OVERRIDES, {"name": stem, "code": "."}, job.where._replace(line=None))
    own = [entries[name] for name in profile.lineage if entries.get(name)]
    words = tuple(_argument(word, problems) for word in args)
    request = Request(profile, (implied, tree, *own), words, job.where.source).overridden(overrides or {}, problems)
    problems.check()
    return request


def job_document(job: str | os.PathLike[str] | Mapping[str, object]) -> Node:
    if isinstance(job, Mapping):
        return document.from_data(dict(job), Where("job"))
    return document.read(Path(job))


def _argument(word: str, problems: Problems) -> str:
    try:
        return text_of(Scalar(str(word), Where("--")))
    except InputError as error:
        problems.add(Where("--"), ascii(word), error.problem)
        return ""
