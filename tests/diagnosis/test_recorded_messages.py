"""Messages of programs that the tests don't install, as these versions printed them, shortened:

hydra-core 1.3.8, omegaconf 2.3.1, huggingface-hub 2.9.0, transformers 5.27.1, datasets 5.2.0, requests 2.34.2,
httpx 0.29.0, pip 26.3.1, wandb 0.32.0, torch 2.13.0 and Open MPI 4. LSF's report and the epilogue follow public logs.
"""

import pytest

from hpckit import Job, State
from hpckit.config.job import Resources
from hpckit.diagnosis import adopted, failures, missing
from tests.diagnosis.test_rules import TRACEBACK, died

HYDRA_END = "\n\nSet the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.\n"
NO_DNS = "[Errno -3] Temporary failure in name resolution"
RULER = "-" * 60
TORCHRUN = f"""\
E0102 11:26:33.409000 27468 site-packages/torch/distributed/elastic/multiprocessing/api.py:1002] failed (exitcode: 3) \
local_rank: 0 (pid: 27479) of binary: /v/bin/python
Traceback (most recent call last):
  File "<frozen runpy>", line 198, in _run_module_as_main
  File "/v/lib/python3.11/site-packages/torch/distributed/launcher/api.py", line 383, in launch_agent
    raise ChildFailedError(
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
{"=" * 60}
train.py FAILED
{RULER}
Failures:
  <NO_OTHER_FAILURES>
{RULER}
Root Cause (first observed failure):
[0]:
  rank      : 0 (local_rank: 0)
  exitcode  : 3 (pid: 27479)
  traceback : To enable traceback see: https://pytorch.org/docs/stable/elastic/errors.html
{"=" * 60}
"""
MPIRUN = f"""\
{RULER}
Primary job  terminated normally, but 1 process returned
a non-zero exit code. Per user-direction, the job has been aborted.
{RULER}
{RULER}
mpirun detected that one or more processes exited with non-zero status, thus causing
the job to be terminated. The first process to do so was:

  Process name: [[1944,1],2]
  Exit code:    3
{RULER}
"""
SRUN = """\
srun: error: node1: task 1: Exited with exit code 7
srun: Terminating StepId=9.0
slurmstepd: error: *** STEP 9.0 ON node1 CANCELLED AT 2027-01-02T11:26:33 ***
srun: error: node1: task 0: Terminated
srun: Force Terminated StepId=9.0
"""
LSF_REPORT = f"""\
{RULER}
Sender: LSF System <lsfadmin@n1>
Subject: Job 7: <train> in cluster <lab> Exited
# LSBATCH: User input
python train.py || echo "CUDA out of memory?"
{RULER}
Exited with exit code 1.
Resource usage summary:
    Max Memory :                                 6 MB
The output (if any) is above this job summary.
PS:
Read file <7.err> for stderr output of this job.
"""
EPILOGUE = f"{RULER}\nBegin Slurm Epilog: Jan-02-2027 16:10:06\nJob ID:        1470\nQOS:           normal\n{RULER}\n"


def ended(log, notes="", scheduler="slurm", state=State.FAILED):
    job = Job(step="main", state=state, exit_code=1, started=1)
    return failures.explain(failures.Failure(scheduler, "r1", "r1", job, Resources(), "", log, notes))


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("Could not override 'seed'.\nTo append to your config use +seed=1", "no seed to override"),
        ("In 'config': Could not find 'model/big'\n\nAvailable options in 'model':\n\tsmall", "no config model/big"),
        ("Ambiguous value for argument 'lr=1,2'\n1. To use it as a list, use key=[value1,value2]", "lr=1,2 for a"),
        ("You must specify 'model', e.g, model=<OPTION>", "a value for model"),
        ("no viable alternative at input 'a(b'", "can't read"),
        ("mismatched input '=' expecting <EOF>", "can't read"),
        ("Error parsing override 'lr'\nmissing EQUAL at '<EOF>'", "can't read"),
        ("Could not append to config. An item is already at 'lr'.", "has lr already"),
        ("Cannot find primary config 'nope'. Check that it's in your config search path.", "the config nope"),
        ("Check that the config directory '/a/conf' exists and readable", "the config /a/conf"),
        ("Error locating target 'nope.Net', set env var HYDRA_FULL_ERROR=1 to see chained exception.", "nope.Net"),
        ("Error in call to target 'a.Net':\nTypeError(\"unexpected keyword argument 'bad'\")", "a.Net failed"),
        (f"{TRACEBACK}omegaconf.errors.MissingMandatoryValue: Missing mandatory value: need", "a value for need"),
        (f"{TRACEBACK}omegaconf.errors.InterpolationKeyError: Interpolation key 'nope' not found", "no key nope"),
        (f"{TRACEBACK}omegaconf.errors.ConfigAttributeError: Key 'zip' is not in struct", "no key zip"),
        (
            f"{TRACEBACK}omegaconf.errors.InterpolationResolutionError: KeyError raised while resolving interpolation:"
            " \"Environment variable 'NOPE' not found\"",
            "reads $NOPE",
        ),
        (f"Error executing job with overrides: ['lr=0']\n{TRACEBACK}ZeroDivisionError: no", "at lib/train.py:7"),
    ],
)
def test_hydras_errors_are_explained(log, cause):
    assert cause in died(log + HYDRA_END).cause


@pytest.mark.parametrize(
    ("log", "fix"),
    [
        (f"{TRACEBACK}huggingface_hub.errors.LocalEntryNotFoundError: Got: ConnectError: {NO_DNS}", "HF_HOME"),
        (f"{TRACEBACK}ConnectionError: Couldn't reach 'lab/data' on the Hub (OfflineModeIsEnabled)", "HF_HOME"),
        (
            f"'{NO_DNS}' thrown while requesting HEAD https://hub.invalid/lab/model/resolve/main/config.json\n"
            f"{TRACEBACK}OSError: We couldn't connect to 'https://hub.invalid' to load the files, and couldn't find",
            "HF_HOME",
        ),
        (f"{TRACEBACK}httpx.ConnectError: {NO_DNS}", "environment.prepare"),
        (f"{TRACEBACK}requests.exceptions.ConnectionError: (Caused by NameResolutionError(", "environment.prepare"),
        (
            "WARNING: Retrying (Retry(total=0)) after connection broken by 'NameResolutionError(\n"
            "ERROR: Could not find a version that satisfies the requirement einops (from versions: none)\n"
            "ERROR: No matching distribution found for einops",
            "environment.install",
        ),
        ("fatal: unable to access 'https://git.invalid/a.git/': Could not resolve host: git.invalid", "proxy"),
        (
            f"{TRACEBACK}wandb.errors.errors.CommError: Timed out while retrying: Post: dial tcp: lookup wandb.invalid",
            "WANDB_MODE=offline",
        ),
        (f"{TRACEBACK}git.exc.InvalidGitRepositoryError: /w/runs/r1/shared", "$HPCKIT_GIT_COMMIT"),
    ],
)
def test_what_a_node_cannot_reach_is_blamed_only_if_the_job_ended_there(log, fix):
    assert fix in died(log).fix
    assert "doesn't know" in died(log.replace(TRACEBACK, "") + "\nepoch" * 5).cause
    assert "KeyError" in died(f"{log}\n{TRACEBACK}KeyError: 1").cause
    assert "it was killed" in died(log.replace(TRACEBACK, ""), 137).cause


@pytest.mark.parametrize(
    ("scheduler", "boilerplate", "cause"),
    [
        ("slurm", SRUN, "rank 1 exited with code 7"),
        ("slurm", EPILOGUE, "doesn't know"),
        ("lsf", LSF_REPORT, "doesn't know"),
        ("lsf", MPIRUN, "rank 2 failed first"),
        ("direct", TORCHRUN, "local rank 0 exited with code 3"),
        ("slurm", TORCHRUN.replace("exitcode: 3", "exitcode: -9") + SRUN + EPILOGUE, "local rank 0 was killed"),
    ],
    ids=["srun", "epilogue", "report", "mpirun", "torchrun", "all"],
)
def test_boilerplate_is_never_quoted(scheduler, boilerplate, cause):
    for own in ((), ("last words",)):
        found = ended("\n".join([*own, boilerplate]), scheduler=scheduler)
        assert (cause in found.cause, found.evidence) == (True, own)
    found = ended(f"{TRACEBACK}KeyError: 1\n{boilerplate}", scheduler=scheduler)
    assert (found.cause, found.evidence[-1]) == ("Python raised KeyError at lib/train.py:7", "KeyError: 1")


def test_what_a_site_adds_to_the_schedulers_own_file_is_not_taken_for_the_jobs():
    notes = "Thank you for computing with us\n/etc/epilog: line 3: jobstats: command not found"
    assert "KeyError" in ended(f"{TRACEBACK}KeyError: 1", notes).cause
    silent = ended("", notes.split("\n")[0])
    assert (silent.evidence, silent.fix) == ((), "it exited with code 1, and printed nothing")


def test_the_schedulers_reason_for_a_kill_is_still_the_evidence():
    limit = "TERM_RUNLIMIT: job killed after reaching LSF run time limit."
    report = LSF_REPORT.replace("Exited with", f"{limit}\nExited with")
    assert ended("epoch 1", report, "lsf", State.TIMEOUT).evidence == (limit,)
    assert "couldn't write" in ended("", report.replace("RUNLIMIT", "CWD_NOTEXIST"), "lsf").cause


def test_a_block_without_its_end_hides_none_of_the_jobs_lines():
    assert ended("Begin Slurm Prolog\nlast words").evidence == ("last words",)


def test_a_job_that_hpckit_did_not_submit_gets_no_advice_on_params():
    fix = adopted.reworded(died("train.py: error: the following arguments are required: --lr")).fix
    assert fix == "add it to the command"


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: './data/a b.csv'", "data/a b.csv"),
        ("[rank0]: FileNotFoundError: data/a.txt not found.", "data/a.txt"),
        ("/v/bin/python: can't open file '/w/runs/r1/shared/a.py': [Errno 2] No such file or directory", "a.py"),
        ("cat: data/a b: No such file or directory", "data/a b"),
        ("/w/main.sh: line 9: ./go.sh: No such file or directory", "go.sh"),
        ("ls: cannot access \u2018../a\u2019: No such file or directory", "../a"),
        ("ModuleNotFoundError: No module named 'data.loader'", "data/loader.py"),
        ("In 'config': Could not find 'model/big'", "conf/model/big.yaml"),
        ("WARNING: local.yaml not found, using the defaults", None),
        ("    raise FileNotFoundError('data')", None),
    ],
)
def test_a_missing_files_path_is_read_from_the_message(line, path):
    found = missing.paths([line], "\tprovider=main, path=file:///w/runs/r1/points/main/0/conf\n")
    assert next(iter(found), None) == path
