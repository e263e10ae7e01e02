import gc
import os
import signal
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

from hpckit import feedback
from testcluster import TestCluster, unpacked
from testcluster.slurm import OLDEST
from tests.offline import pytest_runtest_setup  # noqa: F401
from tests.services import require_test_cluster
from tests.user import User

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each hpckit command would compile its source anew.
os.environ["HWLOC_COMPONENTS"] = "-gl"  # Or MPI looks for X servers on ports that are not ours.
os.environ["NO_GCE_CHECK"] = "true"
# For tests that look Slurm's programs up. The system's are too old to talk to the test cluster.
os.environ["PATH"] = f"{unpacked.SLURM}/bin:{os.environ['PATH']}"
# A developer's own cluster must get no job, and without a file Slurm looks for a controller in DNS.
os.environ["SLURM_CONF"] = os.devnull
# Under nohup or `&` these are ignored, and the commands that tests interrupt would inherit that. A handler isn't.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_collection_finish():
    gc.freeze()  # Or each full garbage collection goes through all the tests and their modules.


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count} left out: {reason.removeprefix('Skipped: ')}")


@pytest.fixture(autouse=True)
def own_settings(tmp_path_factory, monkeypatch):
    """No test sees or changes the settings, runs or SSH keys of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(("HPCKIT_", "XDG_", "SSH_", "DET_"))]:
        if name != "HPCKIT_TEST_CACHE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    with feedback.Context(feedback.Listener()):
        yield home


@pytest.fixture(scope="session")
def cluster():
    """Real Slurm behind a jump host. Each pytest process has its own."""
    require_test_cluster()
    with TestCluster.start() as started:
        started.share()
        yield started


@pytest.fixture(scope="session")
def oldest_cluster():
    """The same, with the oldest Slurm that is tested."""
    require_test_cluster()
    with TestCluster.start(release=OLDEST) as started:
        started.share()
        yield started


@pytest.fixture
def user(tmp_path, own_settings):
    """Someone with a project folder and the `hpckit` command. Their jobs end with the test."""
    with User(tmp_path / "project") as someone:
        yield someone


@pytest.fixture
def slurm_user(user, cluster):
    user.env["HPCKIT_CLUSTER"] = str(cluster.profile)
    return user
