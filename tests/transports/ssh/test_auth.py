"""Keys, passwords and one-time codes."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pexpect
import pytest

from hpckit.errors import NoConnectionError
from hpckit.transports import Ssh, connect
from tests.user import until

pytestmark = pytest.mark.cluster


@pytest.fixture
def with_keys(site, kind, tmp_path, cleanup):
    """A transport to a host without a jump host, for a user with these lines instead of the site's key."""

    def with_keys(alias, *lines):
        config = tmp_path / "config"
        keyless = site.ssh_config.read_text().replace(f"IdentityFile {site.key}", "IdentityFile /missing")
        config.write_text("\n".join([*lines, keyless]))
        return cleanup.enter_context(connect(Ssh((alias,), config_file=str(config), transport=kind)))

    return with_keys


def new_key(path, *options):
    subprocess.run(["ssh-keygen", "-q", "-N", "", *(options or ("-t", "ed25519")), "-f", path], check=True)
    return path


@pytest.fixture(scope="module")
def lab(site):
    """A login and two nodes with one password, as at a site without a scheduler."""
    hosts = [site.add_host(auth="password", jump=None) for _ in range(3)]
    for each in hosts[1:]:
        (each.folder / "secret").chmod(0o600)
        (each.folder / "secret").write_text(hosts[0].password)
    return hosts


def test_one_password_serves_every_hop_and_a_reconnection(dial, lab, typist):
    typist.will_answer(password=[lab[0].password])
    transport = dial(lab[1], jump=(lab[0].alias,))
    assert transport.hop(lab[2].alias).run("true").status == 0
    transport.close()
    assert transport.run("true").status == 0
    assert len(typist.asked) == 1


def test_nodes_dialled_at_once_share_one_question_and_one_correction(dial, lab, typist):
    typist.will_answer(password=["typo", lab[0].password])
    transport = dial()
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda node: transport.hop(node.alias).run("true").status, lab)) == [0, 0, 0]
    assert len(typist.asked) == 2


def test_hosts_may_have_different_passwords(dial, lab, host, typist):
    other = host(auth="password")
    typist.will_answer(password=[lab[0].password, other.password])
    transport = dial(other, jump=(lab[0].alias,))
    for _ in range(2):
        assert transport.run("true").status == 0
        transport.close()
    assert len(typist.asked) == 2


def test_a_password_is_not_offered_to_another_cluster(dial, lab, typist):
    typist.will_answer(password=[lab[0].password] * 2)
    assert [dial(each).run("true").status for each in lab[:2]] == [0, 0]
    assert len(typist.asked) == 2


@pytest.mark.parametrize("typos", [["a", "b", "c"], ["a"]])
def test_a_wrong_password_is_never_sent_again_nor_to_the_next_login(dial, site, lab, typist, typos):
    machine = site.add_host(auth="password", jump=None)
    typist.will_answer(password=typos)
    transport = dial(machine, lab[0])
    with pytest.raises(NoConnectionError, match=r"refused the login|Permission denied|no terminal"):
        transport.run("true")
    assert len(typist.asked) == min(3, len(typos) + 1)
    with pytest.raises(NoConnectionError, match="no terminal"):
        transport.run("true")
    assert machine.log.read_text().count("Failed password") == len(typos)


def test_a_key_and_a_code_log_in_and_the_code_is_not_kept(dial, host, typist):
    machine = host(auth="totp")
    typist.will_answer(code=["000000", machine.code()])
    transport = dial(machine)
    assert transport.run("true").status == 0
    transport.close()
    with pytest.raises(NoConnectionError, match="Verification code"):
        transport.run("true")


def test_without_a_terminal_a_prompt_is_an_error_and_no_failed_login(settings, kind, site, program, monkeypatch):
    monkeypatch.delenv("SSH_ASKPASS")
    machine = site.add_host(auth="password")
    done = program.run(settings(machine, transport=kind), "transport.run('true')")
    assert b"no terminal" in done.stderr
    assert b"hpckit login" in done.stderr
    assert "Failed password" not in machine.log.read_text()


def test_a_password_is_typed_unseen_even_after_a_warm_up(settings, kind, lab, program):
    code = "transport.warm_up(); print('scanned'); print(transport.run('echo $((6 * 7))').stdout)"
    child = program.on_terminal(settings(lab[0], transport=kind), code)
    child.expect("scanned")
    child.expect("Password: ")
    child.sendline(lab[0].password)
    child.expect("b'42")
    assert lab[0].password not in child.before


def test_ctrl_c_at_a_prompt_leaves_the_terminal_usable(settings, kind, lab, program):
    code = (
        "import atexit, termios\n"
        "atexit.register(lambda: print('echo', bool(termios.tcgetattr(0)[3] & termios.ECHO)))\n"
        "transport.warm_up(); __import__('time').sleep(0.2); transport.run('true')"
    )
    child = program.on_terminal(settings(lab[0], transport=kind), code)
    child.expect("Password: ")
    child.sendintr()
    child.expect("echo True")
    child.expect(pexpect.EOF)


def test_a_warm_up_connects_unasked_and_keeps_its_error_for_the_first_use(dial, site, link):
    machine = site.add_host()
    transport = dial(machine)
    transport.warm_up()
    until(machine.logins)
    assert transport.run("true").status == 0
    assert machine.logins() == 1

    threads = set(threading.enumerate())
    link.cut_after(1)
    transport = dial(link=link)
    transport.warm_up()
    until(lambda: link.cuts and set(threading.enumerate()) <= threads)
    with pytest.raises(NoConnectionError):
        transport.run("true")
    assert transport.run("true").status == 0


def test_a_passphrase_is_asked_only_for_the_key_that_fits(with_keys, site, tmp_path, typist):
    stranger, mine = new_key(tmp_path / "stranger"), shutil.copy(site.key, tmp_path / "mine")
    for key in (stranger, mine):
        subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-N", "open sesame", "-f", key], check=True)
    typist.will_answer(passphrase=["typo", "open sesame"])
    assert with_keys("jump", f"IdentityFile {stranger}", f"IdentityFile {mine}").run("true").status == 0
    assert [str(mine) in question for question in typist.asked] == [True, True]


@pytest.mark.parametrize("named_in_config", [False, True])
def test_the_agents_keys_are_used(with_keys, site, cleanup, monkeypatch, named_in_config):
    path = site.dir / "agent"
    agent = cleanup.enter_context(subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL))
    cleanup.callback(agent.terminate)
    add = ["env", f"SSH_AUTH_SOCK={path}", "ssh-add", "-q", site.key]
    until(lambda: subprocess.run(add).returncode == 0)
    if not named_in_config:
        monkeypatch.setenv("SSH_AUTH_SOCK", str(path))
    lines = ["IdentitiesOnly no", f"IdentityAgent {path}" * named_in_config]
    assert with_keys("login", *lines).run("true").status == 0


@pytest.mark.parametrize("options", [("-t", "ed25519"), ("-t", "ecdsa"), ("-t", "rsa", "-b", "2048", "-m", "PEM")])
def test_a_certificate_beside_a_key_is_used(with_keys, site, host, tmp_path, options):
    machine = host(jump=None, sshd_config=(f"TrustedUserCAKeys {site.key}.pub",))
    key = new_key(tmp_path / "key", *options)
    subprocess.run(["ssh-keygen", "-q", "-s", site.key, "-I", "me", "-n", site.user, f"{key}.pub"], check=True)
    assert with_keys(machine.alias, f"IdentityFile {key}").run("true").status == 0


def test_an_rsa_certificate_that_only_the_agent_holds_is_used(with_keys, site, host, tmp_path, cleanup, monkeypatch):
    machine = host(jump=None, sshd_config=(f"TrustedUserCAKeys {site.key}.pub",))
    key = new_key(tmp_path / "key", "-t", "rsa", "-b", "2048")
    subprocess.run(["ssh-keygen", "-q", "-s", site.key, "-I", "me", "-n", site.user, f"{key}.pub"], check=True)
    path = site.dir / "certificate-agent"
    agent = cleanup.enter_context(subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL))
    cleanup.callback(agent.terminate)
    monkeypatch.setenv("SSH_AUTH_SOCK", str(path))
    until(lambda: subprocess.run(["ssh-add", "-q", key]).returncode == 0)
    subprocess.run(["ssh-add", "-q", "-k", "-d", key], check=True)  # The bare key goes, and its certificate stays.
    assert with_keys(machine.alias, "IdentitiesOnly no").run("true").status == 0


def test_a_refused_key_says_so(with_keys, tmp_path):
    with pytest.raises(NoConnectionError, match=r"(?s)jump.*publickey.*your public key"):
        with_keys("login", f"IdentityFile {new_key(tmp_path / 'key')}").run("true")


def test_a_warm_up_has_the_shell_ready_for_the_first_script(dial, site):
    machine = site.add_host(own_home=True)
    (machine.home / ".bash_profile").write_text("echo $$ >>shells\n")
    transport = dial(machine)
    transport.warm_up()
    until((machine.home / "shells").exists)
    reply = transport.run("echo $PPID; cat shells").stdout.split()
    assert len(reply) == 2
    assert reply[0] == reply[1]


def test_nodes_reached_from_this_machine_share_a_password(lab, site, typist, tmp_path, monkeypatch):
    ssh = tmp_path / "ssh"  # Only this can point ssh away from the real ~/.ssh/config.
    ssh.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {site.ssh_config} "$@"\n')
    ssh.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    typist.will_answer(password=[lab[0].password])
    with connect(None) as here:
        assert [here.hop(node.alias).run("true").status for node in lab] == [0, 0, 0]
