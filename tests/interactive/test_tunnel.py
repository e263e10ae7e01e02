import socket
import threading
from contextlib import closing

from hpckit.errors import UnreachableError
from hpckit.interactive import tunnel


def test_a_taken_port_gives_way_to_a_free_one_on_loopback():
    with tunnel.listen_for("run") as first, tunnel.listen_for("run") as second:
        assert first.getsockname()[0] == second.getsockname()[0] == "127.0.0.1"
        assert first.getsockname() != second.getsockname()


def test_a_connection_waits_for_the_cluster_and_may_be_half_closed():
    near, far = socket.socketpair()
    outcomes = [near, UnreachableError("no network")]

    def connect():
        if isinstance(outcome := outcomes.pop(), Exception):
            raise outcome
        return outcome

    def shout():
        with far, far.makefile("rb") as incoming:
            far.sendall(incoming.read().upper())

    threading.Thread(target=shout, daemon=True).start()
    forwarded = tunnel.Tunnel(tunnel.listen(0), connect)
    with (
        closing(forwarded),
        socket.create_connection(("127.0.0.1", forwarded.port), 60) as client,
        client.makefile("rb") as answer,
    ):
        client.sendall(b"abc" * 100_000)
        client.shutdown(socket.SHUT_WR)
        assert answer.read() == b"ABC" * 100_000
