"""Each script that hpckit assembles, read whole by ShellCheck."""

import pkgutil
import re
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

import hpckit
from hpckit import folders, registry, runtime, shell
from hpckit.transports import connect
from tests import plugin

SHELLCHECK = Path(sys.executable).with_name("shellcheck")
# A script needn't use all that its libraries set (2034), nor show a site's files (109x). The others are meant idioms.
IGNORED = "SC2034,SC1090,SC1091,SC2015,SC2030,SC2031"


@cache
def programs():
    names = [module.name for module in pkgutil.walk_packages(hpckit.__path__, "hpckit.")]
    sources = {name: folders.PACKAGE.parent / f"{name.replace('.', '/')}.py" for name in names}
    declaring = [name for name, path in sources.items() if not path.exists() or "Program(" in path.read_text()]
    found = {}
    for module in map(import_module, declaring):
        values = vars(module).items()
        found |= {value: f"{module.__name__}.{name}" for name, value in values if isinstance(value, shell.Program)}
    return {name: program for program, name in found.items()}


def scripts(program):
    """The program's text, for each scheduler that has the files that it asks for."""
    wanted = [file.name for file in program.files if isinstance(file, shell.SchedulerFile)]
    if not wanted:
        yield "", program.text()
        return
    dialects = [entry.load("dialect").DIALECT(entry) for entry in registry.entries()]
    finders = {dialect.name: (dialect.entry.folder, dialect.shell_file) for dialect in dialects}
    spool = plugin.HERE / "hpckit_spool"
    finders["spool"] = spool, lambda name: shell.Program(spool / name)
    for name, (folder, find) in finders.items():
        if all((folder / file).exists() for file in wanted):
            yield name, program.text(find)


@pytest.fixture
def settings(user):
    """The real file, since it is what sets most of the supervisor's variables."""
    run = user.wait(user.submit("true"))
    return Path(run["dir"], "submissions/1/0/settings").read_text()


def shellcheck(folder, texts, settings):
    folder.mkdir()
    for name, text in texts.items():
        (folder / name).write_text(text.replace('source "$batch/settings"\n', settings))
    command = [SHELLCHECK, "--norc", "--shell=bash", "--extended-analysis=false", f"--exclude={IGNORED}", *texts]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_every_script_passes_shellcheck_and_a_misspelt_variable_would_not(tmp_path, settings):
    texts = {f"{name}.{scheduler}": text for name, each in programs().items() for scheduler, text in scripts(each)}
    assert {f"hpckit.runtime.SUPERVISOR.{entry.name}" for entry in registry.entries()} < texts.keys()
    checked = shellcheck(tmp_path / "real", texts, settings)
    assert checked.returncode == 0, checked.stdout + checked.stderr

    supervisor = texts["hpckit.runtime.SUPERVISOR.slurm"].replace('"$slurm_job"', '"$slurm_jbo"')
    checked = shellcheck(tmp_path / "misspelt", {"one": supervisor}, settings.replace("retry_pause=", "retry_wait="))
    assert set(re.findall(r"(\w+) is referenced but not assigned", checked.stdout)) == {"slurm_jbo", "retry_pause"}


def test_every_shell_file_is_read_with_its_variables_checked():
    sent = "".join(text for program in programs().values() for _, text in scripts(program))
    unsent = [str(path) for path in folders.PACKAGE.rglob("*.sh") if path.read_text() not in sent]
    assert unsent == []
    assert "SC2154" not in sent


def test_a_call_with_an_argument_too_many_is_refused():
    reply = connect(None).run(f"{runtime.LOGIN.text()}set_workdir /a /b; echo went on")
    assert (reply.status, reply.stdout) == (70, b"")
    assert "set_workdir got the wrong number of arguments" in reply.stderr
