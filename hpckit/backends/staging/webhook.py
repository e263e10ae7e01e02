"""What a job needs to post to its run's webhook. runtime/webhook/ reads it."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from hpckit import schedulers
from hpckit.backends.base import SubmitRequest
from hpckit.diagnosis import failures, rules
from hpckit.plan.notices import WEBHOOK_SECRET, Webhook
from hpckit.plan.steps import Step
from hpckit.records import Job
from hpckit.runtime import protocol, webhook
from hpckit.states import State

_LOG_BYTES = 256 << 10


def commands(request: SubmitRequest) -> list[str]:
    """Where hpckit runs on the cluster itself, the job would inherit the variable."""
    hook = _of_job(request)
    return [f"unset {hook.variable}", 'mkdir -p "$home/notices" || no_room'] if hook else []


def secrets_line(request: SubmitRequest) -> str:
    """A comment, so that the job's shell passes over it."""
    others = dict(request.secrets)
    url = others.pop(WEBHOOK_SECRET, None)
    return f"#{json.dumps({'url': url, 'secrets': list(others.values())})}\n" if url else ""


def settings(step: Step, request: SubmitRequest) -> dict[str, str | int]:
    hook = _of_job(request)
    return {
        "webhook_variable": hook.variable if hook else "",
        "posts_begin": bool(hook and "begin" in hook.when),
        "posts_end": bool(hook and {"end", "fail"} & set(hook.when)),
        "step_jobs": len(_jobs(step, request)) if hook else 0,
    }


def files(request: SubmitRequest) -> Iterator[tuple[str, str]]:
    if not (hook := _of_job(request)):
        return
    record, profile = request.record, request.plan.profile
    dialect, slots = schedulers.dialect(profile.scheduler), record.array_slots()
    earlier = (
        job for job in record.jobs if job.key not in slots or slots[job.key].submission < request.submission.number
    )
    variables = {name: value for step in request.plan.steps for name, value in step.environment.variables.items()}
    facts = {
        "run": record.id,
        "name": record.name,
        "cluster": profile.name,
        "when": hook.when,
        "steps": [_step(step, request) for step in request.plan.steps],
        "earlier": Counter(job.state.value for job in earlier),
        "endings": list(protocol.ENDINGS),
        "kill_messages": dict(dialect.kill_messages),
        "cancel_message": dialect.cancel_message,
        "rules": {section: rules.as_data(profile.scheduler, section) for section in ("log", "exit_code")},
        "log_bytes": _LOG_BYTES,
        "proxies": {
            name: text for name, text in variables.items() if name.lower().endswith("_proxy") and "$" not in text
        },
    }
    yield "webhook.json", json.dumps(facts)
    yield "webhook.py", webhook.program()


def _of_job(request: SubmitRequest) -> Webhook | None:
    return Webhook.of(request.plan) if WEBHOOK_SECRET in request.secrets else None


def _jobs(step: Step, request: SubmitRequest) -> dict[str, list[int]]:
    """The points of each, by the file that the scheduler writes its output to."""
    batches = ((number, batch) for number, batch in enumerate(request.submission.batches) if batch.step == step.name)
    return {f"{number}/{index}.out": list(points) for number, batch in batches for index, points in batch.slots()}


def _step(step: Step, request: SubmitRequest) -> dict[str, Any]:
    def cause(state: State) -> str:
        job, scheduler = Job(step=step.name, state=state), request.plan.profile.scheduler
        return failures.explain(failures.Failure(scheduler, "", "", job, step.as_point.resources, "", "", "")).cause

    names = [step.name] if len(request.plan.steps) > 1 or not step.is_array else []
    return {
        "name": step.name,
        "needs": list(step.needs),
        "jobs": _jobs(step, request),
        "part": "/".join([*names, "{}"] if step.is_array else names),
        "causes": {state.value: cause(state) for state in (State.TIMEOUT, State.OUT_OF_MEMORY, State.PREEMPTED)},
    }
