import os
import shutil
import sys
from argparse import Namespace
from pathlib import Path

import pexpect
import pytest

from hpckit import cli, folders
from hpckit.cli.commands import completion
from tests.services import require


def offered(capsys, *words):
    completion.run(Namespace(shell="bash", rest=list(words)))
    return capsys.readouterr().out.splitlines()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["su"], ["submit"]),
        (["submit", "job.yaml", "--dr"], ["--dry-run"]),
        (["submit", "-c", "loc"], ["local"]),
        (["submit", "--cluster=loc"], ["--cluster=local"]),
        (["submit", "--cluster", "=", "loc"], ["local"]),
        (["clusters", "te"], ["test"]),
        (["clusters", "--json", "test", "loc"], ["local"]),
        (["submit", "--follow", ""], []),
        (["run", "--", "ls", "--"], []),
        (["nonsense", ""], []),
    ],
)
def test_words_are_completed_by_their_place(capsys, words, expected):
    assert offered(capsys, *words) == expected
    assert offered(capsys, *words) == expected  # From what was kept.


def test_a_damaged_cache_is_made_again(capsys):
    offered(capsys, "logs", "--")
    (folders.cache() / "completion" / "logs.json").write_text('{"half')
    assert "--follow" in offered(capsys, "logs", "--")


@pytest.mark.slow
def test_runs_are_completed_by_id_and_name(user, capsys):
    run = user.submit("true", name="first-try")
    assert offered(capsys, "logs", "") == offered(capsys, "cancel", "other", "") == [run, "first-try"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shell", "set_up"),
    [
        ("bash --norc", 'eval "$(hpckit completion bash)"'),
        ("zsh -f", 'autoload -U compinit; compinit -u; eval "$(hpckit completion zsh)"'),
        ("fish --no-config", "hpckit completion fish | source"),
    ],
)
def test_the_tab_key_works_in_a_real_shell(user, shell, set_up):
    require(shutil.which(shell.split()[0]), f"{shell} is not installed")
    user.job("true", file="training.yaml")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "TERM": "dumb"}
    with pexpect.spawn(shell, cwd=user.project, env=env, timeout=120, dimensions=(24, 200)) as terminal:
        terminal.sendline(f"{set_up}; echo rea''dy")
        terminal.expect("ready")
        terminal.sendline("hpckit rend\ttrain\t--clu\tslu\t")
        terminal.expect("#SBATCH --job-name=training")


def test_every_command_can_be_completed(capsys):
    assert [name for name in cli.NAMES if "--help" not in offered(capsys, name, "--")] == []
