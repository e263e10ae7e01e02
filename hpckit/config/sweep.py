"""The points of a sweep. A grid is never built: a point's values follow from its number."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

from hpckit.config import params, sampling
from hpckit.config.schema import Kind, Leaf, Problems, Table, Tree, Value
from hpckit.config.schema.fields import text_of
from hpckit.config.schema.yaml_reader import Mapping, Node, Scalar, Sequence
from hpckit.config.units import MAX_POINTS
from hpckit.errors import InputError

MOST_PATTERNS = 1000


@dataclass(frozen=True)
class Sweep:
    grid: dict[str, tuple[str, ...]] = field(default_factory=dict)  # The last axis varies fastest.
    chosen: tuple[dict[str, str], ...] = ()
    # All axes, if one is a distribution. The planner draws `chosen` from them.
    undrawn: dict[str, sampling.Axis] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.chosen) or math.prod(map(len, self.grid.values()))

    @property
    def names(self) -> list[str]:
        return list(self.grid) or list({name: None for point in self.chosen for name in point})

    def stride(self, name: str) -> int:
        """How many points pass before this axis takes its next value."""
        later = list(self.grid)[list(self.grid).index(name) + 1 :]
        return math.prod(len(self.grid[axis]) for axis in later)

    def values(self, point: int) -> dict[str, str]:
        if self.chosen:
            return self.chosen[point]
        found = {}
        for name, axis in reversed(self.grid.items()):
            point, position = divmod(point, len(axis))
            found[name] = axis[position]
        return dict(reversed(found.items()))

    def patterns(self, templates: Iterable[str]) -> tuple[str, ...]:
        """The patterns of all points. Where one would give too many, a wildcard stands for its values."""
        found: list[str] = []
        for template in templates:
            names = params.references(template, self.names) if "$" in template else []
            if self.chosen and names:
                sets: Iterable[tuple[str, ...]] = {tuple(each.get(n, "") for n in names): None for each in self.chosen}
            else:
                sets = product(*(dict.fromkeys(self.grid[name]) for name in names))
            if len(some := list(islice(sets, MOST_PATTERNS + 1))) <= MOST_PATTERNS:
                found += [params.patterns([template], dict(zip(names, each, strict=True)))[0] for each in some]
            elif not template.startswith("!"):
                found.append(params.substituted(template, dict.fromkeys(names, "*")))
        return tuple(found)


def _axis(node: Node) -> sampling.Axis:
    if isinstance(node, Mapping):
        return sampling.distribution(node)
    if isinstance(node, Sequence):
        values = tuple(map(params.value_of, node.items))
    elif match := re.fullmatch(r"(-?\d{1,18}) ?\.\. ?(-?\d{1,18})", text_of(node), re.ASCII):
        span = range(int(match[1]), int(match[2]) + 1)
        if len(span) > MAX_POINTS:
            raise InputError(f"{len(span):,} points are more than the {MAX_POINTS:,} that one run can hold")
        width = len(match[1]) if re.fullmatch(r"0\d+", match[1]) else 0
        values = tuple(str(number).zfill(width) for number in span)
    elif isinstance(node, Scalar) and re.search(r",|\.\.|^\d+-\d+$", node.text):
        raise InputError(f'"{node.text}" could be one value or several', "write [a, b], a range 0..4, or [one]")
    else:
        values = (text_of(node),)
    if not values:
        raise InputError("has no values", "write a list such as [a, b], or a rising range such as 0..4")
    return values


def _chosen(node: Node) -> tuple[dict[str, str], ...]:
    points = []
    for item in map(params.flattened, node.items) if isinstance(node, Sequence) else ():
        if not isinstance(item, Mapping) or not item.pairs:
            break
        points.append({params.check_name(name.text): params.value_of(value) for name, value in item.pairs})
        if len(points[-1]) < len(item.pairs):
            raise InputError(f"the point at {item.where} gives a name twice")
    else:
        if points:
            return tuple(points)
    raise InputError("expected a grid or a list of points", "write {seed: 0..4}, or [{lr: 0.1}, {lr: 0.2}]")


class SweepKind(Kind):
    _grid = Table(Leaf(_axis, params.VALUE.schema), params.check_name)
    _points = Leaf(_chosen, {"type": "array", "items": {"type": "object"}})

    def read(self, node: Node, key: str, problems: Problems) -> Value | Tree | None:
        node = params.flattened(node, sampling.is_meant)
        return (self._grid if isinstance(node, Mapping) else self._points).read(node, key, problems)

    def child(self, name: str) -> Kind:
        return self._grid.values

    def build(self, tree: Any) -> Sweep | None:
        if isinstance(tree, Value):
            return Sweep(chosen=tree.value)
        grid = self._grid.build(tree)
        if any(isinstance(axis, sampling.Distribution) for axis in grid.values()):
            return Sweep(undrawn=grid)
        return Sweep(grid) if grid else None

    def json_schema(self) -> dict[str, Any]:
        return {"anyOf": [self._grid.json_schema(), self._points.schema]}
