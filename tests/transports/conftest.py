import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict

import pexpect
import pytest

from hpckit.transports import Ssh, connect, logout
from testcluster import TestCluster
from tests.services import require, require_test_cluster

ASKPASS = """\
import json, pathlib, re, subprocess, sys
folder = pathlib.Path(sys.argv[0]).parent
with (folder / "asked").open("a") as file:
    print(json.dumps(sys.argv[1]), file=file)
script = json.loads((folder / "answers").read_text())
for pattern, answers in script.items():
    if answers and re.search(pattern, sys.argv[1], re.I):
        print(answers.pop(0))
        (folder / "answers").write_text(json.dumps(script))
        break
else:
    sys.exit(1)
"""


class Typist:
    """Whoever answers prompts, by way of SSH_ASKPASS. Each answer is given once."""

    def __init__(self, folder):
        self.folder = folder
        self.program = folder / "askpass"
        folder.mkdir()
        self.program.write_text(f"#!{sys.executable} -IS\n{ASKPASS}")
        self.program.chmod(0o700)
        (folder / "asked").touch()
        self.will_answer()

    def will_answer(self, **answers):
        (self.folder / "answers").write_text(json.dumps(answers))

    @property
    def asked(self):
        return [json.loads(line) for line in (self.folder / "asked").read_text().splitlines()]


@pytest.fixture(autouse=True)
def typist(tmp_path, monkeypatch, own_settings):
    typist = Typist(tmp_path / "user")
    monkeypatch.setenv("SSH_ASKPASS", str(typist.program))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    monkeypatch.delenv("DISPLAY", raising=False)
    return typist


@pytest.fixture(scope="package")
def site():
    require_test_cluster(slurm=False)
    require(os.geteuid() == 0, "hosts that take passwords and codes need root")
    with TestCluster.start(slurm=False) as site:
        yield site


@pytest.fixture(scope="package")
def host(site):
    """A host with these settings, shared by the tests that ask for the same."""
    made = {}

    def host(**settings):
        key = repr(sorted(settings.items()))
        if key not in made:
            made[key] = site.add_host(**settings)
        return made[key]

    return host


@pytest.fixture(params=["fabric", "openssh"])
def kind(request):
    return request.param


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def settings(site, tmp_path, cleanup, typist):
    """`Ssh` for these hosts. `config` goes in front of the site's ssh_config, and so wins."""

    def settings(*hosts, config="", link=None, **keys):
        file = tmp_path / f"ssh_config-{os.urandom(4).hex()}"
        file.write_text(f"{config}\nMatch all\nInclude {(link or site).ssh_config}\n")
        ssh = Ssh(tuple(getattr(it, "alias", it) for it in hosts or ["login"]), config_file=str(file), **keys)
        cleanup.callback(logout, ssh)
        return ssh

    return settings


@pytest.fixture
def dial(settings, kind, cleanup):
    return lambda *hosts, **keys: cleanup.enter_context(connect(settings(*hosts, transport=kind, **keys)))


@pytest.fixture
def link(site):
    with site.link() as link:
        yield link


class Program:
    """Python in a process of its own, as a command would be, with `ssh` and `transport` defined."""

    def __init__(self, cleanup):
        self._cleanup = cleanup

    def command(self, ssh, code):
        start = "import sys\nfrom hpckit.transports import *\n"
        start += f"ssh = Ssh(**{asdict(ssh)!r})\n" if ssh else "ssh = None\n"
        return [sys.executable, "-c", f"{start}transport = connect(ssh)\n{code}"]

    def run(self, ssh, code, stdin=b""):
        command = self.command(ssh, code)
        return subprocess.run(command, input=stdin, capture_output=True, timeout=120, start_new_session=True)

    def on_terminal(self, ssh, code):
        environment = {name: value for name, value in os.environ.items() if "ASKPASS" not in name}
        program, *arguments = self.command(ssh, code)
        child = pexpect.spawn(program, arguments, env=environment, encoding="utf-8", timeout=60)
        self._cleanup.callback(child.close, force=True)
        return child


@pytest.fixture
def program(cleanup):
    return Program(cleanup)
