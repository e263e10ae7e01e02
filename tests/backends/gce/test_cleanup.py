"""`clean` frees a run's files in the bucket by the rules for a cluster's."""

import threading
from contextlib import closing

import pytest

from hpckit.backends.gce.api import GoogleApi
from hpckit.config import clusters
from hpckit.runs.cleaning import Cleanup
from testcluster.gce.cloud import BUCKET, Fault
from tests.user import until

pytestmark = [pytest.mark.offline, pytest.mark.slow]

ANY_AGE = ("clean", "--older-than", "0", "--yes")
KEY = "0123456789abcdef0123"


def folders(bucket):
    return {name.split("/")[1] for name in bucket}


def uploads(bucket):
    return sorted(stored.data for name, stored in bucket.items() if name.startswith("runs/inputs/"))


@pytest.fixture
def ended(user, cloud):
    """Gives a finished run without booting a VM, which takes seconds."""

    def submit(files=(), *, event="completed", **keys):
        cloud.compute.boots = False
        run = user.submit("true", **keys)
        vm = cloud.compute.created[-1]
        written = {"claim-1": vm.zone, "state": f"1 1 {event} 0 1 2 {vm.name} vm\n"}
        for name, text in (written | {f"outputs/{name}": name for name in files}).items():
            cloud.storage.put(BUCKET, f"runs/{run}/{name}", text.encode())
        if "keep_alive" not in keys:
            del cloud.compute.machines[next(key for key, each in cloud.compute.machines.items() if each is vm)]
        return run

    return submit


def test_clean_shows_what_was_never_fetched_and_deletes_only_hpckits_files_when_told(user, cloud, bucket):
    del user.env["HPCKIT_YES"]
    user.write("labels/a", "1")
    command = 'head -c 3000000 /dev/urandom >"größe 1.pt"; touch seen; ln -s labels link; echo done'
    run = user.wait(user.submit(command, "--yes", inputs={"labels": "./labels"}))["id"]
    mine = {"runs/notes", f"runs/{run}/notes", "runs/inputs/mine/a", "runs/datasets22/log", f"runs2/{run}/log"}
    for name in mine:
        cloud.storage.put(BUCKET, name, b"")
    user("fetch", run, "seen")
    cloud.storage.put(BUCKET, f"runs/{run}/outputs/no//file", b"1")
    before = dict(bucket)
    assert "older than 30d" in user("clean").stderr
    listed = user("clean", run, "--dry-run").stdout
    assert "2 files, 2.9 MiB: größe 1.pt, outputs/no//file" in listed and "(uploaded input)" in listed
    assert "--yes" in user(*ANY_AGE[:-1], status=1).stderr
    assert bucket == before
    assert f"runs/{run}/notes" in user(*ANY_AGE).stderr
    assert set(bucket) == mine
    assert user("status", "--cluster", cloud.profile, "--json").stdout == "[]\n"


def test_what_an_active_run_or_a_kept_vm_needs_stays(user, cloud, bucket, ended, tmp_path):
    named, addressed, kept = ended(["best"]), ended(["best"]), ended(keep_alive="1h")
    inputs = {"a": f"run:{named}/best", "b": f"gs://{BUCKET}/runs/{addressed}/outputs/"}
    active = user.submit("true", inputs=inputs)
    laptop = {"XDG_STATE_HOME": str(tmp_path / "other laptop")}
    user("status", "--cluster", cloud.profile, env=laptop)
    before = dict(bucket)
    said = user("clean", named, addressed, kept, active, "--yes", status=1, env=laptop).stderr
    assert said.count(f"run {active} needs its files") == 2
    assert f"{active} stays: it is still active" in said and f"{kept} stays: keep_alive holds its VM" in said
    assert bucket == before and len(cloud.compute.machines) == 2
    arriving = "runs/abcdefgh23/submission-1.json"
    cloud.storage.put(BUCKET, arriving, bucket[f"runs/{active}/submission-1.json"].data)
    user("cancel", active, kept)
    until(lambda: not cloud.compute.machines)
    assert user("clean", named, addressed, "--yes", status=1).stderr.count("run abcdefgh23 needs its files") == 2
    del bucket[arriving]
    assert f"run {active} takes an input from {named}, and can't be" in user("clean", named, kept, "--yes").stderr
    assert folders(bucket) == {addressed, active}


def test_an_uploaded_file_goes_with_its_last_run_and_a_fresh_one_without_any_stays(user, cloud, bucket, ended):
    user.write("data/same", "same")
    runs = []
    for version in ("one", "other"):
        user.write("data/changed", version)
        runs.append(ended(inputs={"data": "./data"}))
    cloud.storage.put(BUCKET, f"runs/inputs/{KEY}/{KEY}", b"unused")
    user("clean", runs[0], "--yes")
    assert uploads(bucket) == [b"other", b"same", b"unused"]
    user(*ANY_AGE)
    assert uploads(bucket) == [b"unused"]
    bucket[f"runs/inputs/{KEY}/{KEY}"].facts["updated"] = "2020-01-01T00:00:00.000Z"
    cloud.storage.put(BUCKET, "runs/abcdefgh23/submission-1.json", b"{}")  # It has yet to say what it uses.
    user("clean", "--yes")
    del bucket["runs/abcdefgh23/submission-1.json"]
    assert uploads(bucket) == [b"unused"]
    user("clean", "--yes")
    assert bucket == {}


def test_a_colleagues_run_stays_with_its_uploads(user, bucket, ended, set_options, tmp_path):
    user.write("data/a", "shared")
    ended(inputs={"data": "./data"})
    set_options(user="grace")
    theirs = ended(inputs={"data": "./data"})
    set_options(user="ada")
    user.env["XDG_STATE_HOME"] = str(tmp_path / "a laptop that grace has never used")
    assert "the work of grace" in user(*ANY_AGE).stderr
    assert f"{theirs} stays: it belongs to grace" in user("clean", theirs, "--yes", status=1).stderr
    assert (folders(bucket), uploads(bucket)) == ({theirs, "inputs"}, [b"shared"])


def test_a_clean_that_broke_off_leaves_no_run_that_seems_whole_and_the_next_finishes(user, cloud, bucket, ended):
    user.write("data/a", "1")
    run = ended(map(str, range(30)), event="failed", inputs={"data": "./data"})
    cloud.faults.append(Fault(lambda call: call.parameters.get("object", "").endswith("outputs/7"), 403))
    user("clean", run, "--yes", status=1)
    cloud.faults.clear()
    assert f"runs/{run}/outputs/7" in bucket
    assert user.status(run)["state"] == "failed"
    assert "folder is gone" in user("fetch", run, status=1).stderr
    assert "folder is gone" in user("resume", run, status=1).stderr
    assert "has deleted a part of" in user("submit", user.job("true", inputs={"all": f"run:{run}/"}), status=2).stderr
    assert "(half-deleted run)" in user("clean", "--yes").stdout
    assert bucket == {}
    assert user("status", "--json").stdout == "[]\n"


def test_a_run_that_changes_or_is_resumed_at_the_last_moment_stays(user, cloud, bucket, ended):
    user.write("data/a", "1")
    changed, resumed = ended(["model"]), ended(["model"], event="failed", inputs={"data": "./data"})

    def resume(call):
        if call.parameters.get("name") == f"runs/{resumed}/hpckit-deleting":
            cloud.storage.put(BUCKET, f"runs/{resumed}/submission-2.json", b"{}")

    before = set(bucket)
    with closing(Cleanup(clusters.load(str(cloud.profile)))) as cleanup:
        assert len(cleanup.look()) == 3
        cloud.storage.put(BUCKET, f"runs/{changed}/outputs/model", b"newer")
        cloud.faults.append(Fault(resume))
        assert cleanup.free() == set()
    assert "changed since they were listed" in cleanup.held[changed]
    assert set(bucket) == before | {f"runs/{resumed}/submission-2.json"}


def test_a_resume_that_a_clean_overtakes_makes_no_vm(user, cloud, bucket, ended):
    run = ended(event="failed")

    def clean(call):
        if call.parameters.get("name", "").endswith("submission-2.json"):
            del bucket[f"runs/{run}/run.json"]

    cloud.faults.append(Fault(clean))
    assert "folder is gone" in user("resume", run, status=1).stderr
    assert len(cloud.compute.created) == 1


def test_objects_are_deleted_side_by_side_and_one_that_was_replaced_meanwhile_stays(cloud, bucket, ended, monkeypatch):
    run = ended(map(str, range(8)))
    together, remove = threading.Barrier(8, timeout=120), GoogleApi.remove

    def remove_together(api, address, *generation):
        if "/outputs/" in address and together.wait() is not None and address.endswith("/7"):
            cloud.storage.put(BUCKET, f"runs/{run}/outputs/7", b"mine")
        return remove(api, address, *generation)

    monkeypatch.setattr(GoogleApi, "remove", remove_together)
    with closing(Cleanup(clusters.load(str(cloud.profile)), [run])) as cleanup:
        cleanup.look()
        cleanup.free()
    assert list(bucket) == [f"runs/{run}/outputs/7"]


def test_code_alone_is_refused_by_name(user):
    assert "--code: " in user("clean", "--code", "--yes", status=2).stderr
