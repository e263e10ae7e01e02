"""hpckit.Executor beside submitit, which runs on the login node. hpckit is 50 ms away, on a held connection.

python -m benchmarks.calls [--repeats N] [one] [many]
"""

import functools
import json
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.bench import HPCKIT
from benchmarks.commands import Commands, main

SUBMITIT = "submitit==1.5.4"
# Each program times itself, from making its executor to having its results. Both jobs use the same Python.
PROGRAM = """
import sys, time

def square(n):
    return n * n

def with_submitit(count):
    executor = submitit.SlurmExecutor("logs")
    executor.update_parameters(time=5)
    jobs = executor.map_array(square, range(count)) if count > 1 else [executor.submit(square, 0)]
    return [job.result() for job in jobs]

def with_hpckit(count):
    keys = {"resources": {"time": "5m"}, "environment": {"venv": sys.argv[3]}}
    with Executor(inside=sys.argv[4] or None, **keys) as pool:
        if count == 1:
            return [pool.submit(square, 0).result()]
        return list(pool.map(square, range(count), chunksize=int(sys.argv[5])))

if __name__ == "__main__":
    if sys.argv[1] == "submitit":
        import submitit
    else:
        from hpckit import Executor
    count, begin = int(sys.argv[2]), time.perf_counter()
    assert globals()[f"with_{sys.argv[1]}"](count) == [n * n for n in range(count)]
    print(time.perf_counter() - begin)
"""


@functools.cache
def venv(bench: Commands) -> Path:
    folder = bench.cluster.add_folder()
    subprocess.run(["/usr/bin/python3", "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", SUBMITIT], check=True)
    for place in (folder, bench.here):
        (place / "program.py").write_text(PROGRAM)
    return folder


def settle(bench: Commands) -> None:
    """The last program's jobs take a moment to leave."""
    while bench.cluster.run("squeue -h -o %j | grep -v alloc").stdout:
        time.sleep(0.5)
    time.sleep(random.random())  # Slurm schedules once a second.


def compare(bench: Commands, count: int, repeats: int, places: dict[str, list[str]]) -> None:
    folder = venv(bench)
    times: dict[str, list[float]] = {label: [] for label in ("submitit", *places)}
    for _ in range(repeats):
        settle(bench)
        theirs = bench.cluster.run(f"{folder}/bin/python {folder}/program.py submitit {count}", check=True)
        times["submitit"].append(float(theirs.stdout))
        for label, place in places.items():
            settle(bench)
            command = [sys.executable, "program.py", "hpckit", str(count), str(folder), *place]
            times[label].append(float(subprocess.check_output(command, cwd=bench.here)))
    print(f"\n{count} call{'s' * (count > 1)}")
    base = statistics.median(times["submitit"])
    for label, seconds in times.items():
        median, spread = statistics.median(seconds), f"{min(seconds):.2f} to {max(seconds):.2f}"
        print(f"  {label:<28} {median:6.2f} s ({spread})  time {median / base:5.2f}  rate {base / median:5.1f}")


def one(bench: Commands) -> None:
    bench.hold(True)
    held = json.loads(subprocess.check_output([HPCKIT, "alloc", "--json"], cwd=bench.here, stderr=subprocess.DEVNULL))[
        "id"
    ]
    compare(bench, 1, bench.repeats, {"hpckit": ["", "1"], "hpckit, in an allocation": [held, "1"]})
    subprocess.run([HPCKIT, "cancel", held], check=True, capture_output=True)


def many(bench: Commands) -> None:
    bench.hold(True)
    compare(bench, 200, min(bench.repeats, 3), {"hpckit": ["", "1"], "hpckit, chunksize=10": ["", "10"]})


if __name__ == "__main__":
    main((one, many), __doc__)
