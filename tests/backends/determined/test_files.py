"""Mounts, and what goes through a shell task or the master's proxy."""

import socket

from hpckit import backends, shell
from hpckit.config import clusters
from testcluster.determined.api import PASSWORD
from tests.contract.clusters.determined import MARKS
from tests.interactive import live
from tests.user import until

pytestmark = list(MARKS)


def test_the_job_sees_its_inputs_and_the_profiles_mounts_and_nothing_else(alice, master):
    for name in ("lab/vision/a", "shelf/b", "a set/c", "private/d"):
        (master.storage / name).parent.mkdir(parents=True)
        (master.storage / name).write_text(name[-1])
    mounts = f"{{lab: '{master.storage}/lab/$PROJECT', shelf: {{host_path: {master.storage}/shelf, read_only: true}}}}"
    master.profile.with_name("lab.yaml").write_text(
        master.profile.read_text().replace('{"master"', f'{{bind_mounts: {mounts}, "master"')
    )
    command = f"cat lab/a shelf/b in/set/c; touch shelf/new || cat {master.storage}/private/d || echo ' kept out'"
    job = alice.job(
        f"{{ {command}; }} 2>/dev/null", inputs={"in/set": f"{master.storage}/a set"}, resources={"account": "vision"}
    )
    assert alice("submit", job, "-f", "-c", master.profile.with_name("lab.yaml")).stdout == "abc kept out\n"


def test_uploads_fetch_and_clean_share_one_shell_that_takes_no_slot(alice, master, own_settings):
    alice.write("labels/a.txt", "label")
    first = alice.wait(alice.submit("cp data/a.txt best.h5", name="vae", inputs={"data": "./labels"}))
    job = alice.job("cat vae.h5 | tee copy", inputs={"vae.h5": "run:vae/best.h5"})
    assert alice("submit", job, "--follow").stdout == "label"
    alice("fetch", "--to", "here")
    assert [path.name for path in (alice.project / "here").iterdir()] == ["copy"]
    alice("clean", "job", "vae", "--yes")
    assert not (master.home / "hpckit-runs" / "runs" / first["id"]).exists()
    (helper,) = (task for task in master.api.tasks.values() if task.kind == "shell")
    assert helper.config["resources"]["slots"] == 0

    helper.kill()  # As when it has been idle.
    alice("sync", "labels/", ":~/copied")
    assert (master.home / "copied" / "a.txt").read_text() == "label"
    assert not [path for path in own_settings.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]


def test_the_shell_for_files_stays_while_it_is_used_and_then_ends_by_itself(alice, master, monkeypatch):
    limit, source = master.home / "idle-seconds", shell.source
    limit.write_text("300")
    monkeypatch.setattr(shell, "source", lambda *names: source(*names).replace("< 300", f"< $(cat {limit})"))
    for name, value in alice.env.items():
        monkeypatch.setenv(name, value)
    with backends.connect(clusters.load(None)).transport() as transport:
        assert (
            transport.run("sleep 1; echo 3 >new; mv new idle-seconds; sleep 5; echo still here").stdout
            == b"still here\n"
        )
    until(lambda: [task.state for task in master.api.tasks.values()] == ["TERMINATED"])


def test_files_are_not_put_where_they_would_vanish_with_a_container(alice, master):
    alice.write("set/a.txt", "data")
    assert "would vanish" in alice("sync", "set", f":{master.storage}/sets", status=2).stderr
    assert "would vanish" in alice("ide", "--dir", "~/../bob", status=2).stderr
    assert not master.api.tasks


def test_clean_spares_what_a_queued_job_needs(alice, master):
    done = alice.wait(alice.submit("touch best.h5", name="vae"))
    alice.submit("true", inputs={"vae.h5": "run:vae/best.h5"}, resources={"gpus": 9})
    assert "has yet to start" in alice("clean", "vae", "--yes", status=1).stderr
    assert (master.home / "hpckit-runs" / "runs" / done["id"]).exists()


def test_freed_code_comes_back_when_a_resumed_job_starts(alice, master):
    alice.write("src/word", "frozen")
    run = alice.wait(alice.submit('cat src/word; [ "$HPCKIT_ATTEMPT" != 1 ]'))["id"]
    alice("clean", "--code", run, "--yes")
    assert not (master.home / "hpckit-runs/runs" / run / "shared/src").exists()
    said = alice("resume", run, "--follow").stdout
    assert "frozen" in said and "lost" not in said


def test_a_shell_with_another_host_key_than_the_master_named_is_refused(alice, master):
    alice("submit", alice.job("touch out"), "--follow")
    alice("fetch")
    (helper,) = (task for task in master.api.tasks.values() if task.kind == "shell")
    helper.keys["publicKey"] = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"
    failed = alice("fetch", "--to", "again", status=None)
    assert failed.returncode
    assert "host key" in failed.stderr
    assert not (alice.project / "again" / "out").exists()


def test_forward_reaches_a_declared_port_through_the_proxy_and_a_command_cant_be_entered(alice, master):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    alice.write("page.txt", "from the job " * 20000)
    run = alice.submit(f"python3 -u -m http.server {port} --bind 127.0.0.1", ports=[port])
    alice.await_log(run, "Serving")
    forward = alice.start("forward", run, port)
    address = live.address(forward)
    assert live.web().get(f"{address}/page.txt", timeout=120).text == "from the job " * 20000

    other = alice.start("forward", run, port + 1)
    with socket.create_connection(("127.0.0.1", int(live.address(other).rpartition(":")[2]))):
        until(lambda: f"ports: [{port + 1}]" in other.stderr.readline())
    assert "only a shell task can be entered" in alice("shell", run, "--", "true", status=1).stderr
    alice("cancel", run)
    assert forward.wait(120) == 0


def test_the_debug_log_holds_no_password_token_private_key_or_log(alice, master):
    del alice.env["DET_USER_TOKEN"]
    alice.env |= {"DET_PASS": PASSWORD, "HPCKIT_DEBUG": "1"}
    followed = alice("submit", alice.job("echo printed-$((6 * 7)) | tee out"), "--follow")
    log = followed.stderr + alice("fetch").stderr
    assert followed.stdout == "printed-42\n"
    for shown in ("> POST /api/v1/auth/login", "> GET /api/v1/shells/", "/logs", "s, status 200", "> pack"):
        assert shown in log
    assert master.api.tokens
    assert [text for text in (PASSWORD, *master.api.tokens, "PRIVATE KEY", "printed-42") if text in log] == []
