"""One login for the day."""

import os
import signal
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from hpckit.errors import HpckitError, InputError, UnreachableError
from hpckit.transports import connect, login, logout
from hpckit.transports.ssh.openssh import control_sockets
from tests.user import until

pytestmark = pytest.mark.cluster
WHERE = 'echo "$SSH_CONNECTION"'


def connection(ssh, **options):
    with connect(ssh, **options) as transport:
        return transport.run(WHERE).stdout


def master_pid(path):
    said = subprocess.run(["ssh", "-F", os.devnull, "-S", path, "-O", "check", "x"], capture_output=True).stderr
    return int(said.partition(b"pid=")[2].partition(b")")[0] or 0)


@pytest.fixture
def guarded(host, typist):
    machine = host(auth="totp")
    typist.will_answer(code=[machine.code()] * 2)
    return machine


def test_one_code_serves_until_the_logout(settings, guarded, typist):
    ssh = settings(guarded)
    assert login(ssh)
    assert not login(ssh)
    first = connection(ssh)
    assert connection(ssh) == connection(replace(ssh, transport="openssh")) == first
    assert len(typist.asked) == 1
    assert logout(ssh)
    assert not logout(ssh)
    assert connection(ssh) != first
    assert not control_sockets.ControlSocket(ssh).socket.exists()


def test_a_held_connection_costs_no_process_and_no_heavy_import(settings, program, monkeypatch):
    ssh = settings()
    login(ssh)
    monkeypatch.setenv("PATH", "/missing")
    done = program.run(ssh, "print(transport.run('echo hi').stdout, {'paramiko', 'subprocess'} & {*sys.modules})")
    assert done.stdout == b"b'hi\\n' set()\n"


def test_it_outlives_its_terminal_and_keeps_no_pipe_open(settings, guarded, program):
    ssh = settings(guarded)
    child = program.on_terminal(ssh, "login(ssh); print('logged', 'in'); input()")
    child.expect("Verification code: ")
    child.sendline(guarded.code())
    child.expect("logged in")
    first = connection(ssh)
    os.killpg(child.pid, signal.SIGHUP)
    child.close(force=True)
    assert connection(ssh) == first

    piped = settings()
    assert program.run(piped, "print(login(ssh))").stdout == b"True\n"  # Returns only once the pipes close.
    assert not login(piped)


def test_commands_that_start_together_log_in_once_where_the_profile_asks(settings, guarded, program, typist):
    ssh = settings(guarded, login=True)
    with ThreadPoolExecutor(12) as pool:
        code = f"print(transport.run({WHERE + '; sleep 0.5'!r}).stdout.decode(), end='')"
        replies = list(pool.map(lambda _: program.run(ssh, code), range(12)))
    assert {(done.stdout, done.stderr) for done in replies} == {(connection(ssh), b"")}
    assert len(typist.asked) == 1


@pytest.mark.parametrize("fate", ["cut", "killed", pytest.param("frozen", marks=pytest.mark.slow)])
def test_a_dead_connection_is_replaced_and_held_again(settings, link, cleanup, fate):
    ssh = settings(link=link, timeout_seconds=10)
    login(ssh)
    first, pid = connection(ssh), master_pid(control_sockets.ControlSocket(ssh).socket)
    assert pid
    if fate == "cut":
        link.cut()
    elif fate == "killed":
        os.kill(pid, signal.SIGKILL)
    else:  # Its own sshd stops, so only the old connection goes silent.
        with connect(ssh) as transport:
            climb = "p=$$; until [[ $(ps -o comm= -p $p) == sshd* ]]; do p=$(($(ps -o ppid= -p $p))); done; echo $p"
            sshd = int(transport.run(climb).stdout)
        os.kill(sshd, signal.SIGSTOP)
        cleanup.callback(os.kill, sshd, signal.SIGKILL)
    second = connection(ssh)
    assert first != second == connection(ssh)


def test_it_ends_when_idle_but_not_while_a_command_has_it(settings):
    ssh = settings(idle_seconds=2)
    with connect(replace(ssh, login=True)) as transport:
        first = transport.run(WHERE).stdout
        subprocess.run(["sleep", "3"], check=True)
        assert connection(ssh) == first
    until(
        lambda: not (control_sockets.ControlSocket(ssh).socket.exists() or control_sockets.ControlSocket(ssh).wanted())
    )
    connection(ssh)
    assert not control_sockets.ControlSocket(ssh).socket.exists()


def test_a_command_that_did_not_log_in_leaves_no_connection_behind(settings, site, program):
    machine = site.add_host()
    assert program.run(settings(machine, transport="openssh"), "transport.run('true')").returncode == 0
    until(lambda: "Disconnected from user" in machine.log.read_text() or "closed" in machine.log.read_text())


def test_sockets_are_private_and_short_whatever_the_home(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ("long home " * 12)))
    ssh = settings()
    login(ssh)
    path = control_sockets.ControlSocket(ssh).socket
    assert len(str(path)) + 17 < 104
    assert [stat.S_IMODE(it.stat().st_mode) for it in (path.parent, path)] == [0o700, 0o600]
    assert logout(ssh)


def test_a_socket_folder_that_others_can_enter_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(control_sockets, "SHARED_PLACE", tmp_path)
    monkeypatch.setattr(control_sockets, "LONGEST_FOLDER", 500)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    planted = tmp_path / f"hpckit-{os.getuid()}"
    planted.mkdir()
    planted.chmod(0o777)
    assert control_sockets.folder() == tmp_path / "state/hpckit/ssh"
    control_sockets.folder().chmod(0o755)
    with pytest.raises(HpckitError, match="yours alone"):
        control_sockets.folder()


def test_nodes_and_the_copy_host_are_held_with_the_login(settings, host, typist):
    node, copy = host(auth="password"), host()
    typist.will_answer(password=[node.password])
    ssh = settings(copy_host=copy.alias)
    login(ssh)
    assert connection(ssh, bulk=True) == connection(ssh, bulk=True)
    assert int(connection(ssh, bulk=True).split()[-1]) == copy.port
    seen = set()
    for _ in range(2):
        with connect(ssh) as transport:
            seen.add(transport.hop(node.alias).run(WHERE).stdout)
    assert len(seen) == 1
    path = control_sockets.ControlSocket(ssh).socket
    logout(ssh)
    assert not list(path.parent.glob(f"{path.name}*"))


def test_a_copy_host_that_wants_its_own_code_is_passed_over(settings, guarded, typist):
    ssh = settings(copy_host=guarded.alias)
    login(ssh)
    assert connection(ssh, bulk=True) == connection(ssh)
    assert not typist.asked


def test_fabric_cannot_hold_a_connection(settings):
    with pytest.raises(InputError, match="transport: fabric"):
        login(settings(transport="fabric"))


@pytest.fixture
def users_master(settings, site, cleanup):
    def users_master(alias, *hosts, **keys):
        path = site.dir / os.urandom(4).hex()
        ssh = settings(*hosts or [alias], config=f"Host {alias}\n ControlPath {path}", **keys)
        command = ["ssh", "-F", ssh.config_file, alias]
        subprocess.run([*command, "-MNf"], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        cleanup.callback(subprocess.run, [*command, "-O", "exit"], capture_output=True)
        return ssh, path

    return users_master


def test_the_users_own_master_is_used_as_it_is(users_master, guarded, host, typist):
    ssh, path = users_master(guarded.alias, login=True)
    assert not login(ssh)
    with connect(ssh) as transport, socket.create_server(("127.0.0.1", 0)) as server:
        transport.open_port(*server.getsockname()).close()
        assert transport.hop(host().alias).run("true").status == 0
    assert not logout(ssh)
    assert master_pid(path)
    assert len(typist.asked) == 1


def test_the_users_master_to_a_jump_host_spares_its_code(users_master, guarded, typist):
    ssh, _ = users_master(guarded.alias, "login", jump=(guarded.alias,))
    assert connection(ssh)
    assert len(typist.asked) == 1


@pytest.mark.slow
def test_a_silent_link_is_noticed_under_a_master_without_keep_alives(users_master, link):
    ssh, _ = users_master("login", link=link, timeout_seconds=10)
    with connect(ssh) as transport:
        process = transport.start("sleep 8; echo awake; cat")
        assert process.stdout.readline() == b"awake\n"
        link.freeze()
        with pytest.raises(UnreachableError, match="lost the connection"):
            process.wait()
        link.restore()
        assert transport.run("true").status == 0
