"""Who posts to a run's webhook, and when, on this machine."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from hpckit.cli import desktop
from tests import hooks
from tests.user import until

NOTIFY = {"webhook": "MY_HOOK"}
UNSET = {"MY_HOOK": ""}


@pytest.fixture
def hook(user):
    with hooks.serving() as server:
        user.env["MY_HOOK"] = server.url
        yield server


def folder_of(run):
    return Path.home() / "hpckit-runs/runs" / run


def left_by_its_job(user, hook, command="exit 127", **keys):
    """A run that has ended while its hook was out of order, and that no command has seen end."""
    hook.status, earlier = 500, len(hook.requests)
    run = user.submit(command, notify=NOTIFY, **keys)
    until(lambda: len(hook.requests) > earlier and (folder_of(run) / "submissions/1/ended").exists())
    hook.status = 200
    return run


def test_a_packed_sweep_with_retries_posts_once_and_its_resume_again(user, hook):
    keys = {"sweep": {"n": "1..4"}, "points_at_once": 2, "retries": 1, "retry_pause": "1s"}
    run = user.submit('test $n != 3 || test -e "$HPCKIT_RUN_DIR/mended"', notify=NOTIFY, **keys)
    assert hook.await_messages(1)[0].startswith(f"job ({run}) on local: failed (3 completed, 1 failed)\n{run}/2: ")
    user.wait(run)
    (folder_of(run) / "mended").touch()
    user("resume", run)
    hook.await_messages(2)
    user.wait(run)
    assert hook.messages[1:] == [f"job ({run}) on local: completed (4 completed)"]


def test_jobs_that_end_together_post_once(user, hook):
    meet = 'touch "$HPCKIT_RUN_DIR/at$n"; until (($(ls "$HPCKIT_RUN_DIR"/at* | wc -l) == 6)); do sleep 0.01; done'
    run = user.submit(meet, sweep={"n": "1..6"}, max_parallel=6, notify=NOTIFY)
    until(lambda: not list(Path.home().glob("hpckit-runs/secrets/*")))
    assert hook.messages == [f"job ({run}) on local: completed (6 completed)"]


def test_a_requeue_is_no_end_and_the_last_timeout_is(user, hook):
    keys = {"resources": {"time": "2s"}, "max_requeues": 1, "stop_notice": "1s"}
    run = user.submit('until test -e "$HPCKIT_STOP_FILE"; do sleep 0.1; done', notify=NOTIFY, **keys)
    (message,) = hook.await_messages(1)
    assert user.wait(run)["jobs"][0]["attempt"] == 2
    (why,) = json.loads(user("why", run, "--json").stdout)
    assert hook.messages == [message] == [f"job ({run}) on local: timeout\n{why['cause']}\nhpckit why {run}"]


def test_fail_posts_neither_a_success_nor_a_cancel_and_end_posts_a_cancel(user, hook):
    only_failures = {"when": "fail", **NOTIFY}
    user.wait(user.submit("true", notify=only_failures))
    runs = [user.submit("sleep 600", notify=notify) for notify in (only_failures, NOTIFY)]
    user("cancel", *runs)
    assert hook.await_messages(1) == [f"job ({runs[1]}) on local: cancelled"]


def test_a_run_inside_an_allocation_posts_and_doesnt_get_the_holders_variable(user, hook):
    held = json.loads(user("alloc", "--json").stdout)["id"]
    done = user("submit", user.job('echo "[${MY_HOOK-}]"', notify=NOTIFY), "--in", held)
    assert "warning" not in done.stderr
    assert hook.await_messages(1) == [f"job ({done.stdout.strip()}) on local: completed"]
    assert user.log(done.stdout.strip()) == "[]\n"


def test_of_several_commands_on_two_laptops_one_posts_what_the_job_couldnt(user, hook, tmp_path):
    run = left_by_its_job(user, hook)
    laptops = [{}, {}, {"XDG_STATE_HOME": str(tmp_path / "other")}]
    commands = [user.start("status", "--cluster", "local", env=env) for env in laptops]
    assert [each.wait() for each in commands] == [0, 0, 0]
    assert hook.messages == [hook.requests[0][2]["message"]]  # As the job had put it.
    assert "claim_state" not in user("status", run, env={"HPCKIT_DEBUG": "1"}).stderr


def test_a_command_without_the_variable_says_so_once_and_leaves_it(user, hook):
    run = left_by_its_job(user, hook, "true")
    assert user("status", env=UNSET).stderr.count("MY_HOOK is not set on this machine") == 1
    assert user("status", env=UNSET).stderr == ""
    assert hook.messages == []
    user("status")
    assert hook.messages == [f"job ({run}) on local: completed"]


def test_a_hook_that_stays_broken_fails_nothing_and_is_given_up(user, hook):
    run = left_by_its_job(user, hook, "true")
    hook.status = 404
    said = [user("wait", run).stderr for _ in range(6)]
    assert ["status 404" in text for text in said] == [True] * 5 + [False]
    assert "gives up" in said[4]


def test_a_command_posts_for_a_job_that_was_killed_outright_even_as_it_was_posting(user, hook):
    run = user.submit('echo $PPID $$ >"$HPCKIT_RUN_DIR/pids"; exec sleep 600', notify=NOTIFY)
    pids = until(lambda: (folder_of(run) / "pids").exists() and (folder_of(run) / "pids").read_text().split())
    (claim := folder_of(run) / "submissions/1/notices/end").mkdir()
    os.utime(claim, (0, 0))
    for pid in pids:
        os.kill(int(pid), signal.SIGKILL)
    until(lambda: user.status(run)["state"] != "running")
    (message,) = hook.messages
    assert message.startswith(f"job ({run}) on local: unknown\nhpckit doesn't know: it left the queue")
    assert not list(Path.home().glob("hpckit-runs/secrets/*"))


def test_a_node_whose_python_is_broken_leaves_the_begin_and_the_end_to_commands(user, hook):
    user.write("bin/python3", "#!/bin/sh\nexit 1\n").chmod(0o755)
    user.env["PATH"] = f"{user.project}/bin:{os.environ['PATH']}"
    command = 'until test -e "$HPCKIT_RUN_DIR/go"; do sleep 0.1; done'
    run = user.submit(command, notify={"when": ["begin", "end"], **NOTIFY})
    until(lambda: user.status(run)["state"] == "running")
    (folder_of(run) / "go").touch()
    user("wait", run)
    assert hook.messages == [f"job ({run}) on local: {word}" for word in ("started", "completed")]


def test_no_secret_is_left_anywhere_or_reaches_the_hook(user, hook):
    user.env |= {"API_KEY": "first-half:0123456789abcdef", "HPCKIT_DEBUG": "1"}
    command = 'env | grep -v API_KEY; ps -Aww -o args; eval "${API_KEY#*:}"'
    hook.status = 500
    said = user("submit", user.job(command, notify=NOTIFY, environment={"secrets": ["API_KEY"]}))
    run = said.stdout.strip()
    until(lambda: (folder_of(run) / "submissions/1/ended").exists())
    texts = [said.stderr, user("status").stderr, user("status", env={"API_KEY": ""}).stderr]
    causes = [body["message"].split("\n")[1] for _, _, body in hook.requests]
    assert causes[:2] == ["the command *** wasn't found"] * 2
    assert "left out" in causes[2]
    texts += [path.read_text(errors="replace") for path in Path.home().rglob("*") if path.is_file()]
    assert [text for text in texts if hooks.TOKEN in text] == []


@pytest.mark.parametrize(
    ("notify", "value", "problem"),
    [
        (NOTIFY, "", "MY_HOOK is not set on this machine"),
        (NOTIFY, f"file:///{hooks.TOKEN}", "MY_HOOK doesn't hold a web address"),
        (NOTIFY, f"http://127.0.0.1:{hooks.TOKEN}/", "MY_HOOK doesn't hold a web address"),
        (NOTIFY, f"http://127.0.0.1/{hooks.TOKEN}\nHost: x", "MY_HOOK doesn't hold a web address"),
        (
            {"webhook": f"http://127.0.0.1/{hooks.TOKEN}"},
            "",
            "job.yaml:3: notify.webhook: takes the name of a variable",
        ),
        (f"http://127.0.0.1/{hooks.TOKEN}", "", "a webhook's URL is a secret"),
    ],
)
def test_a_bad_hook_is_refused_without_being_repeated(user, notify, value, problem):
    said = user("submit", user.job("true", notify=notify), env={"MY_HOOK": value}, status=2).stderr
    assert problem in said and hooks.TOKEN not in said
    assert not list(Path.home().glob("hpckit-runs/runs/*"))


def test_a_run_has_one_hook(user, hook):
    steps = {"a": {"command": "true", "notify": NOTIFY}, "b": {"command": "true", "notify": {"webhook": "OTHER"}}}
    assert "the steps name different ones" in user("submit", user.job(steps=steps), status=2).stderr


def test_wait_passes_its_notice_to_the_desktop_as_data(user):
    program = f"#!{sys.executable}\nimport json, sys\njson.dump(sys.argv[1:], open('shown', 'w'))\n"
    user.write("bin/notify-send", program).chmod(0o755)
    user.env |= {"PATH": f"{user.project}/bin:{os.environ['PATH']}", "DISPLAY": ":none", "WSL_DISTRO_NAME": ""}
    runs = [user.submit("true"), user.submit("exit 3")]
    user("wait", "--notify", *runs, status=3)
    text = f"job ({runs[0]}) on local: completed\njob ({runs[1]}) on local: failed"
    assert json.loads((user.project / "shown").read_text()) == ["--", "hpckit", text]


def test_wait_says_at_its_start_that_it_cant_notify(user):
    waiting = user.start("wait", "--notify", user.submit("sleep 600"), env={"SSH_CONNECTION": "1"})
    assert "--notify has no way to tell you: this is an ssh session" in waiting.stderr.readline()


def test_wait_rings_a_terminals_bell_where_there_is_no_desktop(monkeypatch, capsys):
    monkeypatch.setenv("SSH_CONNECTION", "1")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    desktop.notifier()("done")
    assert capsys.readouterr().err == "\a"


@pytest.mark.parametrize(("email", "mails"), [({}, False), ({"email": "me@example.org"}, True)])
def test_beside_a_webhook_mail_is_asked_for_only_with_an_address(user, email, mails):
    file = user.job("true", notify={"when": "end", **NOTIFY, **email}, resources={"time": "1h"})
    assert ("--mail-type=END" in user("render", file, "--cluster", "rwth").stdout) is mails


@pytest.mark.cluster
def test_a_packed_job_that_the_scheduler_ends_posts_for_its_unstarted_points_too(slurm_user, cluster, hook):
    notify = {"when": ["begin", "end"], **NOTIFY}
    job = slurm_user.job("sleep 600", sweep={"n": "1..3"}, points_per_job=3, notify=notify)
    run = json.loads(slurm_user("submit", job, "--json").stdout)
    hook.await_messages(1)
    until(lambda: Path(run["dir"], "steps/main/0.log").exists())
    cluster.run(f"scancel {run['scheduler_id']}")
    assert hook.await_messages(2)[1] == f"job ({run['id']}) on test: cancelled (3 cancelled)"
