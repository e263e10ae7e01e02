"""Where a directive and a key ask for the same thing, one of them gives way.

The stronger layer wins, and within one layer the directive does. What a directive asks for then counts like a key:
for the launcher, the time limit and the choice of partition.

Directives come from the profile's rules, the job and the profile itself, the weakest first. They add up, and of two
that set the same option the stronger stays.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Protocol

from hpckit.config import schema
from hpckit.config.job import Resources
from hpckit.config.profile import Partition, Profile
from hpckit.config.schema import Tree, Value
from hpckit.errors import InputError
from hpckit.plan.steps import Demand, Problem, Step

# A launcher counts its ranks by these, so they outlast a directive whose own count hpckit can't read.
_SHAPE = ("nodes", "tasks", "tasks_per_node", "gpus", "gpus_per_node")
# Not the user's: the implied keys and the profile's defaults, each with its entry for the step, and then the rules.
SITE_LAYERS = 5
_HOLDS = "those always hold: `hpckit clusters show` lists them"


class Claim(NamedTuple):
    """What one option asks for, in the names of `resources`."""

    text: str  # As a warning names it.
    replaces: Sequence[str] = ()  # Keys that can't stand beside it.
    values: Mapping[str, object] = MappingProxyType({})  # Keys that say the same. Only those it replaces are set.
    overlaps: Sequence[str] = ()  # Keys that stand beside it, unless they are stronger or only the profile's.
    outranks: Sequence[str] = ()  # Keys that stand beside it, unless they are only the profile's.
    restates: bool = False  # The keys say all of it, so the option itself is left out.


class DirectiveReader(Protocol):
    """The part of a scheduler's dialect that planning needs, above all to understand its directives."""

    name: str
    enforces_time: ClassVar[bool]
    spreads_points: ClassVar[bool]

    def claims(self, step: Step, profile: Profile) -> list[Claim]: ...

    def demand(self, step: Step, profile: Profile, partition: Partition) -> Demand: ...

    def without(self, step: Step, lost: Sequence[Claim]) -> tuple[str, ...]: ...

    def overlaid(self, weak: Sequence[str], strong: Sequence[str]) -> tuple[tuple[str, ...], list[str]]: ...

    def joinable(self, entries: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]: ...


def settle(
    step: Step, tree: Tree, layers: Sequence[Tree], of_rules: Sequence[Value], profile: Profile, reader: DirectiveReader
) -> tuple[Step, set[str], list[Problem]]:
    """Gives the step, the resources that come from directives, and the clashes. `tree` merges the step's `layers`."""
    key = f"directives.{reader.name}"
    problems = [
        Problem(
            f"directives.{name}", f"{profile.name} doesn't run {name}, so these don't carry over: {text}", None, True
        )
        for name, passed in step.directives.items()
        if reader.name not in step.directives and (text := ", ".join(passed))
    ]
    given, held = step.directives.get(reader.name, ()), profile.directives.get(reader.name, ())
    if not (given or held or of_rules):
        return step, set(), problems

    def having(entries: Sequence[str]) -> Step:
        return replace(step, directives={**step.directives, reader.name: tuple(entries)})

    try:
        ruled: tuple[str, ...] = ()
        joined, held = reader.joinable(held)
        for value in of_rules:
            joining, rest = reader.joinable(value.value)
            joined, ruled = (*joined, *joining), (*reader.overlaid(ruled, rest)[0], *rest)
        given, lost = reader.overlaid(given, held)
        ruled = reader.overlaid(ruled, (*given, *held))[0]
        groups = ((ruled, SITE_LAYERS - 1), (given, _strength(layers, key)), (held, len(layers)))
        strengths = {claim.text: rank for group, rank in groups for claim in reader.claims(having(group), profile)}
        step = replace(having((*held, *ruled, *given)), joined_directives=joined)
        claims = [(claim, strengths.get(claim.text, groups[1][1])) for claim in reader.claims(step, profile)]
    except InputError as error:
        return replace(step, directives={}), set(), [Problem(key, error.problem, error.fix)]
    problems += [Problem(key, f"{text} gives way to a directive of the profile", _HOLDS, True) for text in lost]
    step, marked, clashes = _against_keys(step, tree, layers, claims, reader)
    return step, marked, [*problems, *clashes]


def _strength(layers: Sequence[Tree], dotted: str) -> int:
    return max((number for number, layer in enumerate(layers) if schema.find(layer, dotted)), default=-1)


def _against_keys(
    step: Step, tree: Tree, layers: Sequence[Tree], claims: Sequence[tuple[Claim, int]], reader: DirectiveReader
) -> tuple[Step, set[str], list[Problem]]:
    """Each claim comes with the number of its layer."""
    key = f"directives.{reader.name}"
    asked, blank = step.resources, Resources()
    keys = {name: f"resources.{name}" for name in vars(asked)}
    given = {name: _strength(layers, dotted) for name, dotted in keys.items() if schema.find(tree, dotted)}
    changes: dict[str, Any] = {}
    directed: dict[str, Any] = {}
    marked: set[str] = set()
    lost, problems = [], []
    for claim, own in claims:
        contested = [name for name in (*claim.replaces, *claim.overlaps) if name in given]
        differing = [name for name in contested if getattr(asked, name) != claim.values.get(name)]
        if stronger := [name for name in differing if given[name] > own]:
            lost.append(claim)
            changes |= _unopposed(claim, stronger)
            if own >= SITE_LAYERS:
                problems.append(Problem(key, f"{claim.text} gives way to resources.{stronger[0]}", warning=True))
            continue
        lost += [claim] if claim.restates else []
        directed |= {name: value for name, value in claim.values.items() if name in claim.replaces}
        marked |= set(claim.values)
        for name in (*differing, *(name for name in claim.outranks if name in given)):
            if given[name] < SITE_LAYERS <= own:
                changes[name] = getattr(blank, name)
            elif name in claim.replaces:
                changes |= {} if name in _SHAPE and not _has_count(claim, name) else {name: getattr(blank, name)}
                problem = f"gives way to the directive {claim.text}"
                fix = f"it is the profile's, and {_HOLDS}" if own == len(layers) else "keep one of the two"
                problems.append(Problem(f"resources.{name}", problem, fix, warning=True))
    directives = {**step.directives, reader.name: reader.without(step, lost)}
    resources = replace(asked, **(changes | directed))
    return replace(step, resources=resources, directives=directives), marked, problems


def _has_count(claim: Claim, name: str) -> bool:
    """Whether the claim's own value can take this key's place: tasks for tasks_per_node, say."""
    return any(other in _SHAPE and other.partition("_")[0] == name.partition("_")[0] for other in claim.values)


def _unopposed(claim: Claim, stronger: Sequence[str]) -> dict[str, object]:
    """One option names both the GPUs' count and their model. A key that beats one half leaves the other."""
    if "gpu_type" not in claim.replaces:
        return {}
    if "gpu_type" not in stronger:
        return {"gpu_type": model} if (model := claim.values.get("gpu_type")) else {}
    return {name: claim.values.get(name) for name in claim.replaces if name != "gpu_type" and len(stronger) == 1}
