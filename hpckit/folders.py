"""Where hpckit keeps things on this machine."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent


def config() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def state() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def cache() -> Path:
    return _xdg("XDG_CACHE_HOME", ".cache")


def bundled(name: str) -> Path:
    """`templates`, `clusters`, `examples` or `trainer`: inside a wheel, or at the top of a checkout."""
    packed = PACKAGE / "_bundled" / name
    return packed if packed.is_dir() else PACKAGE.parent / name


def _xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "hpckit"
