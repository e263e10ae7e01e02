"""Tests marked `offline` run only where loopback is the only network, so that no client can dial a real service.

unshare --net sh -c 'ip link set lo up && exec pytest -m offline'
"""

import socket

import pytest

from tests.services import require


def require_loopback():
    """Skip the test, or fail it in CI, unless this process has no interface but loopback."""
    others = [name for _, name in socket.if_nameindex() if name != "lo"]
    require(not others, f"needs a network namespace with only loopback, and this one has {', '.join(others)}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Before any fixture, of any scope, can start a client."""
    if item.get_closest_marker("offline"):
        require_loopback()
