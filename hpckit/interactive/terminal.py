"""A terminal, or one command, inside a job."""

from __future__ import annotations

from collections.abc import Sequence

from hpckit import schedulers, shell
from hpckit.interactive import allocation
from hpckit.interactive.allocation import Wish, in_environment
from hpckit.interactive.visit import Visit
from hpckit.runs.run import Run


def allocate(wish: Wish) -> Run:
    return allocation.submit(allocation.plan(wish.read(), "shell", ("interactive/terminal.sh",), "hold"))


def open_fresh(visit: Visit, words: Sequence[str], *, x11: bool, at_home: bool) -> int:
    """As `open_in`, in a run from `allocate`, which ends when this shell does."""
    visit.service()
    prelude = 'sh -c "echo \\$PPID" >"$HPCKIT_RUN_DIR/service.$HPCKIT_ATTEMPT/guest"\n' + (
        "cd || :\n" if at_home else ""
    )
    return open_in(visit, words, x11=x11, prelude=prelude)


def open_in(visit: Visit, words: Sequence[str], *, x11: bool, prelude: str = "") -> int:
    """Run `words`, or the user's shell. As in `hpckit run`, a single word is shell text."""
    step, profile = visit.step, visit.record.profile
    argv = tuple(words) if len(words) > 1 else ("bash", "-c", *words) if words else ("bash",)
    command = shell.join(argv) if words else '"${SHELL:-bash}"'
    if step.environment.container and not schedulers.dialect(profile).runs_containers:
        command = in_environment(step, profile, argv)
    return visit.inside.terminal(f"{prelude}exec -- {command}", x11=x11)
