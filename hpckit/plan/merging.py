"""Makes one step from its layers and the profile's rules and directives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from hpckit.config import layers, schema
from hpckit.config.job import AUTO
from hpckit.config.profile import Profile
from hpckit.config.schema import Section, Tree
from hpckit.errors import InputError
from hpckit.plan import checks, containers, directives, param_paths, points, rules, scripts, sizing
from hpckit.plan.steps import Problem, Step

_STEP = Section(Step)
_NO_KEYS = ("name", "title", "args", "site_setup", "points_left")


class Merged(NamedTuple):
    step: Step
    tree: Tree  # Says where each of its keys comes from.
    problems: list[Problem]
    effects: rules.Effects
    said: set[str]  # The resources that the job itself asks for, by a key or a directive.


def merge(
    blank: Step,
    defaults: Sequence[Tree],
    own: Sequence[Tree],
    profile: Profile,
    reader: directives.DirectiveReader,
    *,
    queued: bool = True,
) -> Merged:
    """`blank` has the step's fields that are no keys. `defaults` and `own` are the site's layers and the job's.

    The site's limits hold only for what is `queued`, and not for a run inside an allocation.
    """
    written, own = own, scripts.with_directives(own, reader)
    own_tree, key = layers.stack(own), f"directives.{reader.name}"

    def under(effects: rules.Effects) -> Merged:
        parts = [*defaults, effects.layer, *own, effects.account_layer]
        tree = effects.added_to(layers.stack(parts), own_tree)
        step: Step = replace(_STEP.build(tree), **{name: getattr(blank, name) for name in _NO_KEYS})
        step = replace(step, points_per_job=1) if step.points_per_job == AUTO else step
        step = scripts.completed(replace(step, shell=_shell(step.shell, profile)), tree, written)
        step, found = points.resolve(step, tree)
        found += param_paths.problems(step)
        step = param_paths.with_patterns(step)
        of_rules = [] if rules.is_unset(own_tree, key) else effects.lists(key)
        step, directed, clashes = directives.settle(step, tree, parts, of_rules, profile, reader)
        resources, demand, excesses = sizing.size(step, profile, directed, reader.demand)
        step = replace(step, demand=demand)
        found += [*checks.problems(step, tree, profile), *containers.problems(step, tree, profile), *clashes]
        found += excesses if queued else sizing.contradictions(resources)
        step = replace(step if step.sweep else replace(step, points_per_job=1, points_at_once=1), resources=resources)
        of_site = [*of_rules, *filter(None, [schema.find(profile.tree, key)])]
        if of_site and not schema.find(tree, key):  # A message about them should name their file.
            tree = schema.merge(tree, {"directives": {reader.name: reduce(schema.joined, of_site)}})
        said = {name for name, value in (own_tree.get("resources") or {}).items() if value is not None}
        return Merged(step, tree, found, effects, said | directed)

    merged = under(rules.apply(profile, own_tree, lambda effects: under(effects).step))
    merged.problems.extend(rules.problems(merged.step, profile, merged.effects, merged.tree) if queued else ())
    merged.problems.extend(_displaced(layers.stack(defaults), own_tree, reader))
    merged.problems.extend(scripts.problems(merged.step))
    return merged


def _shell(named: str, profile: Profile) -> str:
    """A bare name takes what it can from the profile: a site may have its own path, or need a login shell."""
    kind = named.partition(" ")[0]
    if kind not in ("bash", "zsh"):
        return named or profile.shell
    path = profile.shell.removesuffix(" -l").removesuffix(" --login")
    login = named.removeprefix(kind) or profile.shell.removeprefix(path)
    if not path.endswith(kind):
        path = f"/bin/{kind}" if login or kind == "bash" else f"/usr/bin/env {kind}"
    return path + login


def _displaced(defaults: Tree, own: Tree, reader: directives.DirectiveReader) -> Iterator[Problem]:
    """A job's list replaces the profile's default. An empty one says that the user knows."""
    for key in ("environment.modules", f"directives.{reader.name}"):
        default, given = schema.find(defaults, key), schema.find(own, key)
        if not (default and given and given.value):
            continue
        if key == "environment.modules":
            kept = {name.partition("/")[0] for entry in given.value for name in entry.split()}
            lost = [entry for entry in default.value if {name.partition("/")[0] for name in entry.split()} - kept]
        else:
            try:
                lost = [entry for entry in reader.overlaid(default.value, given.value)[0] if entry not in given.value]
            except InputError:
                continue  # The job's own are refused, and a default that is replaced does no harm.
        if lost:
            problem = f"replaces the profile's default, so the job loses {', '.join(lost)}"
            fix = f"list them here too, or move them from {default.where} into a rule, whose lists add to the job's"
            yield Problem(key, problem, fix, warning=True)
