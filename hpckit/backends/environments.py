"""Has the venvs that `environment.install` asks for built. runtime/build_venv.py does the work on the cluster."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from hpckit import feedback, script, shell
from hpckit.backends.base import Order
from hpckit.plan.steps import Step

_SECONDS_OF_SILENCE = 10


def files(order: Order) -> Iterator[tuple[str, str]]:
    """What the submission's folder needs for it."""
    if _installing(order):
        yield "build_venv.py", shell.source("backends/runtime/build_venv.py")
    for step in _built_on_login(order):
        # A script of its own, so that nothing of the job can ever run on the login node.
        environment = replace(step.environment, variables={}, secrets=(), setup=(), after=())
        idle = replace(step, command=":", args=(), launcher="none", sweep=None, environment=environment)
        yield f"{step.name}.venv.sh", script.render(idle, order.plan.profile)


def preparation(order: Order) -> str:
    """Shell that runs on the login node once the code is unpacked, and before anything is queued."""
    interpreter = shell.join(order.plan.profile.shell.split())
    lines = [f"build_venv {step.name} {interpreter}" for step in _built_on_login(order)]
    return "\n".join([shell.source("backends/environments.sh"), *lines]) if lines else ""


@contextmanager
def explaining_the_wait(order: Order) -> Iterator[None]:
    """Only the cluster knows whether it has the venv, and it says nothing before it is done."""
    words = "Waiting for the cluster. If the venv has to be built first, that can take minutes."
    timer = threading.Timer(_SECONDS_OF_SILENCE, feedback.note, [words])
    if _built_on_login(order):
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _installing(order: Order) -> list[Step]:
    submitted = {batch.step for batch in order.submission.batches}
    return [step for step in order.plan.steps if step.environment.install and step.name in submitted]


def _built_on_login(order: Order) -> list[Step]:
    return _installing(order) if order.plan.profile.install_on == "login" else []
