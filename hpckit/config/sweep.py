"""The points of a sweep. A grid is never built: a point's values follow from its number."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from hpckit.config.schema import Kind, Leaf, Problems, Table, Tree, Value
from hpckit.config.schema.fields import TEXTS, text_of
from hpckit.config.schema.yaml_reader import Mapping, Node, Scalar, Sequence
from hpckit.config.units import MAX_POINTS
from hpckit.config.variables import param_name
from hpckit.errors import InputError


@dataclass(frozen=True)
class Sweep:
    grid: dict[str, tuple[str, ...]] = field(default_factory=dict)  # The last axis varies fastest.
    chosen: tuple[dict[str, str], ...] = ()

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


def _axis(node: Node) -> tuple[str, ...]:
    if isinstance(node, Sequence):
        values = tuple(map(text_of, node.items))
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
    for item in node.items if isinstance(node, Sequence) else ():
        if not isinstance(item, Mapping) or not item.pairs:
            break
        points.append({param_name(name.text): text_of(value) for name, value in item.pairs})
        if len(points[-1]) < len(item.pairs):
            raise InputError(f"the point at {item.where} gives a name twice")
    else:
        if points:
            return tuple(points)
    raise InputError("expected a grid or a list of points", "write {seed: 0..4}, or [{lr: 0.1}, {lr: 0.2}]")


class SweepKind(Kind):
    _grid = Table(Leaf(_axis, TEXTS.schema), param_name)
    _points = Leaf(_chosen, {"type": "array", "items": {"type": "object"}})

    def read(self, node: Node, key: str, problems: Problems) -> Value | Tree | None:
        return (self._grid if isinstance(node, Mapping) else self._points).read(node, key, problems)

    def child(self, name: str) -> Kind:
        return self._grid.values

    def build(self, tree: Any) -> Sweep | None:
        if isinstance(tree, Value):
            return Sweep(chosen=tree.value)
        grid = self._grid.build(tree)
        return Sweep(grid) if grid else None

    def json_schema(self) -> dict[str, Any]:
        return {"anyOf": [self._grid.json_schema(), self._points.schema]}
