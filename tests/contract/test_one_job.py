import json
import signal

import pytest

from tests.user import until

NASTY = "a,b c 'q' \"d\" $HOME `id` $(id) {{ x }} {% y %} \\n #SBATCH é ; & | * ~ \t\n#BSUB -x\n"


def test_follow_streams_the_log_and_exits_with_the_jobs_status(user):
    result = user("submit", user.job("echo out; echo err >&2; printf '\\342ok\\n'; exit 3"), "--follow", status=3)
    assert result.stdout == "out\nerr\n\ufffdok\n"
    run = user.status("job")
    assert (run["state"], run["exit_code"], run["name"]) == ("failed", 3, "job")
    assert run["scheduler_id"]
    assert run["dir"].endswith(run["id"])


def test_a_run_is_found_by_id_prefix_name_and_scheduler_id(user):
    run = user.wait(user.submit("seq 100", name="counting"))
    assert (run["state"], run["exit_code"]) == ("completed", 0)
    for reference in (run["id"][:6], "counting", run["scheduler_id"]):
        assert user("logs", reference, "--tail", "2").stdout == "99\n100\n"


def test_text_reaches_the_job_byte_for_byte(user):
    show = """printf '[%s]' "$text" "$version" "$COPY" "$1" "$2" """
    keys = {
        "params": {"text": NASTY, "version": "3.10"},
        "environment": {"variables": {"COPY": "`id` $version"}},
    }
    result = user("submit", user.job(show, name="a b#c 'd' %j", **keys), "--follow", "--", NASTY, "")
    assert result.stdout == f"[{NASTY}][3.10][`id` 3.10][{NASTY}][]"


def test_a_failing_set_up_line_fails_the_job_before_its_command(user):
    job = user.job("echo reached", environment={"setup": ["echo first", "(exit 4) | cat"]})
    assert user("submit", job, "--follow", status=4).stdout == "first\n"


def test_the_job_runs_a_frozen_copy_of_the_code_and_fetch_brings_what_it_made(user):
    user.write("lib/word.txt", "frozen")
    user.write(".gitignore", "ignored.txt")
    user.write("ignored.txt", "no")
    run = user.submit('cat lib/word.txt >copy.txt; ls; echo "$HPCKIT_RUN_ID $HPCKIT_ATTEMPT"')
    user.write("lib/word.txt", "edited")
    assert user("logs", "-f").stdout.split() == ["copy.txt", "job.yaml", "lib", run, "1"]
    user("fetch")
    fetched = user.project / "hpckit-out" / run
    assert (fetched / "copy.txt").read_text() == "frozen"
    assert not (fetched / "lib").exists()


def test_cancel_ends_a_running_job(user):
    run = user.submit("echo started; sleep 600")
    user.await_log(run, "started")
    assert user.status(run)["state"] == "running"
    user("cancel", run)
    assert user("wait", run, status=1).stderr.count("cancelled")
    assert user.status(run)["state"] == "cancelled"


@pytest.mark.needs("login")
def test_cancel_leaves_no_process_behind(user, site):
    stubborn = "(trap '' TERM; exec sleep 600)"
    run = user.submit(f"{stubborn} & echo $!; setsid sleep 600 & echo $!; echo started; wait")
    user.await_log(run, "started")
    pids = user.log(run).split()[:2]
    user("cancel", run)
    until(lambda: not site.shell(f"ps -o stat= -p {','.join(pids)} | grep -v Z").stdout)


def test_ctrl_c_leaves_the_job_running_and_says_how_to_come_back(user):
    following = user.start("submit", user.job("echo started; sleep 600"), "--follow")
    assert following.stdout.readline() == "started\n"
    following.send_signal(signal.SIGINT)
    said = following.communicate(timeout=60)[1]
    run = user.status("job")
    assert (following.returncode, run["state"]) == (130, "running")
    assert f"hpckit logs -f {run['id']}" in said


def test_a_second_laptop_finds_the_same_run(user, site, tmp_path):
    run = user.wait(user.submit("echo hello; exit 5"))
    user.env["XDG_STATE_HOME"] = str(tmp_path / "second")
    found = {each["id"]: each for each in json.loads(user("status", "-c", site.profile, "--all", "--json").stdout)}
    assert (found[run["id"]]["state"], found[run["id"]]["exit_code"]) == ("failed", 5)
    assert user.log(run["id"]) == "hello\n"


def test_a_dry_run_shows_the_script_and_queues_nothing(user):
    assert "echo never" in user("submit", user.job("echo never"), "--dry-run").stdout
    assert user("status", "--json").stdout == "[]\n"


def test_run_takes_a_command_with_no_file(user):
    assert user("run", "--time", "5m", "--follow", "--", "echo", "a  b", "$HOME").stdout == "a  b $HOME\n"


def test_retries_are_bounded_and_append_to_the_log(user):
    run = user.wait(user.submit("echo try $HPCKIT_ATTEMPT; exit 7", retries=2, retry_pause="1s"))
    assert (run["state"], run["exit_code"], run["jobs"][0]["attempt"]) == ("failed", 7, 3)
    assert [line for line in user.log(run["id"]).splitlines() if "try" in line] == ["try 1", "try 2", "try 3"]


def test_rerun_uses_the_frozen_code_and_says_that_the_laptops_differs(user):
    user.write("word.txt", "old")
    first = user.wait(user.submit('echo "$(cat word.txt) $n"', params={"n": 1}))
    user.write("word.txt", "new")
    again = user("rerun", "--set", "params.n=2", "--follow")
    assert again.stdout == "old 2\n"
    assert "differ" in again.stderr
    assert user("rerun", "--fresh-code", "--follow").stdout == "new 2\n"
    assert user.status("job")["id"] != first["id"]


@pytest.mark.needs("secrets")
def test_a_secret_reaches_the_job_and_is_stored_nowhere_afterwards(user, site, own_settings):
    user.env["TOKEN"] = secret = "s3cr3t-" + NASTY
    run = user.wait(user.submit('printf %s "$TOKEN" | wc -c', environment={"secrets": ["TOKEN"]}))
    assert int(user.log(run["id"])) == len(secret.encode())
    assert site.shell(f"grep -rl s3cr3t- {run['dir']}/../..").stdout == ""
    assert not [path for path in own_settings.rglob("*") if path.is_file() and b"s3cr3t-" in path.read_bytes()]


@pytest.mark.needs("inputs")
def test_an_input_on_the_cluster_appears_in_the_jobs_folder_and_a_missing_one_queues_nothing(user, site):
    site.shell("mkdir -p ~/'my data' && echo 42 > ~/'my data'/answer")
    refused = user("submit", user.job("true", inputs={"data": "~/no-such-data"}), status=2)
    assert "no-such-data" in refused.stderr
    assert user("status", "--json").stdout == "[]\n"
    assert user("submit", user.job("cat data/answer", inputs={"data": "$HOME/my data"}), "-f").stdout == "42\n"


@pytest.mark.needs("login")
def test_the_runs_folder_is_private_and_losing_it_is_no_success(user, site):
    run = user.submit("echo started; sleep 600")
    user.await_log(run, "started")
    folder = user.status(run)["dir"]
    assert site.shell(f"stat -c %a {folder}").stdout == "700\n"
    site.shell(f"rm -rf {folder}")
    assert "folder" in user.status(run)["reason"]
    assert "gone" in user("logs", run, status=1).stderr
    user("cancel", run)
    until(lambda: user.status(run)["state"] in ("cancelled", "unknown"))


@pytest.mark.needs("short-limits")
def test_the_time_limit_ends_the_job(user):
    run = user.wait(user.submit("sleep 600", resources={"time": "2s"}))
    assert run["state"] == "timeout"


@pytest.mark.needs("memory-limit")
def test_a_memory_kill_is_out_of_memory(user):
    hog = "python3 -c 'import time; held = b\"x\" * (400 << 20); time.sleep(600)'"
    assert user.wait(user.submit(hog, resources={"memory": "100M"}))["state"] == "out_of_memory"


@pytest.mark.needs("modules")
def test_modules_load_under_the_sites_names_and_a_missing_one_fails_the_job(user):
    job = user.job("echo $LOADED_CUDA", environment={"modules": ["cuda", "cudnn"]})
    assert user("submit", job, "--follow").stdout.splitlines()[-1] == "12.6.3"
    failed = user("submit", user.job("echo reached", environment={"modules": ["nope/9"]}), "--follow", status=1)
    assert "nope/9" in failed.stdout
    assert "reached" not in failed.stdout


@pytest.mark.needs("gpus")
def test_the_job_gets_its_gpus_and_as_many_threads_as_cores(user):
    job = user.job("echo $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS", resources={"gpus": 2, "cpus_per_task": 2})
    gpus, threads = user("submit", job, "--follow").stdout.split()
    assert (len(set(gpus.split(","))), threads) == (2, "2")


@pytest.mark.needs("mpi")
@pytest.mark.parametrize("launcher", ["mpi", "horovod"])
def test_a_launcher_runs_the_whole_command_once_on_each_rank(user, launcher):
    command = 'echo -n; echo "rank $OMPI_COMM_WORLD_RANK of $OMPI_COMM_WORLD_SIZE $word $1"'
    job = user.job(command, launcher=launcher, params={"word": "a b"}, resources={"tasks": 2})
    lines = user("submit", job, "--follow", "--", "c d").stdout.splitlines()
    assert sorted(lines) == ["rank 0 of 2 a b c d", "rank 1 of 2 a b c d"]
