"""What waiting costs the login node and the scheduler. It needs strace, which follows each command's shells there.

python -m benchmarks.waiting [--minutes N]
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import NamedTuple

import yaml

from benchmarks.bench import HPCKIT
from testcluster import TestCluster

TRACED_SHELL = '#!/bin/sh\nexec strace -fqq --seccomp-bpf -e trace=%process -o {folder}/trace.$$ bash "$@"\n'
CHATTY = 'while ((EPOCHSECONDS < end)); do echo "loss 0.25"; sleep 1; done'
# Points of 20 s, four at once, for as long as the others take.
SWEEP = "((EPOCHSECONDS > end)) || { echo started; sleep 20; }"


class Case(NamedTuple):
    label: str
    words: str
    run_folder: Path
    traces: Path
    env: dict[str, str]


def prepare(cluster: TestCluster, root: Path, label: str, words: str, job: Mapping[str, object]) -> Case:
    """Each has its own host and work folder, so none shares another's answers from the scheduler."""
    name, traces = re.sub(r"\W+", "-", label), cluster.add_folder()
    traces.chmod(0o777)
    (traces / "shell").write_text(TRACED_SHELL.format(folder=traces))
    (traces / "shell").chmod(0o755)
    host = cluster.add_host(env={"SHELL": str(traces / "shell")})
    profile = cluster.add_profile(name, host.alias, workdir=f"~/{name}")
    (project := root / name).mkdir()
    (project / "job.yaml").write_text(yaml.safe_dump(job))
    env = os.environ | {"XDG_STATE_HOME": str(root / f"{name}-state"), "HPCKIT_CLUSTER": str(profile)}
    run = json.loads(
        subprocess.check_output([HPCKIT, "submit", "--json"], cwd=project, env=env, stderr=subprocess.DEVNULL)
    )
    time.sleep(1)
    for trace in traces.glob("trace.*"):
        trace.unlink()
    return Case(label, words, Path(run["dir"]), traces, env)


def measure(case: Case, slurm: Path) -> str:
    label, words, folder, traces, env = case
    with subprocess.Popen([HPCKIT, *words.split()], env=env, text=True, stdout=PIPE, stderr=STDOUT) as child:
        assert child.stdout
        next(line for line in child.stdout if re.search(r"completed after|\scompleted\s+\w+ ago", line))
        seen = time.time()
        child.terminate() if "--watch" in words else child.communicate()
    ended = max(path.stat().st_mtime for path in folder.glob("steps/main/*.state"))
    calls = "".join(path.read_text(errors="replace") for path in traces.glob("trace.*")).splitlines()
    processes = sum(bool(re.search(r"\b(v?fork|clone3?)\(", line)) and "CLONE_THREAD" not in line for line in calls)
    questions = sum(
        bool(re.search(rf'execve\("{re.escape(str(slurm))}/s\w+"', line)) and "ENOENT" not in line for line in calls
    )
    counts = f"{questions:3} scheduler calls, {processes:6,} processes"
    return f"  {label:<26} {counts}, end seen after {seen - ended:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder, TestCluster.start() as cluster:
        os.environ.update({f"XDG_{name}_HOME": f"{folder}/{name}" for name in ("CACHE", "CONFIG")})
        keys = {"params": {"end": int(time.time()) + minutes * 60}, "resources": {"time": f"{minutes + 10}m"}}
        one = {"command": CHATTY, **keys}
        count = minutes * 12
        sweep = {"command": SWEEP, "sweep": {"n": f"1..{count}"}, "points_at_once": 4, "points_per_job": count, **keys}
        cases = [
            ("wait", "wait", one),
            ("logs --follow", "logs --follow", one),
            ("status --watch", "status --watch", one),
            ("logs --follow of a sweep", "logs --follow", sweep),
            ("status --watch of a sweep", "status --watch", sweep),
        ]
        prepared = [prepare(cluster, Path(folder), *case) for case in cases]
        print(f"{minutes} minutes of a job that prints each second, or of a sweep in which a point ends every 5 s")
        with ThreadPoolExecutor(len(cases)) as pool:
            print(*pool.map(partial(measure, slurm=cluster.slurm.bin), prepared), sep="\n")


if __name__ == "__main__":
    main()
