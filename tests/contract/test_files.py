"""Inputs from the laptop, `fetch`, `sync` and `clean`, on every site with a shell."""

import pytest

pytestmark = pytest.mark.needs("login")


def test_a_laptops_data_is_uploaded_once_and_a_run_keeps_the_version_that_it_got(user, site):
    user.write("labels/a.txt", "first")
    first = user("submit", user.job("cat data/a.txt", inputs={"data": "./labels"}), "--follow")
    assert (first.stdout, "uploaded 1 file" in first.stderr) == ("first", True)
    assert "uploaded" not in user("submit", "job.yaml", "--follow").stderr
    earlier = user.status("job")["dir"]
    user.write("labels/a.txt", "second")
    assert user("submit", "job.yaml", "--follow").stdout == "second"
    assert site.shell(f"cat {earlier}/shared/data/a.txt; ls {earlier}/shared").stdout == "firstdata\njob.yaml\n"


def test_fetch_can_be_repeated_while_the_job_runs_and_spares_the_users_edits(user):
    run = user.submit("echo one | tee notes > log; echo started; until [ -e go ]; do sleep 0.2; done")
    user.await_log(run, "started")
    out = user.project / user("fetch", run).stdout.strip()
    assert sorted(path.name for path in out.iterdir()) == ["log", "notes"]
    (out / "notes").write_text("mine")
    user.write("new/log", "one two")
    user.write("new/notes", "theirs")
    user.write("new/go", "")
    user("sync", "new/", f":{user.status(run)['dir']}/shared")
    assert "notes" in user("fetch", run, status=1).stderr
    assert [(out / name).read_text() for name in ("log", "notes")] == ["one two", "mine"]
    user("fetch", run, "--overwrite")
    assert (out / "notes").read_text() == "theirs"


def test_clean_spares_what_another_laptops_run_needs(user, site, tmp_path):
    done = user.wait(user.submit("echo weights > best.h5", name="vae"))
    laptop = {"XDG_STATE_HOME": str(tmp_path / "other laptop")}
    user("status", "--cluster", site.profile, env=laptop)
    user("submit", user.job("sleep 600", name="user", inputs={"vae.h5": f"run:{done['id']}/best.h5"}), env=laptop)
    assert "needs its files" in user("clean", done["id"], "--yes", status=1).stderr
    assert "still active" in user("clean", "user", "--yes", status=1).stderr
    user("cancel", "user")
    user.wait("user")
    assert "best.h5" in user("clean", done["id"], "--yes").stdout
    assert site.shell(f"test -e {done['dir']}").returncode == 1
