"""The lines that give a point its arguments, under `params_as`, and its own inputs."""

import re
from collections.abc import Iterator, Sequence

from hpckit import shell
from hpckit.config import params
from hpckit.plan import arguments
from hpckit.plan.steps import Step

ARRAY = '"${hpckit_params[@]}"'


def argument_lines(step: Step) -> Iterator[str]:
    """They fill the array. The swept variables are set by then."""
    if not step.passes_params:
        return
    swept = step.sweep.names if step.sweep else []
    lines: list[list[str] | str] = [[]]  # A list holds the elements of one assignment.
    for name in step.param_names:
        if name not in swept:
            elements = list(map(_element, arguments.words(step, name, step.params[name])))
        elif not (elements := _by_variable(step, name)):
            lines += _by_point(step, name)
            continue
        if isinstance(lines[-1], list):
            lines[-1] += elements
        else:
            lines.append(elements)
    for number, line in enumerate(lines):
        yield line if isinstance(line, str) else f"hpckit_params{'+=' if number else '='}({' '.join(line)})"


def input_lines(step: Step) -> Iterator[str]:
    """The calls of `hpckit_input`, which point_inputs.sh.j2 defines."""
    for name, places in step.point_inputs.items():
        yield from _case("$HPCKIT_POINT", [f"hpckit_input {shell.join([name, place])}" for place in places])


def _by_variable(step: Step, name: str) -> list[str]:
    """The elements, if each value stands in its words as it is. Otherwise none."""

    def shape(value: str) -> list[str]:
        return [f"{name}={value}"] if step.params_as == "hydra" else [f"--{name}", value]

    variable = params.variable(name)
    if not variable or any(arguments.words(step, name, value) != shape(value) for value in step.values_of(name)):
        return []
    return [f'"{word}"' if "$" in word else word for word in shape(f"${variable}")]


def _by_point(step: Step, name: str) -> Iterator[str]:
    sweep = step.sweep
    assert sweep
    if sweep.grid:
        values: Sequence[str] = sweep.grid[name]
        selector = f"$((HPCKIT_POINT / {sweep.stride(name)} % {len(values)}))"
    else:
        values, selector = [point.get(name, step.params.get(name, "")) for point in sweep.chosen], "$HPCKIT_POINT"
    words = (" ".join(map(_element, arguments.words(step, name, value))) for value in values)
    return _case(selector, [f"hpckit_params+=({each})" for each in words])


def _case(selector: str, commands: Sequence[str]) -> Iterator[str]:
    numbers: dict[str, list[str]] = {}
    for number, command in enumerate(commands):
        numbers.setdefault(command, []).append(str(number))
    yield f"case {selector} in"
    yield from (f"  {'|'.join(each)}) {command} ;;" for command, each in numbers.items())
    yield "esac"


def _element(word: str) -> str:
    """shellcheck takes a bare `=` or comma in an array for a mistake."""
    return f"'{word}'" if shell.quote(word) == word and re.search(r"[=,]", word) else shell.quote(word)
