"""hpckit and the stand-in, each held against Determined's own client."""

import json
import ssl
import subprocess
from pathlib import Path

from testcluster.determined.api import PASSWORD
from tests.contract.clusters.determined import MARKS, USER, stand_in
from tests.contract.test_one_job import NASTY
from tests.user import until

pytestmark = list(MARKS)


def test_det_runs_the_rendered_config_as_it_is_and_sends_what_hpckit_sends(alice, master, det):
    (master.storage / "set").mkdir()
    (master.storage / "set" / "answer").write_text("42")
    alice.write("word.txt", "code")
    resources = {"gpus": 2, "partition": "ada", "shm_size": "4G", "time": "1m"}
    keys = {"params": {"text": NASTY}, "inputs": {"data": f"{master.storage}/set"}, "ports": [6006]}
    job = alice.job('printf %s "$text" >~/text; cat data/answer word.txt; echo', resources=resources, **keys)
    alice.write("task.yaml", alice("render", job).stdout)
    assert "42code" in det("command", "run", "--config-file", "task.yaml", "--context", ".")
    assert (master.home / "text").read_text() == NASTY

    assert alice("submit", job, "--follow").stdout == "42code\n"
    by_det, by_hpckit = (each["body"] for each in master.exchanges if each["name"] == "LaunchCommand")
    assert by_det["config"]["resources"] == {"slots": 2, "resource_pool": "ada", "shm_size": 4 << 30}
    for key in ("resources", "bind_mounts"):
        assert by_hpckit["config"][key] == by_det["config"][key]
    assert set(by_hpckit["files"][0]) == set(by_det["files"][0])
    assert "42code" in det("task", "logs", alice.status("job")["scheduler_id"])


def test_every_request_and_reply_fits_determineds_own_types(alice, master, det, tmp_path):
    del alice.env["DET_USER_TOKEN"]
    alice.env["DET_PASS"] = PASSWORD
    alice("submit", alice.job("echo started; touch out; sleep 600", resources={"gpus": 1}), "--dry-run")
    run = alice.submit("echo started; touch out; sleep 600", resources={"gpus": 1})
    alice.await_log(run, "started")
    for command in (["gpus"], ["logs", "--tail", "1"], ["fetch"], ["cancel", run]):
        alice(*command)
    alice("status", "--cluster", master.profile, env={"XDG_STATE_HOME": str(tmp_path / "second")})
    checker = Path(__file__).with_name("against_bindings.py")
    assert set(det(checker, program="python", input=json.dumps(master.exchanges)).split()) == {
        *("Login", "GetMe", "GetResourcePools", "GetAgents", "GetTask", "GetAllocation", "TaskLogs"),
        *("LaunchCommand", "GetCommands", "GetCommand", "KillCommand", "LaunchShell", "GetShells", "GetShell"),
    }


def test_dets_own_ssh_gets_into_a_shell_through_the_stand_ins_proxy(alice, master, det):
    alice("submit", alice.job("touch out"), "--follow")
    alice("fetch")
    (shell,) = (task.id for task in master.api.tasks.values() if task.kind == "shell")
    assert "hpckit-runs" in det("shell", "open", shell, "--", "-oUserKnownHostsFile=/dev/null", "ls", master.home)


def test_login_is_dets_and_its_token_serves_until_it_expires(alice, master, det, own_settings):
    del alice.env["DET_USER"], alice.env["DET_USER_TOKEN"]
    assert "hpckit login det" in alice("gpus", status=1).stderr
    assert "Logged in" in alice("login", input=f"{USER}\n{PASSWORD}\n").stderr
    assert f"Already logged in to det as {USER}" in alice("login").stderr
    run = alice.wait(alice.submit("true"))
    assert run["dir"].startswith(str(master.home))

    (token,) = (
        token for token in master.api.tokens if token in (own_settings / ".config/determined/auth.json").read_text()
    )
    holders = [path.name for path in own_settings.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]
    assert holders == ["auth.json"]
    assert token not in json.dumps([each["body"] for each in master.exchanges])

    alice("logout")
    assert "not logged in" in alice("gpus", status=1).stderr


def test_a_masters_own_certificate_is_trusted_only_as_det_would_trust_it(user, tmp_path, own_settings):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subject = ["-subj", "/CN=master", "-addext", "subjectAltName=DNS:det.test", "-keyout", key, "-out", certificate]
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with stand_in(tmp_path / "master", tls) as master:
        token = master.api.issue_token(USER)
        user.env |= {"HPCKIT_CLUSTER": str(master.profile), "DET_USER": USER, "DET_USER_TOKEN": token}
        assert "DET_MASTER_CERT_FILE" in user("gpus", status=1).stderr
        store = own_settings / ".config" / "determined" / "certs.json"
        store.parent.mkdir(parents=True)
        store.write_text(json.dumps({master.url: certificate.read_text()}))
        assert "mismatch" in user("gpus", status=1).stderr
        assert not master.exchanges

        user.env["DET_MASTER_CERT_NAME"] = "det.test"
        run = user.submit("echo safe >out")
        until(lambda: user.status(run)["state"] == "completed")
        user("fetch", "--to", "here")  # Through the WebSocket, too.
        assert (user.project / "here" / "out").read_text() == "safe\n"
