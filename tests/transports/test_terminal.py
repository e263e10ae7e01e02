"""Scripts that take over the terminal or the standard streams."""

import os
import socket
import subprocess
import threading
from pathlib import Path

import pexpect
import pytest

REMOTE = [pytest.param(kind, marks=pytest.mark.cluster) for kind in ("fabric", "openssh")]
COOKIE = bytes(range(16))
# An X client in little: it greets the display with the cookie that sshd filed, and prints the answer.
X_CLIENT = r"""
number=${DISPLAY#*:}; exec 3<>"/dev/tcp/127.0.0.1/$((6000 + ${number%.*}))"
cookie=$(xauth list | awk '{print $3}' | tail -1); echo "cookie $cookie"
printf 'l\0\13\0\0\0\22\0\20\0\0\0MIT-MAGIC-COOKIE-1\0\0'"$(sed 's/../\\x&/g' <<<"$cookie")" >&3
head -1 <&3
"""


@pytest.fixture(params=["local", *REMOTE])
def ssh(request):
    if request.param == "local":
        return None
    machine = request.getfixturevalue("host")(shell="tcsh", noisy=True)
    return request.getfixturevalue("settings")(machine, transport=request.param)


def status_of(script, options=""):
    return f"print('status', transport.terminal({script!r}{options}))"


def test_a_terminal_has_its_size_follows_a_resize_and_is_given_back(ssh, program):
    script = """echo "file $0"; stty size; read -r word; echo "got $word"
        until [ "$(stty size)" = "30 100" ]; do sleep 0.1; done; exit 255"""
    child = program.on_terminal(ssh, status_of(script) + "; print('then', input())")
    child.expect(r"file (\S+)\s+24 80")
    assert not ssh or not Path(child.match[1]).exists()
    child.sendline("ünï")
    child.expect("got ünï")
    child.setwinsize(30, 100)
    child.expect("status 255\r\n")
    child.sendline("mine again")
    child.expect("then mine again")


def test_ctrl_c_goes_to_the_script(ssh, program):
    caught = "trap 'echo caught; exit 9' INT; echo ready; while :; do sleep 0.1; done"
    child = program.on_terminal(ssh, status_of(caught) + "\n" + status_of("echo ready; exec sleep 100"))
    for status in (9, 130):
        child.expect("ready")
        child.sendintr()
        child.expect(f"status {status}")


def test_an_interactive_shell_has_job_control(ssh, program):
    child = program.on_terminal(ssh, status_of("PS1='> ' exec bash --norc"))
    child.expect("> ")
    child.sendline("echo flags=$-; exit 3")
    child.expect(r"flags=\w*m")
    child.expect("status 3")


def test_without_a_terminal_the_streams_pass_through_untouched(ssh, program):
    data = os.urandom(1 << 20)
    done = program.run(ssh, "sys.exit(transport.terminal('cat; echo me@home >&2; exit 7'))", data)
    assert (done.returncode, done.stdout == data, done.stderr) == (7, True, b"me@home\n")


@pytest.mark.cluster
def test_a_cut_ends_a_terminal_with_an_error(settings, kind, link, program):
    child = program.on_terminal(settings(link=link, transport=kind), status_of("echo ready; cat"))
    child.expect("ready")
    link.cut()
    child.expect("lost the connection to login")
    child.expect(pexpect.EOF)


@pytest.fixture
def display(monkeypatch, tmp_path, cleanup):
    """A stand-in for an X server, which says whether a client brought its cookie."""
    server = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    name = f"127.0.0.1:{server.getsockname()[1] - 6000}"
    monkeypatch.setenv("DISPLAY", name)
    monkeypatch.setenv("XAUTHORITY", str(tmp_path / "xauthority"))
    subprocess.run(["xauth", "add", name, ".", COOKIE.hex()], check=True, capture_output=True)

    def serve():
        with server.accept()[0] as client:
            client.sendall(b"welcome\n" if client.recv(48, socket.MSG_WAITALL)[32:] == COOKIE else b"who?\n")

    return threading.Thread(target=serve, daemon=True)


@pytest.mark.cluster
def test_x11_reaches_the_display_and_its_cookie_stays_here(settings, kind, host, program, display):
    display.start()
    machine = host(own_home=True, sshd_config=("X11Forwarding yes", "AddressFamily inet"))
    ssh = settings(machine, transport=kind, config="ForwardX11Trusted yes")
    child = program.on_terminal(ssh, status_of(X_CLIENT, ", x11=True"))
    child.expect(r"cookie (\w{32})")
    assert child.match[1] != COOKIE.hex()
    child.expect("welcome")


@pytest.mark.cluster
def test_a_site_without_x11_still_gives_a_terminal(settings, kind, program, display):
    child = program.on_terminal(settings(transport=kind), status_of("exit 4", ", x11=True"))
    child.expect("status 4")
