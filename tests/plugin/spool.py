"""A toy scheduler for one machine, which knows nothing of hpckit. It keeps its jobs in $SPOOL_DIR.

spool submit [--comment TEXT] [--array 0,1] [--at-once N] [--after ID,ID] [--queue Q] [--test] SCRIPT
spool list                 a line for each job: ID INDEX STATE EXIT_CODE COMMENT
spool cancel ID[.INDEX]...

A script's `#SPOOL` lines hold more options for `submit`. A job's output goes to INDEX.out beside its script.
"""

import argparse
import itertools
import os
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

SPOOL = Path(os.environ["SPOOL_DIR"])


def submit(*arguments):
    parser = argparse.ArgumentParser("spool submit")
    for name, default in {"comment": "-", "array": "0", "at-once": "8", "after": "", "queue": "short"}.items():
        parser.add_argument(f"--{name}", default=default)
    parser.add_argument("--test", action="store_true")
    script = Path(arguments[-1])
    directives = [line[7:] for line in script.read_text().splitlines() if line.startswith("#SPOOL ")]
    options = parser.parse_args([*shlex.split(" ".join(directives)), *arguments[:-1]])
    if options.queue not in ("short", "long"):
        sys.exit(f"spool: no queue called {options.queue}")
    if options.test:
        return print(f"It would go to the queue {options.queue}.")
    job = _new_job()
    for index in options.array.split(","):
        _write(job / f"{index}.state", f"queued - {options.comment}")
    print(f"spooled {job.name}", flush=True)
    if not os.fork():
        os.setsid()
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        awaited = options.after.split(",")
        while any(id in awaited and state in ("queued", "running") for id, _, state, *_ in _jobs()):
            time.sleep(0.2)
        with ThreadPoolExecutor(int(options.at_once)) as pool:
            for index in options.array.split(","):
                pool.submit(_run, job, index, script, options)
    return None


def list_jobs():
    for fields in _jobs():
        print(*fields)


def cancel(*targets):
    for id, index, state, _, comment in _jobs():
        if state in ("queued", "running") and {id, f"{id}.{index}"} & set(targets):
            (SPOOL / id / f"{index}.cancel").touch()
            if state == "queued":
                _write(SPOOL / id / f"{index}.state", f"cancelled - {comment}")


def _new_job():
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (SPOOL / str(number)).mkdir()
            return SPOOL / str(number)
    return None


def _run(job, index, script, options):
    state, cancelled = job / f"{index}.state", (job / f"{index}.cancel").exists
    if cancelled():
        return
    _write(state, f"running - {options.comment}")
    variables = {"SPOOL_JOB": job.name, "SPOOL_INDEX": index, "SPOOL_QUEUE": options.queue}
    with script.with_name(f"{index}.out").open("a") as output:
        child = subprocess.Popen(["bash", script], env=os.environ | variables, stdout=output, stderr=output)
    while child.poll() is None and not cancelled():
        time.sleep(0.1)
    child.send_signal(signal.SIGTERM)
    code = child.wait()
    _write(state, f"{'cancelled' if cancelled() else 'ended'} {code} {options.comment}")


def _write(path, text):
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(text)
    draft.replace(path)


def _jobs():
    return [(path.parent.name, path.stem, *path.read_text().split()) for path in SPOOL.glob("*/*.state")]


{"submit": submit, "list": list_jobs, "cancel": cancel}[sys.argv[1]](*sys.argv[2:])
