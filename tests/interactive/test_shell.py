"""`hpckit shell`, and each of the ways into a job."""

import json
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pexpect
import pytest

from testcluster.lsf.site import HOSTS
from tests import stacks
from tests.interactive import live
from tests.services import require
from tests.terminals import check_resize_interrupt_and_exit
from tests.transports.test_terminal import X_CLIENT, display  # noqa: F401
from tests.user import until

pytestmark = pytest.mark.cluster


def serving(user, **keys):
    """A running job with a web server, and its port."""
    user.write("page.txt", "from the job")
    run = user.submit(live.WEB_SERVER, **keys)
    return run, until(lambda: re.search(r"port (\d+)", user.log(run)))[1]


def page(address):
    return live.web().get(f"{address}/page.txt", timeout=120).text


@pytest.mark.parametrize("scheduler", ["slurm", "lsf"])
def test_the_terminal_is_real(slurm_user, cluster, on_terminal, scheduler):
    if scheduler == "lsf":
        slurm_user.env["HPCKIT_CLUSTER"] = str(cluster.add_lsf().profile)
    environment = {"modules": ["CUDA/12.6.3"], "secrets": ["KEY"]}
    slurm_user.env["KEY"] = "s3cret"
    run, _ = serving(slurm_user, resources={"gpus": 2}, environment=environment)
    child = on_terminal("shell", run)
    child.sendline('echo "has $CUDA_VISIBLE_DEVICES $LOADED_CUDA $KEY $(type -t module) $(cat page.txt)"')
    child.expect(r"has \d,\d 12.6.3 s3cret function from the job")
    check_resize_interrupt_and_exit(child)
    assert slurm_user.status(run)["state"] == "running"


def test_a_point_of_a_sweep_is_entered_by_name(slurm_user):
    run = slurm_user.submit("echo up; sleep 600", sweep={"lr": [0.1, 0.2]})
    until(lambda: slurm_user.log(run).count("up") == 2)
    assert f"as in {run}/0" in slurm_user("shell", run, "--", "true", status=2).stderr
    for point, value in enumerate(("0.1", "0.2")):
        done = slurm_user("shell", f"{run}/{point}", "--", 'echo "$lr ${PWD##*/}"')
        assert done.stdout == f"{value} {point}\n"


@pytest.mark.slow
def test_a_job_in_a_container_is_entered_through_that_container(slurm_user, cluster):
    require(shutil.which("micromamba"), "micromamba is not installed")
    cluster.run(
        """
        mkdir -p ~/live-image/{bin,etc,tmp,proc,sys,dev} && cd ~/live-image && echo inside >etc/where
        cp /bin/{bash,sleep} bin && ln -sf bash bin/sh && cp --parents $(ldd /bin/bash | grep -o '/[^ ]*') .
        """
    )
    environment = {"container": "~/live-image", "variables": {"PATH": f"$PATH:{stacks.conda()}/bin"}}
    run = slurm_user.submit("echo ready; sleep 600", environment=environment, resources={"gpus": 1})
    slurm_user.await_log(run, "ready")
    done = slurm_user("shell", run, "--", 'echo "$(</etc/where) $CUDA_VISIBLE_DEVICES ${PWD##*/}"')
    assert re.fullmatch(r"inside \d shared\n", done.stdout)


def test_an_active_run_keeps_its_resources_and_an_ended_allocation_cannot_be_entered(slurm_user):
    run = slurm_user("alloc").stdout.strip()
    assert "keeps its resources" in slurm_user("shell", run, "--gpus", "1", status=2).stderr
    slurm_user("cancel", run)
    assert f"run {run} is over: cancelled" in slurm_user("shell", run, status=1).stderr


def test_x11_reaches_the_laptops_display(slurm_user, display):  # noqa: F811
    display.start()
    assert "welcome" in slurm_user("shell", "--x11", "--", X_CLIENT).stdout


@pytest.mark.slow
def test_an_allocation_ends_even_if_the_laptop_vanishes(slurm_user, on_terminal):
    child = on_terminal("shell", slurm_user.job("python train.py", resources={"gpus": 1}))
    child.sendline('echo "has $CUDA_VISIBLE_DEVICES $(ls)"')
    child.expect(r"has \d job.yaml")
    child.kill(9)
    until(lambda: json.loads(slurm_user("status", "--json").stdout)[0]["state"] == "completed")


def test_many_connections_share_one_job_step(slurm_user, cluster):
    run, port = serving(slurm_user)
    address = live.address(slurm_user.start("forward", run, port))
    idle = [socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) for _ in range(15)]
    with ThreadPoolExecutor(3) as pool:  # With the idle ones, more than sshd's ten sessions.
        assert set(pool.map(page, [address] * 6)) == {"from the job"}
    steps = cluster.run(f"squeue --steps --noheader --format=%i --jobs={slurm_user.status(run)['scheduler_id']}")
    assert len(re.findall(r"\.\d+", steps.stdout)) == 1
    for connection in idle:
        connection.close()


def test_a_port_is_reached_on_a_node_without_openssh(user, cluster):
    broken = cluster.add_folder()
    (broken / "ssh-keygen").symlink_to("/bin/false")
    user.env["HPCKIT_CLUSTER"] = str(cluster.add_profile("no-openssh", cluster.add_host(path=[broken]).alias))
    run, port = serving(user)
    assert page(live.address(user.start("forward", run, port))) == "from the job"
    assert "ssh_to_nodes: true" in user("shell", run, "--x11", env={"DISPLAY": ":99"}, status=1).stderr


@pytest.mark.parametrize("flavour", ["slurm", "openlava"])
def test_the_nodes_own_sshd_is_used_where_it_is_open(user, cluster, flavour):
    name = "node1" if flavour == "slurm" else HOSTS[0]
    node = cluster.add_host(jump="login")
    base = "test" if flavour == "slurm" else cluster.add_lsf(flavour=flavour).profile.stem
    profile = cluster.dir / "clusters" / f"open-{flavour}.yaml"
    # With no battach, ssh is tried without being told.
    profile.write_text(f"extends: {base}\n" + ("ssh_to_nodes: true\n" if flavour == "slurm" else ""))
    user.env |= {"HPCKIT_CLUSTER": profile.stem, "HPCKIT_CLUSTER_PATH": str(profile.parent)}
    with cluster.alias(name, node):
        run, port = serving(user, resources={"nodelist": name})
        assert page(live.address(user.start("forward", run, port))) == "from the job"
        assert node.logins() == 1
        assert user("shell", run, "--", "cat", "page.txt").stdout == "from the job"


def test_the_tunnel_goes_to_the_machine_that_the_job_recorded(user, cluster):
    """One login name stands for two machines, and the job is on the other one."""
    other = cluster.add_host(jump="login")
    user.env["HPCKIT_CLUSTER"] = str(cluster.add_profile("round-robin", "login", scheduler="direct"))
    run, port = serving(user)
    state = f"{user.status(run)['dir']}/steps/main/0.state"
    subprocess.run(["sed", "-i", f"s/ {HOSTS[0]} / {other.alias} /", state], check=True)
    assert page(live.address(user.start("forward", run, port))) == "from the job"
    assert other.logins() == 1


def test_a_fresh_shell_starts_where_its_inputs_are(slurm_user):
    slurm_user.write("data/a", "raw")
    assert slurm_user("shell", "--set", "inputs.d=./data", "--", "cat d/a").stdout == "raw"


def test_a_fresh_allocation_completes_when_its_shell_is_left(slurm_user, on_terminal):
    child = on_terminal("shell")
    child.sendline("echo he''re; exit 1")
    child.expect("here")
    child.expect(pexpect.EOF)
    assert (child.wait(), slurm_user.wait("shell")["state"]) == (1, "completed")
