import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit import Job, State
from hpckit.config.job import Resources
from hpckit.config.units import Duration, Memory
from hpckit.diagnosis import efficiency, failures, missing, rules, running
from hpckit.schedulers.accounting import Details
from hpckit.schedulers.lsf import accounting
from hpckit.schedulers.slurm import accounting as slurm_accounting

TRACEBACK = (
    'Traceback (most recent call last):\n  File "/w/runs/r1/shared/lib/train.py", line 7, in <module>\n    go()\n'
)


def died(log, exit_code=1):
    job = Job(step="main", state=State.FAILED, exit_code=exit_code)
    return failures.explain(failures.Failure("slurm", "r1", "r1/2", job, Resources(), "", log, ""))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("job.sh: line 3: module: command not found", "no `module` command"),
        ("main.sh:12: command not found: pyhton", "command pyhton"),
        ("slurmstepd: error: execve(): train: No such file or directory", "command train"),
        ("Lmod has detected the following error: These module(s) exist but cannot be loaded as requested", "first"),
        ("ERROR: Unable to locate a modulefile for 'cuda/99'", "no module"),
        ("CondaError: Run 'conda init' before 'conda activate'", "hook"),
        ("ModuleNotFoundError: No module named 'torch'", "no module torch"),
        ("JupyterLab is not installed for /usr/bin/python3", "/usr/bin/python3 has no JupyterLab"),
        ("ImportError: libcudnn.so.8: cannot open shared object file: No such file", "library libcudnn.so.8"),
        ("ImportError: /w/envs/a/_core.so: failed to map segment from shared object", "noexec"),
        ("hpckit: docker://a:9 could not be pulled", "image docker://a:9"),
        ("OSError: [Errno 122] Disk quota exceeded", "quota"),
        (f"{TRACEBACK}OSError: [Errno 30] Read-only file system: 'data/cache'", "read-only"),
        ("job.sh: line 4: data/out.txt: Read-only file system", "read-only"),
        ("  choose another --job_id, or remove this one's whole folder to start again", "another training"),
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "on the GPU"),
        (f"{TRACEBACK}RuntimeError: No CUDA GPUs are available", "no GPU"),
        (f"{TRACEBACK}ImportError: libcuda.so.1: cannot open shared object file", "no GPU"),
        ("CUDA error: no kernel image is available for execution on the device", "driver or GPU"),
        ("RuntimeError: CUDA error: invalid device ordinal", "more ranks than GPUs"),
        ("CUDA error: uncorrectable ECC error encountered", "hardware"),
        ("torch.OutOfMemoryError: HIP out of memory. Tried to allocate 24.00 MiB.", "on the GPU"),
        (f"{TRACEBACK}RuntimeError: No HIP GPUs are available", "no AMD GPU"),
        (f"{TRACEBACK}RuntimeError: HIP error: no ROCm-capable device is detected", "no AMD GPU"),
        ("RuntimeError: HIP error: invalid device function", "ROCm build"),
        ("HIP error: no kernel image is available for execution on the device", "ROCm build"),
        ("hipErrorNoBinaryForGpu: Unable to find code object for all current devices!", "ROCm build"),
        ("rocBLAS error: Cannot read /v/torch/lib/rocblas/library/TensileLibrary.dat: Illegal seek", "ROCm build"),
        ("kern_db.hpp:147: Internal error while accessing SQLite database: database disk image is malformed", "cache"),
        ("/MIOpen/src/sqlite_db.cpp:109: open memvfs: unable to open database file", "cache"),
        (f"{TRACEBACK}RuntimeError: miopenStatusInternalError", "MIOpen failed"),
        ("Memory access fault by GPU node-4 (Agent handle: 0x152e220) on address (nil).", "GPU kernel"),
        ("Unable to open /dev/kfd read-write: Permission denied", "may not use"),
        ("RuntimeError: Please use HIP_VISIBLE_DEVICES instead of ROCR_VISIBLE_DEVICES", "Ray"),
        ("guest:5161:5196 [1] p2p.cc:239 NCCL WARN hipIpcGetMemHandle failed : invalid argument", "RCCL can't"),
        (f"{TRACEBACK}torch.distributed.DistBackendError: NCCL error in: a.cpp:1, unhandled cuda error", "RCCL"),
        ("There are not enough slots available in the system to satisfy the 8", "more ranks"),
        ("*** An error occurred in MPI_Init_thread", "don't match"),
        ("The server socket has failed to listen (errno: 98 - Address already in use).", "port"),
        ("The client socket has timed out after 900s while trying to connect", "reach each other"),
        ("gzip: data/1.gz has 2 other links -- file ignored", "hard link"),
        ("Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7)", "another rank"),
    ],
)
def test_a_known_failure_is_named_and_quoted(line, cause):
    found = died(f"epoch 1\n{line}\nbye\n")
    assert cause in found.cause
    assert found.evidence == (line.split("\n")[-1],)
    assert found.fix


def test_warnings_after_effects_and_earlier_attempts_are_not_blamed():
    log = (
        "No space left on device\nhpckit: attempt 2\n"
        "2026-01-01: W tensorflow/dso_loader.cc:64] libnvinfer.so.7: cannot open shared object file\n"
        "2026-01-01: E cuda_driver.cc:274] failed call to cuInit: CUDA_ERROR_NO_DEVICE\n"
        + "".join(f"[rank1]: {line}\n" for line in f"{TRACEBACK}ValueError: bad label".split("\n"))
        + f"{TRACEBACK}torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"
    )
    found = died(log)
    assert found.cause == "Python raised ValueError at lib/train.py:7"
    assert found.evidence[-1] == "[rank1]: ValueError: bad label"


def test_an_unknown_failure_is_called_so_and_shows_the_logs_end():
    found = died("CUDA_ERROR_NO_DEVICE\n" + "".join(f"line {n}\n" for n in range(50)))
    assert "doesn't know" in found.cause
    assert found.evidence == tuple(f"line {n}" for n in range(40, 50))


@pytest.mark.parametrize(
    ("note", "advice"),
    [
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=9.batch.", "memory=200M"),
        ("error: StepId=9.batch exceeded memory limit (105857600 > 104857600), being killed", "memory=200M"),
        ("error: StepId=9.batch exceeded memory limit (646062080 > 104857600), being killed", "memory=800M"),
    ],
)
def test_the_memory_to_try_is_above_what_the_job_was_seen_to_use(note, advice):
    job = Job(step="main", state=State.OUT_OF_MEMORY)
    assert (
        advice
        in failures.explain(failures.Failure("slurm", "r1", "r1", job, Resources(memory=Memory(100)), "", "", note)).fix
    )


def test_a_kill_alone_is_not_called_out_of_memory():
    assert "doesn't say so" in died("", 137).cause
    assert "native code" in died("", 139).cause


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("environment.python is 3.12, but the environment has Python 3.11.17; change one of them", "Python 3.11.17"),
        ("environment.venv was moved or has lost its Python; make it again", "the venv was moved"),
        ("main.sh: line 17: NOPE: is not set", "uses $NOPE"),
        ("FATAL:   container creation failed: while mounting /a b: mount source /a b doesn't exist", "/a b is to be"),
    ],
)
def test_what_the_script_itself_objects_to_is_known(line, cause):
    assert cause in rules.first("slurm", "log", [line]).cause


@pytest.mark.parametrize(
    ("reason", "cause", "starts"),
    [
        ("Priority", "ahead", "by itself"),
        ("AssocGrpCPUMinutesLimit", "budget", "after help"),
        ("AssocGrpCPURunMinutesLimit", "cap", "by itself"),
        ("QOSMaxJobsPerUserLimit", "cap", "by itself"),
        ("QOSMaxWallDurationPerJobLimit", "outside the limits", "never"),
        ("QOSMinGRES", "only jobs with GPUs", "never"),
        ("ReqNodeNotAvail, Reserved for maintenance", "maintenance", "by itself"),
        ("DependencyNeverSatisfied", "has failed", "never"),
        ("Dependency", "hasn't ended", "by itself"),
        ("job requeued in held state", "on hold", "after help"),
        ("launch failed requeued held", "on hold", "after help"),
    ],
)
def test_a_reason_for_waiting_is_put_plainly(reason, cause, starts):
    found = rules.first("slurm", "waiting", [reason])
    assert (cause in found.cause, found.starts) == (True, starts)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("Invalid account or account/partition combination specified", "account"),
        ("Invalid generic resource (gres) specification", "GPU type"),
        ("Requested time limit is invalid (missing or exceeds some limit)", "time limit"),
        ("Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)", "budget"),
        ("Job dependency problem", "waits for"),
        ("Invalid job array specification", "index"),
        ("Invalid directive found in batch script: b", "directives"),
        ("Unable to contact slurm controller (connect failure)", "busy or down"),
    ],
)
def test_a_refusal_is_explained(words, cause):
    assert cause in rules.first("slurm", "refused", ["sbatch: a note from the site", words]).cause


def test_the_advice_names_the_commands_of_the_runs_own_scheduler():
    assert "`bqueues`" in rules.first("lsf", "refused", ["nope: No such queue. Job not submitted."]).fix
    assert "site's own" in rules.first("lsf", "refused", ["Request aborted by esub. Job not submitted."]).cause
    assert "isn't free" in rules.first("lsf", "waiting", ["New job is waiting for scheduling"]).cause
    assert rules.first("lsf", "waiting", ["Priority"]) is None


@pytest.mark.parametrize("scheduler", ["slurm", "lsf", "direct"])
@pytest.mark.parametrize("section", ["refused", "waiting", "log", "boilerplate", "exit_code"])
def test_every_rule_loads_and_none_explains_a_harmless_line(scheduler, section):
    assert rules.first(scheduler, section, ["all is well"]) is None


def test_large_waste_gets_a_tighter_request_and_a_good_fit_none():
    job = Job(step="main", state=State.COMPLETED, started=1, ended=3601)
    notes = "hpckit: point 0 used cpu=7200 memory=3000 gpu=85 gpu_memory=20480\n"
    wasteful = Resources(cpus_per_task=16, memory=Memory(65536), time=Duration(86400))
    use = efficiency.measure(job, wasteful, Details(), notes)
    assert efficiency.describe(use) == [
        "time    1h of 1d",
        "CPU     2.0 of 16 cores busy, on average",
        "memory  2.9G of 64G at the highest sample",
        "GPU     85% busy, on average, 20.0G of memory at the most",
    ]
    assert efficiency.tighter(use, wasteful) == {"time": "1h30m", "cpus_per_task": "3", "memory": "5G"}
    fitting = Resources(cpus_per_task=3, memory=Memory(5120), time=Duration(5400))
    assert efficiency.tighter(efficiency.measure(job, fitting, Details(), notes), fitting) == {}


def test_gpus_are_counted_once_however_the_site_tracks_them():
    reply = "a|me|10|cpu=4,gres/gpu:volta=2,gres/gpu=2,mem=1G\na|me|10|cpu=1,gres/gpu:a100=3\na|me|0|\n"
    assert [charge[2:] for charge in slurm_accounting.parse_charges(reply)] == [(40, 20), (10, 30)]


def test_lsfs_queue_is_read_with_and_without_hosts():
    reply = (
        "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME\n"
        "3       user001 RUN   normal     n1          n1:n1       my job     Dec 25 04:44\n"
        "6       user001 PEND  normal     n1             -        orphan     Dec 25 04:44\n"
        "7       user001 PEND  normal     n1                      a b        Dec  5 04:44\n"
    )
    found = [(job.state, job.name, job.detail) for job in accounting.parse_queue(reply)]
    assert found == [("running", "my job", "n1:n1"), ("pending", "orphan", ""), ("pending", "a b", "")]


@given(
    st.lists(st.sampled_from([TRACEBACK, "\n", "|", "1", "Error", ": ", "mem=", "{0}", "now "]) | st.text()).map(
        "".join
    )
)
def test_any_text_gets_an_answer(text):
    assert died(text).cause
    assert all(path.isprintable() for path in missing.paths(f"No such file: {text}".split("\n"), text))
    assert running.parse(text) == {}
    assert isinstance(slurm_accounting.parse_so_far(f"live|1.0|{text}", ""), Details)
    assert isinstance(slurm_accounting.parse_details(text, ""), Details)
    for parse in (slurm_accounting.parse_charges, slurm_accounting.parse_queue, accounting.parse_queue):
        assert len(parse(text)) <= text.count("\n") + 1
