import os
from contextlib import ExitStack

import pexpect
import pytest

from tests.user import COMMAND


@pytest.fixture
def on_terminal(user):
    """Starts an hpckit command on a terminal of its own."""
    children = []

    def start(*words):
        user._submitted = True
        env = os.environ | user.env | {"TERM": "dumb"}
        command = [*COMMAND[1:], *map(str, words)]
        children.append(pexpect.spawn(COMMAND[0], command, cwd=user.project, env=env, encoding="utf-8", timeout=180))
        return children[-1]

    yield start
    for child in children:
        child.close(force=True)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack
