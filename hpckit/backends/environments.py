"""Builds the venvs that `environment.install` asks for."""

from __future__ import annotations

from hpckit.backends.base import Order


def preparation(order: Order) -> str:
    """Shell that runs on the login node once the code is unpacked, and before anything is queued."""
    return ""
