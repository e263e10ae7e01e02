import subprocess

import pytest

from tests.sites import LIVE, MANY_JOBS, SHELL, Kind, Site


def start(request):
    yield Site("local", lambda script: subprocess.run(["bash", "-c", script], capture_output=True, text=True))


SITES = [Kind("local", start, SHELL | LIVE | MANY_JOBS | {"short-limits"}, marks=(pytest.mark.slow,))]
