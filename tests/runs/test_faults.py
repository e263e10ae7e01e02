"""Cuts the connection, or kills hpckit, at seeded points of submit, cancel and resume."""

import json
import random
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.faults import POINTS
from tests.services import require
from tests.user import until

pytestmark = [pytest.mark.cluster, pytest.mark.faults, pytest.mark.timeout(3600)]
HELD = {"slurm": ["--hold"]}  # The jobs stay in the queue, where they can be counted.


class Trial:
    def __init__(self, user, cluster, link, fault, seed):
        self.user, self.cluster, self.link, self.fault = user, cluster, link, fault
        self.random = random.Random(seed)
        self.name = f"{fault}-{seed}"
        self.span = None
        user.env["HPCKIT_CLUSTER"] = str(link.profile)

    def traffic(self):
        return self.link.bytes_up + self.link.bytes_down

    def run(self, *words):
        """Undisturbed the first time, to learn how many bytes it takes. Gives the exit status."""
        start = self.traffic()
        if self.span is None:
            self.user(*words)
            self.span = self.traffic() - start
            return 0
        # Half of the points lie near the end, where the job is taken and the reply is on its way.
        point = self.span - self.random.randrange(1, self.random.choice([self.span, 1500]))
        if self.fault == "cut":
            self.link.cut_after(point)
            status = self.user(*words, status=None).returncode
            self.link.restore()
            assert status in (0, 75)
            return status
        child = self.user.start(*words)
        while child.poll() is None and self.traffic() < start + point:
            time.sleep(0.001)
        child.kill()
        return child.wait()

    def queued(self):
        return set(self.cluster.run(f"squeue --noheader --name={self.name} --format=%i").stdout.split())

    def tracked(self):
        """The ids of the jobs that hpckit takes for active, once it is sure of them all."""

        def jobs():
            runs = json.loads(self.user("status", "--all", "--json").stdout)
            found = [job for run in runs for job in run["jobs"]]
            return all(job["scheduler_id"] or job["state"] == "failed" for job in found) and [found]

        (found,) = until(jobs)
        assert "unknown" not in {job["state"] for job in found}
        return {job["scheduler_id"] for job in found if job["state"] == "pending"}


@pytest.fixture(params=["cut", "kill"])
def trial(request, user, cluster):
    with cluster.link(rtt_ms=10) as link:
        made = Trial(user, cluster, link, request.param, request.node.originalname[5:13])
        user.job("true", name=made.name, directives=HELD)
        yield made
        cluster.run(f"scancel --name={made.name}")
        user.env["XDG_STATE_HOME"] = str(user.project / "nothing-to-cancel")


def test_submit_queues_a_job_once_or_not_at_all_and_never_loses_it(trial):
    trial.user("submit", "job.yaml")  # From now on the cluster has the code.
    for _ in range(POINTS + 1):
        before = trial.queued()
        status = trial.run("submit", "job.yaml")
        tracked = trial.tracked()
        assert tracked == trial.queued()
        assert len(tracked - before) in {0: (1,), 75: (0,)}.get(status, (0, 1))


def test_cancel_can_be_repeated(trial):
    for _ in range(POINTS + 1):
        trial.user("submit", "job.yaml")
        if trial.run("cancel", trial.name):
            trial.user("cancel", trial.name)
        assert trial.tracked() == trial.queued() == set()


def test_resume_queues_a_job_once_or_not_at_all_and_can_be_repeated(trial):
    trial.user("submit", "job.yaml")
    for _ in range(POINTS + 1):
        trial.user("cancel", trial.name)
        trial.run("resume")
        if not trial.tracked():
            assert not trial.queued()
            trial.user("resume")
        assert len(trial.queued()) == 1
        assert trial.tracked() == trial.queued()


def test_following_outlasts_a_lost_connection_and_repeats_nothing(user, cluster):
    with cluster.link() as link:
        job = user.job("echo one; until [ -e go ]; do sleep 0.2; done; echo two")
        following = user.start("submit", job, "--cluster", link.profile, "--follow")
        assert following.stdout.readline() == "one\n"
        link.cut()
        cluster.run(f"touch {user.status('job')['dir']}/shared/go")
        assert following.communicate(timeout=120)[0] == "two\n"
        assert following.returncode == 0


def test_an_unreachable_cluster_shows_last_known_states_and_takes_no_job(user, cluster):
    with cluster.link() as link:
        far = user.submit("true", "--cluster", link.profile, name="far", directives=HELD)
    near = user.submit("true", "--cluster", cluster.profile, directives=HELD)
    assert "jump" in user("submit", "job.yaml", "--cluster", link.profile, status=75).stderr
    shown = user("status", status=75)
    assert "states are as of" in shown.stderr
    assert [(row.split()[0], row.count("ago")) for row in shown.stdout.splitlines()[1:]] == [(near, 1), (far, 2)]
    cluster.run("scancel --name=far")


def test_twenty_commands_at_once_lose_nothing(user):
    job = user.job("true", code=False)
    children = [user.start(*(("status",) if n % 2 else ("submit", job))) for n in range(20)]
    outputs = [child.communicate(timeout=300) for child in children]
    assert [child.returncode for child in children] == [0] * 20, outputs
    listed = {run["id"] for run in json.loads(user("status", "--all", "--json").stdout)}
    assert listed == {stdout.strip() for stdout, _ in outputs[::2]}
    assert len(listed) == 10


@contextmanager
def small_disk(folder):
    folder.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k,mode=777", "small", folder], capture_output=True)
    require(mounted.returncode == 0, "mounting a small disk needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_on_the_cluster_is_named_and_nothing_is_queued(user, cluster):
    (user.project / "weights.bin").write_bytes(random.Random(0).randbytes(1 << 20))
    with small_disk(cluster.add_folder() / "quota") as disk:
        profile = cluster.add_profile("full", workdir=str(disk))
        said = user("submit", user.job("true", name="no-room"), "--cluster", profile, status=1).stderr
        assert f"can't write to {disk}" in said
        assert "quota" in said
        assert not list((disk / "runs").iterdir())
    assert cluster.run("squeue --noheader --states=all --name=no-room").stdout == ""


def test_a_full_disk_on_the_laptop_is_named_and_nothing_is_queued(slurm_user, cluster, tmp_path):
    with small_disk(tmp_path / "laptop") as disk:
        env = {"XDG_STATE_HOME": str(disk), "XDG_CACHE_HOME": str(disk)}
        slurm_user("status", env=env)
        subprocess.run(f"cat /dev/zero >{disk}/filler", shell=True, capture_output=True)
        assert "full" in slurm_user("submit", slurm_user.job("true", name="no-index"), env=env, status=1).stderr
    assert cluster.run("squeue --noheader --states=all --name=no-index").stdout == ""
