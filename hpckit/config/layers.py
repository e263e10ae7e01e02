"""The layers that a job is made of, and how a stronger one overrides a weaker."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from hpckit.config import params, sampling, schema
from hpckit.config.job import OVERRIDES
from hpckit.config.schema import Kind, Leaf, Problems, Section, Table, Tree, yaml_reader
from hpckit.config.schema.fields import TEXT
from hpckit.config.schema.yaml_reader import Mapping, Node, Scalar, Where
from hpckit.config.sweep import SweepKind
from hpckit.errors import InputError

# Two ways to ask for one thing. Across layers, the stronger displaces the weaker.
RIVALS = (
    ("resources.gpus", "resources.gpus_per_node"),
    ("resources.memory", "resources.memory_per_cpu"),
    ("resources.cpus_per_task", "resources.cpus_per_gpu"),
    ("resources.tasks", "resources.tasks_per_node"),
    ("resources.image", "resources.image_family"),
    ("environment.venv", "environment.conda"),
    ("environment.venv", "environment.container"),
    ("environment.venv", "environment.install"),
    ("environment.conda", "environment.container"),
    ("environment.container", "environment.install"),
    ("environment.container", "environment.python"),
    ("environment.install.requirements", "environment.install.project"),
    ("sweep", "array"),
    ("sweep_file", "array"),
    ("command", "script"),
)


def stack(layers: Iterable[Tree]) -> Tree:
    """One tree from many, the weakest first."""
    merged: Tree = {}
    for layer in layers:
        for pair in RIVALS:
            for given, rival in (pair, pair[::-1]):
                if schema.find(layer, given) and schema.find(merged, rival):
                    merged = schema.merge(merged, _unset(rival))
        merged = schema.merge(merged, layer)
    return merged


def of_step(layers: Iterable[Tree], step: str | None) -> list[Tree]:
    """What holds for a step, the weakest first: each layer, and then its entry for the step. Stored JSON will do."""
    return [part for layer in layers for part in (layer, (layer.get("steps") or {}).get(step) or {})]


def with_script_keys(layers: Sequence[Tree]) -> list[Tree]:
    """With the directives of the script that counts as a layer, just under the one that names it."""
    last = max((number for number, layer in enumerate(layers) if "script" in layer), default=None)
    if last is None or not (found := layers[last]["script"]) or not found.value.keys:
        return list(layers)
    keys, beside = schema.checked(OVERRIDES, found.value.keys), layers[last]
    if "command" in keys and not beside.get("command"):  # The script had to be converted.
        beside = {name: item for name, item in beside.items() if name != "script"}
    return [*layers[:last], keys, beside, *layers[last + 1 :]]


def from_flag(dotted: str, value: object, problems: Problems, *, takes_list: bool = False) -> Tree:
    """The layer that `--set dotted=value` stands for. A param's value is text, unless it `takes_list`."""
    where = Where("--set")
    names, kind = _split(dotted)
    node: Node = (
        Scalar(value, where, value == "null") if isinstance(value, str) else yaml_reader.from_data(value, where)
    )
    openers = ("[",) if takes_list else () if kind in (TEXT, params.VALUE) else ("[", "{")
    if isinstance(value, str) and value.startswith(openers):
        with suppress(InputError):  # Then it is text, such as the command `[ -f x ] || make`.
            node = yaml_reader.from_data(yaml_reader.to_data(yaml_reader.parse(value, where)), where)
    for name in reversed(names):
        node = Mapping([(Scalar(name, where), node)], where)
    return schema.read(OVERRIDES, node, problems)


def _split(dotted: str) -> tuple[list[str], Kind | None]:
    """The keys in a dotted name. One that the user chose may hold dots itself: `inputs.vae.h5`."""
    names: list[str] = []
    kind: Kind | None = OVERRIDES
    while dotted:
        whole = isinstance(kind, Table) and isinstance(kind.values, Leaf)
        whole |= isinstance(kind, SweepKind) and dotted.rpartition(".")[2] not in sampling.KINDS
        name, _, dotted = (dotted, "", "") if whole else dotted.partition(".")
        if isinstance(kind, Table) and isinstance(kind.values, Section) and kind.values.shorthand:
            while dotted and not kind.values.child(dotted):
                piece, _, dotted = dotted.partition(".")
                name += f".{piece}"
        names.append(name)
        kind = kind.child(name) if kind else None
    return names, kind


def _unset(dotted: str) -> Tree:
    name, _, rest = dotted.partition(".")
    return {name: _unset(rest) if rest else None}


def dotted_items(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values of nested mappings, by their dotted names."""
    for name, value in data.items():
        yield from dotted_items(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def non_empty(keys: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keys.items() if value}
