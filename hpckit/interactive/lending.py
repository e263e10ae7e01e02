"""Runs a job inside an allocation on the user's own terminal."""

import sys
from contextlib import closing

from hpckit import feedback, shell
from hpckit.errors import InputError
from hpckit.interactive.session import JobSession
from hpckit.runs import ordering, waiting
from hpckit.runs.run import Run, selection_of

_LEND = shell.Program("runtime/calls.sh", "interactive/lend_terminal.sh")


def run_on_terminal(ordered: ordering.RunOrder) -> Run:
    """Gives the run once it is over. It doesn't outlast this command, since it would have no terminal."""
    assert ordered.allocation
    first, *others = ordered.plan.steps
    if others or first.is_array or first.script:
        raise InputError("--pty gives its terminal to one command", "leave out the sweep, array, steps or script")
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("--pty needs a terminal for its input and output", "use --follow")
    if first.retries:
        feedback.warn("with --pty, a command that fails is not retried")
    run = ordering.submit(ordered, yes=False, is_followed=True, lends_terminal=True)
    feedback.note(f"Submitted {run.name} to {run.cluster} as run {run.id} (in allocation {ordered.allocation.id}).")
    selection = selection_of(run)
    try:
        for _ in waiting.watch(selection):
            if run.jobs[0].attempt:
                break
        if run.state.active:
            with closing(JobSession(Run(ordered.allocation))) as session:
                session.wait_until_running()
                batch = f"{run.dir}/submissions/1/0"
                session.transport.terminal(f"{_LEND.text()}lend_terminal {shell.quote(batch)}")
        return run.wait()
    finally:
        if run.state.active:
            run.cancel()
