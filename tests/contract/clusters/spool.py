import pytest

from tests import plugin
from tests.contract.clusters import LIVE, MANY_JOBS, SHELL, Kind, Site, local


def start(request):
    profile, env = plugin.install(request.getfixturevalue("tmp_path_factory").mktemp("spool"))
    yield Site(profile, local.shell, env)


SITES = [Kind("spool", start, SHELL | LIVE | MANY_JOBS | {"short-limits"}, marks=(pytest.mark.slow,))]
