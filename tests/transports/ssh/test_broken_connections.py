"""Connections that are cut, go silent or fill up."""

import random
from concurrent.futures import ThreadPoolExecutor

import paramiko
import pytest

from hpckit.errors import UnreachableError
from hpckit.transports import connect

pytestmark = pytest.mark.cluster


def test_a_piece_that_paramiko_drops_ends_the_stream_and_leaves_no_hole(settings, monkeypatch):
    def lose_the_second(channel, size):
        data = recv(channel, size)
        if b"second" in data:
            raise EOFError  # As when the link breaks while the piece is being acknowledged.
        return data

    recv = paramiko.Channel.recv
    monkeypatch.setattr(paramiko.Channel, "recv", lose_the_second)
    with connect(settings(transport="fabric")) as transport:
        process = transport.start("for word in first second third; do echo $word; read -r _; done")
        assert process.stdout.readline() == b"first\n"
        process.stdin.write(b"\n")
        process.stdin.flush()
        assert process.stdout.readline() == b""
        process.stdin.close()
        assert process.stdout.read() == b""
        with pytest.raises(UnreachableError):
            process.wait()


def test_a_cut_is_no_exit_status_and_the_next_script_reconnects(dial, link):
    transport = dial(link=link)
    process = transport.start("echo ready; cat")
    assert process.stdout.readline() == b"ready\n"
    link.cut()
    assert process.stdout.read() == b""
    with pytest.raises(UnreachableError, match="lost the connection to login") as lost:
        process.wait()
    assert lost.value.maybe_sent
    assert transport.run("echo back").stdout == b"back\n"


@pytest.mark.slow
def test_a_reply_is_whole_or_an_error_wherever_the_cut_falls(dial, link):
    transport, size, choices = dial(link=link), 200_000, random.Random(1)
    script = f"head -c {size} /dev/zero"
    transport.run("true")
    before = link.bytes_down
    transport.run(script)
    total, errors = link.bytes_down - before, 0
    for count in [
        1,
        200,
        total - 1,
        total - 200,
        total - 600,
        *choices.sample(range(total - 40_000, total), 5),
    ]:
        transport.run("true")
        link.cut_after(count, "down")
        try:
            assert transport.run(script) == (0, bytes(size), "")
        except UnreachableError:
            errors += 1
        link.restore()
    assert errors


@pytest.mark.slow
def test_a_quiet_stream_lives_on_but_a_silent_link_is_noticed(dial, link):
    transport = dial(link=link, timeout_seconds=10)
    process = transport.start("sleep 8; echo awake; cat")
    assert process.stdout.readline() == b"awake\n"
    link.freeze()
    with pytest.raises(ConnectionError):
        process.stdin.write(bytes(100 << 20))
    assert process.stdout.read() == b""
    with pytest.raises(UnreachableError, match="lost the connection"):
        process.wait()
    link.restore()
    assert transport.run("echo back").stdout == b"back\n"


def test_scripts_beyond_max_sessions_wait_their_turn_without_a_new_prompt(dial, host, typist):
    machine = host(auth="totp", max_sessions=2)
    typist.will_answer(code=[machine.code()])
    transport = dial(machine)
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda number: transport.run(f"sleep 0.1; exit {number}"), range(8))
        assert [reply.status for reply in replies] == list(range(8))
    assert len(typist.asked) == 1


@pytest.mark.slow
def test_a_connection_that_stays_full_gets_a_second_one(dial, host):
    transport = dial(host(max_sessions=1))
    transport.start("cat")
    assert transport.run("echo room").stdout == b"room\n"


@pytest.mark.slow
def test_a_full_connection_that_cannot_be_doubled_names_the_limit(dial, host, typist):
    machine = host(auth="totp", max_sessions=2)
    typist.will_answer(code=[machine.code()])
    transport = dial(machine, timeout_seconds=3)
    _open = [transport.start("cat") for _ in range(2)]
    with pytest.raises(UnreachableError, match="MaxSessions"):
        transport.run("true")
    assert len(typist.asked) == 1
