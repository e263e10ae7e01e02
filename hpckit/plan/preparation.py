"""What `environment.prepare` runs, how often for a sweep, and where it can't run at all."""

import re
from collections.abc import Iterator
from itertools import islice, product

from hpckit import registry
from hpckit.config import params
from hpckit.config.profile import Profile
from hpckit.plan.steps import Problem, Step

MOST_VARIANTS = 100


def variants(step: Step, text: str) -> list[dict[str, str]]:
    """The step's params, once for each set of values that the sweep gives to those that `text` uses.

    The other swept names are left out: no one point's value stands for all. The list ends just past MOST_VARIANTS.
    """
    if not (sweep := step.sweep):
        return [step.params]
    used = used_names(step, text)
    names = [name for name in sweep.names if params.spelling(name) in used]
    chosen = dict.fromkeys(tuple((step.params | point).get(name, "") for name in names) for point in sweep.chosen)
    sets = chosen or product(*(dict.fromkeys(sweep.grid[name]) for name in names))
    fixed = {name: value for name, value in step.params.items() if name not in sweep.names}
    return [fixed | dict(zip(names, values, strict=True)) for values in islice(sets, MOST_VARIANTS + 1)]


def used_names(step: Step, text: str) -> set[str]:
    """The variables that `text` names, or reaches through the job's `variables`."""
    used = names_in(text)
    for name, value in reversed(step.environment.variables.items()):
        used |= names_in(value) if name in used else set()
    return used


def names_in(text: str) -> set[str]:
    return set(re.findall(r"\$\{?([A-Za-z_]\w*)", text, re.ASCII))


def whole_text(step: Step) -> str:
    """All that decides what the lines do."""
    environment = step.environment
    places = [environment.container, environment.venv, environment.conda, *environment.modules, *environment.binds]
    return "\n".join([*environment.prepare, *filter(None, places)])


def shell_text(step: Step) -> str:
    entries = step.environment.prepare
    split_here_document = any(re.search(r"(?<!<)<<(?!<)", entry) and "\n" not in entry for entry in entries)
    return "\n".join(entries if split_here_document else map(_checked, entries))


def _checked(entry: str) -> str:
    """`set -e` overlooks a failure in front of &&."""
    is_whole_chain = "&&" in entry and not entry.rstrip().endswith(("\\", "&&", "|"))
    return f'{entry}\n(exit "$?")' if is_whole_chain else entry


def problems(step: Step, profile: Profile) -> Iterator[Problem]:
    if not step.environment.prepare:
        return
    key, instead = "environment.prepare", "move the lines to environment.setup"
    if "backend" in registry.get(profile.scheduler).parts:
        fix = f"{instead}, under `clusters: {{{profile.name}: ...}}` with `prepare: null`"
        yield Problem(key, f"{profile.name} can't honour it: there is no login node", fix)
    elif step.environment.is_built and profile.install_on == "job":
        problem = f"{profile.name} builds environments in the job (install_on), so the login node has none to run it in"
        yield Problem(key, problem, instead)
    elif len(variants(step, whole_text(step))) > MOST_VARIANTS:
        problem = f"would run once for each set of the swept values that it uses, and there are over {MOST_VARIANTS}"
        yield Problem(key, problem, instead)
