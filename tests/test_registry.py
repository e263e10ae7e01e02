"""A scheduler from a package of its own. tests/contract runs on it too."""

import json
import shutil

import pytest

from tests import plugin

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return plugin.install(tmp_path_factory.mktemp("spool"))


@pytest.fixture
def user(user, installed):
    user.env |= {"HPCKIT_CLUSTER": str(installed[0]), **installed[1]}
    return user


@pytest.fixture
def package(user, tmp_path):
    """This test's own copy of the installed plug-in."""
    user.env["PYTHONPATH"] = str(shutil.copytree(user.env["PYTHONPATH"], tmp_path / "packages"))
    return tmp_path / "packages/hpckit_spool"


def test_its_directives_reach_it_and_its_rules_explain_a_refusal(user):
    job = user.job("echo $SPOOL_QUEUE", directives={"spool": ["--queue long"]})
    assert user("render", job).stdout.splitlines()[1] == "#SPOOL --queue long"
    assert user("submit", job, "--follow").stdout == "long\n"
    elsewhere = user("render", job, "--cluster", "slurm").stderr
    assert "don't carry over: --queue long" in elsewhere
    assert "slurm has no $SPOOL_QUEUE" in elsewhere
    refused = user("run", "--partition", "nope", "--", "true", status=1).stderr
    assert "there is no queue nope" in refused
    assert "short or long" in refused


def test_its_section_of_a_profile_is_checked_and_in_the_schema(user):
    profile = user.write("typo.yaml", "scheduler: spool\nspool: {at_onc: 2}\nspol: {}")
    said = user("clusters", "show", profile, status=2).stderr
    assert "typo.yaml:2: spool.at_onc: unknown key\n  did you mean at_once?" in said
    assert "typo.yaml:3: spol: unknown key\n  did you mean spool?" in said
    keys = json.loads(user("schema", "profile").stdout)["properties"]
    assert "at_once" in json.dumps(keys["spool"])
    assert "spool" in keys["scheduler"]["anyOf"][0]["enum"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["gpus"], "can't tell which GPUs"),
        (["status", "--queue"], "can't list a queue"),
        (["run", "--gpus", "1", "--", "true"], "spool only takes turns"),
        (["run", "--set", "launcher=srun", "--", "true"], "srun is Slurm's"),
        (["run", "--set", "resources.spot=true", "--", "true"], "only Compute Engine"),
    ],
)
def test_what_it_lacks_is_refused_in_a_sentence(user, command, message):
    done = user(*command, status=None)
    assert done.returncode
    assert message in done.stderr


def test_without_a_way_into_jobs_live_work_is_refused_before_anything_is_queued(user, package):
    with (package / "dialect.py").open("a") as dialect:
        dialect.write("DIALECT.attach = None\n")
    for command in ("shell", "jupyter", "ide"):
        assert "no way into a running job" in user(command, status=2).stderr
    assert json.loads(user("status", "--json").stdout) == []
    run = user.submit("sleep 600")
    for command in (["shell", run], ["forward", run, "8000"]):
        assert "no way into a running job" in user(*command, status=1).stderr
    user("cancel", run)


def test_without_accounting_usage_counts_the_users_own_runs(user):
    user.wait(user.submit("true"))
    done = user("usage", "--json")
    assert "counts your hpckit runs" in done.stderr
    assert [row["jobs"] for row in json.loads(done.stdout)] == [1]


def test_a_sweep_whose_plug_in_is_gone_is_still_listed(user):
    run = user.wait(user.submit("true", sweep={"x": [1, 2]}))["id"]
    assert run in user("status", env={"PYTHONPATH": "", "HPCKIT_CLUSTER": "local"}).stdout


def test_a_script_with_its_directives_is_not_run_without_them(user):
    script = user.write("job.sh", "#!/bin/bash\n#SPOOL --queue long\necho hello")
    assert "job.sh:2: hpckit reads #SBATCH and #BSUB, not #SPOOL" in user("submit", script, status=2).stderr


def test_a_run_whose_plug_in_is_gone_is_listed_as_last_seen_until_it_is_back(user):
    ended = user.wait(user.submit("exit 3", directives={"spool": ["--queue long"]}))["id"]
    active = user.submit("echo started; sleep 600")
    user.await_log(active, "started")
    assert user.status(active)["state"] == "running"
    gone = {"PYTHONPATH": "", "HPCKIT_CLUSTER": "local"}
    other = json.loads(user("run", "--json", "--", "true", env=gone).stdout)["id"]
    user("wait", other, env=gone)

    listed = user("status", "--json", env=gone, status=None)
    states = {run["id"]: run["state"] for run in json.loads(listed.stdout)}
    assert states == {ended: "failed", active: "running", other: "completed"}
    assert "the plug-in for the scheduler spool is missing" in listed.stderr
    for command in (["logs", active], ["cancel", active], ["resume", ended], ["why", ended], ["fetch", ended]):
        refused = user(*command, env=gone, status=None)
        assert refused.returncode, command
        assert "plug-in" in refused.stderr, command
    user("cancel", active)
    assert user.wait(active)["state"] == "cancelled"


@pytest.mark.parametrize("file", ["__init__.py", "options.py", "dialect.py"])
def test_a_broken_plug_in_is_named_and_is_in_the_way_of_nobody_else(user, package, file):
    run = user.wait(user.submit("true"))["id"]
    (package / file).write_text("import no_such_module")
    said = user("render", user.job("true"), status=None).stderr
    assert "the plug-in for the scheduler spool doesn't load" in said
    assert "no_such_module" in said
    user.env["HPCKIT_CLUSTER"] = "slurm"
    assert run in user("status").stdout
    user("render", user.write("job.sh", "#SBATCH --time=5\ntrue"))
    user("schema", "profile")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("__init__.py", '("options", "rules")', '("options")', 'such as ("options",)'),
        ("__init__.py", '"rules"', '"rules", "gpus"', "hpckit_spool.gpus"),
        ("options.py", '"spool"', '"spol"', 'OPTIONS.section must be "spool"'),
        ("dialect.py", "def parse_queue", "def parse_q", "parse_queue"),
        ("dialect.py", '"host"', '"pipes"', "attach must be"),
        ("dialect.py", '"host"', '"pipe"', "attach.sh"),
        ("login.sh", "scheduler_query", "scheduler_list", "login.sh doesn't define scheduler_query"),
        ("job.sh", "index=", "slot=", "job.sh doesn't define index"),
    ],
)
def test_a_slip_in_a_plug_in_is_named_before_anything_is_queued(user, package, file, old, new, message):
    edit(package / file, old, new)
    assert message in user("run", "--", "true", status=2).stderr


@pytest.mark.parametrize(("old", "new"), [("refused:", "refuse:"), ("cause:", "caus:"), ("(\\S+)", "(\\S+")])
def test_a_slip_in_its_rules_is_named_and_leaves_the_schedulers_refusal(user, package, old, new):
    edit(package / "rules.yaml", old, new)
    said = user("run", "--partition", "nope", "--", "true", status=1).stderr
    assert "rules.yaml is left out" in said
    assert "no queue called nope" in said


def test_a_parser_that_raises_leaves_the_verdicts(user, package):
    edit(package / "dialect.py", "rows = {}", "rows = 1 / 0")
    done = user("run", "--follow", "--", "exit 3", status=3)
    assert "parse_queue failed with ZeroDivisionError" in done.stderr


def test_a_job_whose_index_is_unset_fails_and_says_so(user, package):
    edit(package / "job.sh", "$SPOOL_INDEX", "$SPOOL_ARRAY_INDEX")
    assert "job.sh gave the index ''" in user("run", "--follow", "--", "true", status=1).stderr


def test_points_that_only_the_scheduler_calls_completed_are_named(user, package):
    edit(package / "job.sh", "$SPOOL_INDEX", "${SPOOL_ARRAY_INDEX:-0}")
    said = user("submit", user.job("echo $x", sweep={"x": [1, 2]}, max_parallel=1), "--follow").stderr
    assert "/1 completed: only the scheduler says so" in said


def test_a_built_in_scheduler_reads_no_entry_points_and_loads_no_other(user):
    job = user.job("true", launcher="srun", directives={"slurm": ["--nice"]})
    loaded = user("render", job, "--cluster", "rwth", env={"PYTHONVERBOSE": "1"}).stderr
    assert "import 'hpckit.schedulers.slurm.dialect'" in loaded
    for module in ("importlib.metadata", "hpckit_spool", "hpckit.schedulers.lsf.", "hpckit.backends.gce."):
        assert f"import '{module}" not in loaded
