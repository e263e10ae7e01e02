import subprocess

import pytest

from tests.contract.clusters import LIVE, MANY_JOBS, SHELL, Kind, Site


def shell(script):
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True)


def start(request):
    yield Site("local", shell)


SITES = [Kind("local", start, SHELL | LIVE | MANY_JOBS | {"short-limits"}, marks=(pytest.mark.slow,))]
