"""Merges a request's layers into steps, and refuses what the site can't honour."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from hpckit import shell
from hpckit.config import layers, schema
from hpckit.config.job import OVERRIDES, Code, JobSettings
from hpckit.config.profile import Profile
from hpckit.config.request import Request
from hpckit.config.schema import Problems, Section, Tree
from hpckit.config.schema.yaml_reader import Where
from hpckit.errors import InputError
from hpckit.plan import allocations, checks, directives, in_place, merging, packing, param_paths, rules
from hpckit.plan.steps import ONLY_STEP, Plan, Problem, Step

_WHOLE = Section(JobSettings)


def make_plan(
    request: Request, site_problems: Callable[[Step, Profile], Iterable[Problem]], reader: directives.DirectiveReader
) -> Plan:
    """`site_problems` says what the site's scheduler has against a step, and `reader` what its directives ask for."""
    profile = request.profile
    site_setup = schema.find(profile.defaults, "environment.setup")
    defaults = schema.merge(profile.defaults, {"environment": {"setup": None}} if site_setup else {})
    stack = [request.layers[0], defaults, *request.layers[1:]]
    top = layers.stack(layers.with_script_keys(stack))
    whole: JobSettings = _WHOLE.build(top)
    name, declared = whole.name or "job", whole.steps

    problems, warnings = Problems(), Problems()
    in_place.check(request, top, problems)
    steps: dict[str, Step] = {}
    explanations: dict[str, tuple[str, ...]] = {}
    inherited: dict[str, Mapping[str, object]] = {}
    for step_name in declared or [ONLY_STEP]:
        parts = layers.of_step(stack, step_name)
        identity = Step(
            name=step_name,
            title=f"{name}.{step_name}" if declared else name,
            args=request.args,
            site_setup=(*profile.setup, *(site_setup.value if site_setup else ())),
            points_left=request.points_left.get(step_name),
        )
        (step, tree, found, effects, _), inherited[step_name] = _merged(identity, parts, request, reader)
        step = replace(step, chdir=whole.chdir.path) if whole.chdir else step
        if not any(problem.key == "sweep" for problem in found):  # Else it may be too large to count.
            found += [*site_problems(step, profile), *_unknown_needs(step, list(declared)), *in_place.problems(step)]
        found += allocations.of_shared_id(step, request.allocation.id) if request.allocation else ()
        if all(problem.warning for problem in found):
            explanations[step_name] = tuple(rules.explanation(effects, tree, step, reader))
        for key, problem, fix, warning in found:
            value = schema.find(tree, key)
            if warning and effects.alone_gives(key, value):
                continue
            where = value.where if value else Where(request.source)
            own = declared and (not value or schema.find(declared[step_name], key) == value)
            (warnings if warning else problems).add(where, f"steps.{step_name}.{key}" if own else key, problem, fix)
        steps[step_name] = step
    if unused := checks.unused_arguments(list(steps.values()), request.args):
        problem = f"never uses the arguments {shell.join(unused)}"
        command = schema.find(top, "command")
        problems.add(command.where if command else Where(request.source), "command", problem, 'add "$@" to it')
    inputs, with_inputs = param_paths.inputs(whole.inputs, list(steps.values()), request, problems)
    steps = {step.name: step for step in with_inputs}
    problems.check()
    _check_job_count(steps.values(), request)
    ordered = _in_order(steps, declared)
    code = Code(root=False) if whole.chdir else whole.code
    if any(inherited.values()):  # They are stored with the run, so that a resume in the queue asks for them too.
        keys = {step: {"resources": resources} for step, resources in inherited.items()}
        request = request.with_layer({"steps": keys} if declared else keys[ONLY_STEP])
    return Plan(request, name, ordered, code, inputs, tuple(warnings.found), explanations, whole.tags, whole.note)


def _merged(
    blank: Step, parts: Sequence[Tree], request: Request, reader: directives.DirectiveReader
) -> tuple[merging.Merged, Mapping[str, object]]:
    """A step as its job will be, and the resources that it takes from the allocation that it runs in."""
    profile, allocation = request.profile, request.allocation
    inherited: Mapping[str, object] = {}

    def merge(resources: Mapping[str, object], where: Where | None = None) -> merging.Merged:
        keys = {**inherited, **resources}
        above = [schema.load(OVERRIDES, {"resources": keys}, where or Where(request.source))] if keys else []
        return merging.merge(blank, parts[:4], [*parts[4:], *above], profile, reader, queued=not allocation)

    merged = merge({})
    said, held = merged.said, allocation and allocation.resources
    if held and (inherited := allocations.inherited(merged.step, said, held)):
        merged = merge({})
    if merged.step.sweep and not any(problem.key == "sweep" for problem in merged.problems):
        room = packing.Room(reader.spreads_points and not allocation, reader.enforces_time and not allocation)
        if merged.step.points_at_once > 1:
            merged = packing.pack(merged, partial(merge, where=merged.tree["points_at_once"].where), profile, room)
        elif packing.is_auto(merged.tree):
            merged = packing.in_turn(merged, partial(merge, where=merged.tree["points_per_job"].where), profile, room)
    if allocation and held:
        step, misfits = allocations.fitted(merged.step, said, allocation.id, held, profile)
        merged = merged._replace(step=step, problems=[*merged.problems, *misfits])
    return merged, inherited


def _unknown_needs(step: Step, names: list[str]) -> Iterator[Problem]:
    for key, needs in (("needs", step.needs), ("needs_end", step.needs_end)):
        for need in needs:
            if need not in names:
                fix = schema.did_you_mean(need, names) or f"the steps are {', '.join(names)}"
                yield Problem(key, f"there is no step called {need}", fix)
    for need in set(step.needs) & set(step.needs_end):
        yield Problem("needs_end", f"{need} is under `needs` too, so it has to complete", "keep one of the two")


def _in_order(steps: dict[str, Step], trees: dict[str, Tree]) -> tuple[Step, ...]:
    earlier = {name: (*step.needs, *step.needs_end) for name, step in steps.items()}
    if len(steps) == 1 and not any(earlier.values()):
        return tuple(steps.values())
    import graphlib

    try:
        names = graphlib.TopologicalSorter(earlier).static_order()
        return tuple(steps[name] for name in names)
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        where = trees[cycle[0]]["needs" if cycle[1] in steps[cycle[0]].needs else "needs_end"].where
        raise InputError(f"{where}: the steps form a cycle: {' needs '.join(cycle)}", "remove one of these") from None


def _check_job_count(steps: Iterable[Step], request: Request) -> None:
    steps, most = list(steps), request.profile.max_jobs
    count = sum(step.job_count for step in steps)
    if not most or count <= most or request.allocation:
        return
    swept = [step.point_count for step in steps if step.sweep]
    room = most - sum(step.job_count for step in steps if not step.sweep) - max(len(swept) - 1, 0)
    fix = f"set `points_per_job: {-(-sum(swept) // room)}`" if swept and room > 0 else "split it into several runs"
    problem = f"{count:,} jobs are more than the {most} that {request.profile.name} takes"
    raise InputError(f"{request.source}: {problem}", fix)
