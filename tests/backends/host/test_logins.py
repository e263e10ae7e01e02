"""Whole commands, behind logins and wrappers that print, redefine and strip what they like."""

import json
import re
import shutil

import pytest
import yaml

from hpckit import folders
from tests.interactive import live

pytestmark = pytest.mark.cluster
PROFILE = """
. ~/.profile
cd() { builtin cd "$@" && ls; }
for name in mkdir rm cat tar find sed grep date; do eval "$name() { echo 7; command $name \\"\\$@\\"; }"; done
greet() { echo hello; }
export -f cd greet
shopt -s expand_aliases
alias ls='ls -l' mv='mv -v'
export CDPATH=/tmp
SCRATCH=$HOME/scratch
trap 'echo 8' DEBUG EXIT
cd /
set -euC
"""
# Numbers and open lines on both streams, and a status that is not the command's.
CHATTY = 'echo 4242; echo 17 >&2; printf "hours left: 12"; $real "$@"; echo 99; printf 98 >&2; printf bye'


@pytest.fixture
def login(user, cluster, tmp_path):
    """A further login host with this start-up file, and these lines in front of the scheduler's commands."""

    def login(text=". ~/.profile", wrappers=(), lsf=None, keys=()):
        folder = cluster.add_folder()
        for command, lines in dict(wrappers).items():
            real = lsf.bin / command if lsf else shutil.which(command)
            (folder / command).write_text(f"#!/bin/bash -p\nreal={real}\n{lines}\n")
            (folder / command).chmod(0o755)
        host = cluster.add_host(own_home=True, path=[folder, *([lsf.bin] if lsf else [])])
        (host.home / ".bash_profile").write_text(text + "\n")
        keys = {"scheduler": "lsf" if lsf else "slurm", **dict(keys)}
        user.env["HPCKIT_CLUSTER"] = str(cluster.add_profile(host.alias, host.alias, **keys))
        return host

    return login


@pytest.fixture(scope="module")
def lsf(cluster):
    return cluster.add_lsf()


def test_every_command_works_after_a_login_that_redefines_commands(user, login):
    host = login(PROFILE, keys={"workdir": "$SCRATCH/hpckit"})
    user.write("data/in.txt", "in\n")
    command = "echo $SLURM_JOB_ID $(greet) $LOADED_CUDA | tee out.txt"
    run = user.wait(user.submit(command, environment={"modules": ["cuda"]}))
    assert (run["state"], run["dir"]) == ("completed", f"{host.home}/scratch/hpckit/runs/{run['id']}")
    assert user.log(run["id"]).splitlines()[-1] == f"{run['scheduler_id']} hello 12.6.3"
    user("fetch", "--to", "got")
    assert (user.project / "got/out.txt").read_text() == f"{run['scheduler_id']} hello 12.6.3\n"
    user("sync", "data/", f"{user.env['HPCKIT_CLUSTER']}:copy/")
    assert (host.home / "copy/in.txt").read_text() == "in\n"
    assert "volta" in user("gpus").stdout
    user("clean", run["id"], "--yes")
    assert not list((host.home / "scratch/hpckit/runs").iterdir())


@pytest.mark.slow
def test_so_do_a_notebook_and_a_shell_in_its_job(user, login):
    login(PROFILE)
    lab = live.Lab(user, user.job("true", environment={"venv": live.venv()}))
    assert lab.execute(lab.new_kernel(), "print(6 * 7)") == "42"
    (run,) = json.loads(user("status", "--json").stdout)
    assert user("shell", run["id"], "--", "greet").stdout == "hello\n"


@pytest.mark.parametrize("scheduler", ["slurm", "lsf", "direct"])
def test_exported_variables_reach_the_job_though_hpckits_shell_uses_their_names(user, login, lsf, scheduler):
    shell = "".join(path.read_text() for path in folders.PACKAGE.rglob("*.sh"))
    names = sorted({"step", "shell", "needs", *re.findall(r"(?:^|[ (]|for )([a-z]\w*)(?:\+?=| in )", shell, re.M)})
    exports = "".join(f"\nexport {name}='my {name}'" for name in names)
    login(". ~/.profile" + exports, lsf=lsf if scheduler == "lsf" else None, keys={"scheduler": scheduler})
    run = user.wait(user.submit(f"printenv {' '.join(names)}", retries=1))
    assert user.log(run["id"]).splitlines() == [f"my {name}" for name in names]
    assert run["state"] == "completed"


def test_the_id_is_slurms_whatever_its_wrappers_print(user, login, cluster):
    login(wrappers=dict.fromkeys(["sbatch", "squeue", "sacct", "sinfo", "scancel", "srun"], CHATTY))
    submitted = user("submit", user.job("echo $SLURM_ARRAY_JOB_ID; sleep 600", array="3"), "--json")
    run = json.loads(submitted.stdout)
    assert "4242" in submitted.stderr
    user.await_log(run["id"], f"{run['jobs'][0]['scheduler_id']}\n")
    assert "inside 3" in user("shell", run["id"], "--", "echo inside $SLURM_ARRAY_TASK_ID").stdout
    held = user.submit("true", directives={"slurm": ["--hold"]})
    assert user.status(held)["reason"] == "JobHeldUser"
    assert "volta" in user("gpus").stdout
    assert "Invalid partition" in user("submit", user.job("true", resources={"partition": "nope"}), status=1).stderr


@pytest.mark.parametrize(
    "wrapper",
    [
        'echo 4242; $real --parsable "$@"; echo 99',
        '$real "$@"; $real --hold --begin=now+1 --deadline=now+2 --time=1 --wrap=true; echo Submitted batch job 1',
        '$real "$@"; false',
    ],
    ids=["bare numbers", "other jobs", "fails afterwards"],
)
def test_where_the_reply_leaves_doubt_the_queue_gives_the_id(user, login, wrapper):
    login(wrappers={"sbatch": wrapper})
    run = json.loads(user("submit", user.job("echo $SLURM_JOB_ID"), "--json").stdout)
    user.wait(run["id"])
    assert user.log(run["id"]) == f"{run['scheduler_id']}\n"


def test_a_site_is_surveyed_through_such_a_login_and_its_wrappers(user, login, cluster, own_settings):
    chatty = 'echo 4242; $real "$@"; echo 99; printf bye'
    hosts = {"plain": login(), "odd": login(PROFILE, dict.fromkeys(["sinfo", "scontrol", "sacctmgr"], chatty))}
    for name, host in hosts.items():
        user("clusters", "add", name, host.alias, "--ssh-config", cluster.ssh_config)
    plain, odd = (yaml.safe_load(next(own_settings.rglob(f"{name}.yaml")).read_text()) for name in hosts)
    assert odd["description"].split("(")[1] == plain["description"].split("(")[1]
    assert [odd.get(key) for key in ("partitions", "modules", "defaults")] == [
        plain["partitions"],
        plain["modules"],
        plain.get("defaults"),
    ]


def test_a_function_around_sbatch_is_used_and_one_that_reshapes_squeue_is_not(user, login):
    login('. ~/.profile; NOTE=mine; sbatch() { command sbatch --job-name=$NOTE "$@"; }; squeue() { echo 7; }')
    assert user("submit", user.job("echo $SLURM_JOB_NAME"), "--follow").stdout == "mine\n"
    assert user.status(user.submit("true", directives={"slurm": ["--hold"]}))["reason"] == "JobHeldUser"


def test_a_wrapper_that_hides_squeues_failure_does_not_make_a_job_vanish(user, login):
    failing = 'echo "slurm_load_jobs error: Unable to contact slurm controller (connect failure)" >&2; echo bye'
    login(wrappers={"squeue": failing})
    assert "doesn't answer" in user("status", user.submit("true", directives={"slurm": ["--hold"]})).stderr


def test_the_id_is_lsfs_whatever_its_wrappers_print(user, login, lsf):
    function = 'bsub() { echo "Job <1> is submitted to queue <old>."; command bsub "$@"; }'
    login(f"{function}\n{PROFILE}", dict.fromkeys(["bsub", "bjobs"], CHATTY), lsf)
    user.submit("true")
    submitted = user("submit", user.job("echo $LSB_JOBID"), "--json")
    run = json.loads(submitted.stdout)
    assert "queue <old>" in submitted.stderr
    assert "doesn't answer" not in user("status").stderr
    assert user.wait(run["id"])["state"] == "completed"
    assert user.log(run["id"]).splitlines()[-1] == run["scheduler_id"]


@pytest.mark.parametrize(
    ("text", "wrappers"),
    [
        ("export SBATCH_EXPORT=NONE SLURM_EXPORT_ENV=NONE SRUN_EXPORT_ENV=NONE", {}),
        ("", {"sbatch": 'SBATCH_EXPORT=NONE exec $real "$@"'}),
    ],
    ids=["variable", "wrapper"],
)
def test_ranks_have_their_variables_where_the_site_exports_none(user, login, text, wrappers):
    login(f". ~/.profile; {text}", wrappers)
    environment = {"variables": {"A": "a"}}
    job = user.job(["printenv", "A", "HPCKIT_ATTEMPT"], launcher="srun", environment=environment)
    assert user("submit", job, "--follow").stdout.split()[-2:] == ["a", "1"]


@pytest.mark.parametrize("scheduler", ["slurm", "lsf", "lsf by file"])
@pytest.mark.parametrize("workdir", ["""~/50%j %A%%x %J%I it's "new" & [x]""", "~/back\\slash"])
def test_a_work_folders_name_is_no_pattern(user, login, lsf, scheduler, workdir):
    by_file = scheduler == "lsf by file"
    keys = {"workdir": workdir, **({"lsf": {"submit": "file"}} if by_file else {})}
    host = login(lsf=None if scheduler == "slurm" else lsf, keys=keys)
    with lsf.changed(parse_script=by_file):
        run = user.wait(user.submit("echo $n", sweep={"n": [5, 6]}, name="100%j"))
    assert (run["state"], user.log(run["id"])) == ("completed", "[0] 5\n[1] 6\n")
    batch = host.home / workdir[2:] / "runs" / run["id"] / "submissions/1/0"
    assert len(list(batch.glob("[0-9].out"))) == (0 if scheduler == "slurm" and "\\" in workdir else 2)
