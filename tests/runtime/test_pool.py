"""Packed jobs and allocations on real Slurm, where it or someone else interferes."""

import os
import re
import signal
from collections import Counter
from pathlib import Path

import pytest

from tests.contract.test_many_jobs import states
from tests.runtime.test_supervisor import HEED, HELD, KILL, with_cgroup
from tests.user import until

pytestmark = pytest.mark.cluster
TOGETHER = "touch ../../../shared/.$n; until [ $(ls -A ../../../shared | grep -c ^[.]) -ge {} ]; do sleep 0.2; done"


def started(user, run, count):
    until(lambda: user.log(run).count("started") == count)
    return user.status(run)


@pytest.mark.parametrize("site", ["auto", "gres", "gpus-per-task", "lsf"])
def test_points_on_two_nodes_each_have_a_gpu_and_see_only_their_own_share(user, cluster, site):
    keys = {"scheduler": "slurm", "slurm": {"gpus": site}, "gpus_per_node": 4}
    if site == "lsf":
        user.env["HPCKIT_CLUSTER"] = str(cluster.add_lsf().profile)
    else:
        user.env["HPCKIT_CLUSTER"] = str(cluster.add_profile(f"two-nodes-{site}", **keys))
    count = 6
    command = TOGETHER.format(count) + "; echo $CUDA_VISIBLE_DEVICES ${SLURM_NTASKS-} ${SLURM_NODELIST-$LSB_MCPU_HOSTS}"
    run = user.wait(user.submit(command, sweep={"n": "1..9"}, points_at_once=count, resources={"gpus": 1}))
    assert states(run) == ["completed"] * 9
    seen = [line.split()[1:] for line in user.log(run["id"]).splitlines()]
    assert all(sorted(words[1:]) == sorted(["1", job["node"]]) for words, job in zip(seen, run["jobs"], strict=True))
    places = {(job["node"], words[0]) for words, job in zip(seen, run["jobs"], strict=True)}
    assert sorted(Counter(node for node, _ in places).values()) == [count // 2] * 2


def test_a_points_ranks_keep_to_its_own_gpus_and_cores(slurm_user):
    facts = "$OMPI_COMM_WORLD_SIZE $CUDA_VISIBLE_DEVICES $(taskset -cp $$ | cut -d : -f 2)"
    command = f"{TOGETHER.format(2)}; echo rank {facts}"

    def seen(gpus):
        keys = {"sweep": {"n": "1..2"}, "points_at_once": 2, "launcher": "mpi", "resources": {"gpus": gpus}}
        run = slurm_user.wait(slurm_user.submit(command, **keys))
        assert states(run) == ["completed"] * 2
        return re.findall(r"rank (\d) (\S+) (\S+)", slurm_user.log(run["id"]))

    ranks = seen(2)
    assert [size for size, _, _ in ranks] == ["2"] * 4
    assert sorted(",".join({cards for _, cards, _ in ranks}).split(",")) == ["0", "1", "2", "3"]
    first, second = seen(1)
    assert first[2] != second[2] or len(os.sched_getaffinity(0)) == 1


def test_a_point_that_outlasts_its_own_time_gives_way_to_the_next(slurm_user):
    keys = {"points_at_once": 2, "resources": {"time": "3s"}}
    run = slurm_user.wait(slurm_user.submit("[ $n -gt 1 ] || sleep 600", sweep={"n": "0..3"}, **keys))
    assert states(run) == ["timeout", "timeout", "completed", "completed"]


def test_points_that_never_had_their_turn_are_no_success(slurm_user):
    keys = {"points_at_once": 2, "points_per_job": 4, "resources": {"time": "2m"}, "stop_notice": "117s"}
    run = slurm_user.wait(slurm_user.submit(HEED, sweep={"n": "0..3"}, **keys))
    assert [(job["state"], job["attempt"]) for job in run["jobs"]] == [("timeout", 1)] * 2 + [("timeout", 0)] * 2
    assert "before this point's turn" in run["jobs"][3]["reason"]


@pytest.mark.parametrize("at_once", [2, 5])
def test_a_plain_scancel_ends_all_points_and_leaves_no_process(slurm_user, cluster, at_once):
    keys = {"points_at_once": at_once, "resources": {"gpus": 1, "time": "10m"}, "max_requeues": 1}
    run = slurm_user.submit("echo started $$; exec sleep 600", sweep={"n": "0..5"}, **keys)
    cluster.run(f"scancel {started(slurm_user, run, at_once)['scheduler_id']}", check=True)
    assert states(slurm_user.wait(run)) == ["cancelled"] * 6
    until(lambda: not any(Path("/proc", line.split()[-1]).exists() for line in slurm_user.log(run).splitlines()))


def test_a_requeue_from_outside_spares_the_points_that_have_ended(slurm_user, cluster):
    command = 'echo started; [ $n = 0 ] || [ "$HPCKIT_ATTEMPT" = 2 ] || [ $n = 3 ] || sleep 600'
    run = slurm_user.submit(command, sweep={"n": "0..3"}, points_at_once=2, resources={"time": "10m"})
    cluster.run(f"scontrol requeue {started(slurm_user, run, 3)['scheduler_id']}", check=True)
    ended = slurm_user.wait(run)["jobs"]
    assert [(job["state"], job["attempt"]) for job in ended] == [("completed", n) for n in (1, 2, 2, 1)]


def test_a_lane_that_is_killed_outright_fails_only_its_point(slurm_user):
    run = slurm_user.submit("[ $n != 0 ] || { kill -KILL $PPID; sleep 600; }", sweep={"n": "0..3"}, points_at_once=2)
    first, *others = slurm_user.wait(run)["jobs"]
    assert (first["state"], first["reason"]) == ("failed", "its supervisor was killed")
    assert [job["state"] for job in others] == ["completed"] * 3


def test_a_memory_kill_is_laid_only_to_the_point_that_died_of_it(slurm_user, cluster):
    wait = "until grep -rq 'oom_kill 1' $HPCKIT_SHARED_DIR/cgroup; do sleep 0.1; done"
    command = f"{TOGETHER.format(3)}; case $n in 0) {KILL}; kill -KILL $$;; 1) {wait}; exit 1;; 2) {wait};; esac"
    run = slurm_user.status(slurm_user.submit(command, sweep={"n": "0..2"}, points_at_once=3, directives=HELD))
    with_cgroup(cluster, run, 2)
    ended = slurm_user.wait(run["id"])
    assert states(ended) == ["out_of_memory", "failed", "completed"]
    assert all("the job that it shares" in job["reason"] for job in ended["jobs"][1:])


def test_a_run_whose_supervisor_is_killed_inside_an_allocation_fails_and_frees_its_share(slurm_user):
    slurm_user("alloc")
    run = slurm_user.submit("echo started $PPID $$; exec sleep 600", "--in", "alloc")
    started(slurm_user, run, 1)
    supervisor, program = map(int, slurm_user.log(run).split()[1:])
    os.kill(supervisor, signal.SIGKILL)
    assert slurm_user.wait(run)["reason"] == "its supervisor was killed"
    until(lambda: not Path(f"/proc/{program}").exists())
    slurm_user("run", "--in", "alloc", "-f", "--", "true")


def test_runs_wait_for_an_allocation_that_waits_and_start_again_when_it_is_requeued(slurm_user, cluster):
    held = slurm_user.status(slurm_user("alloc", "--set", "directives.slurm=[--hold]").stdout.strip())
    done = slurm_user.submit("echo once", "--in", "alloc")
    cut = slurm_user.submit('echo started; [ "$HPCKIT_ATTEMPT" = 2 ] || sleep 600', "--in", "alloc")
    assert slurm_user.status(cut)["reason"] == f"waits for allocation {held['id']}: JobHeldUser"
    cluster.run(f"scontrol release {held['scheduler_id']}", check=True)
    started(slurm_user, cut, 1)
    cluster.run(f"scontrol requeue {held['scheduler_id']}", check=True)
    assert (slurm_user.wait(cut)["state"], slurm_user.log(done)) == ("completed", "once\n")
    assert slurm_user.status(held["scheduler_id"])["id"] == held["id"]


def test_a_submit_finds_out_that_the_allocation_has_ended_meanwhile(slurm_user, cluster):
    held = slurm_user("alloc").stdout.strip()
    until(lambda: slurm_user.status(held)["state"] == "running")
    found = slurm_user.status(held)
    cluster.run(f"scancel {found['scheduler_id']}", check=True)
    until(lambda: "stopped" in Path(found["dir"], "steps/main/0.state").read_text())
    assert "has ended" in slurm_user("run", "--in", held, "--", "true", status=1).stderr
    assert slurm_user("status").stdout.count("\n") == 2


def test_ranks_and_a_script_meet_slurm_inside_an_allocation_as_in_a_job_of_their_own(slurm_user):
    slurm_user("alloc", "--nodes", "2", "--cpus", "2")
    keys = {"launcher": "srun", "resources": {"nodes": 2, "tasks_per_node": 2}}
    ranks = slurm_user("submit", slurm_user.job("echo $RANK/$WORLD_SIZE", **keys), "--in", "alloc", "-f").stdout
    assert sorted(ranks.split()) == ["0/4", "1/4", "2/4", "3/4"]
    slurm_user.write("job.sh", "#!/bin/bash\n#SBATCH -a 3,5\n#SBATCH -o out-%a\nsrun echo $SLURM_ARRAY_TASK_ID\n")
    slurm_user("submit", "job.sh", "--in", "alloc", "-f")
    slurm_user("fetch")
    assert {path.name: path.read_text() for path in slurm_user.project.rglob("out-*")} == {
        "out-3": "3\n",
        "out-5": "5\n",
    }


def test_an_srun_that_a_script_hides_never_gets_the_gpus_of_others(slurm_user):
    slurm_user.write("train.sh", "exec srun printenv CUDA_VISIBLE_DEVICES")
    refusal = "srun would use the GPUs and cores of the other"
    packed = slurm_user.job("bash train.sh $n", sweep={"n": "1..2"}, points_at_once=2, resources={"gpus": 1})
    assert slurm_user("submit", packed, "-f", status=1).stdout.count(refusal) == 2
    slurm_user("alloc", "--gpus", "2")
    assert refusal in slurm_user("run", "--in", "alloc", "--gpus", "1", "-f", "--", "sh train.sh", status=1).stdout
    assert "," in slurm_user("run", "--in", "alloc", "-f", "--", "sh train.sh").stdout
    follower = "sbatch --wait -o out --gpus=1 --wrap 'sh train.sh' >/dev/null; cat out"
    assert len(slurm_user("run", "--in", "alloc", "--gpus", "1", "-f", "--", follower).stdout) == 2
