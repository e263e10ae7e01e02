"""Allocations and packed sweeps beside the shell: on the test cluster, through its jump host at 50 ms round trips.

python -m benchmarks.sweeps [--repeats N] [inside] [empty] [gpus] [tail] [inodes]
"""

import json
import os
import random
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import yaml

from benchmarks.bench import HPCKIT, make_tree
from benchmarks.commands import Commands, main, ours, shell

# It times itself, so that neither the queue nor a wait has a part in the figure.
XARGS = (
    "mkdir logs; begin=$EPOCHREALTIME; seq 2000 | xargs -P {slots} -I @ bash -c 'true >logs/@.log 2>&1';"
    " echo $begin $EPOCHREALTIME"
)


def call(folder: Path, *words: str) -> Any:
    done = subprocess.run([HPCKIT, *words, "--json"], cwd=folder, capture_output=True, text=True, check=True)
    return json.loads(done.stdout)


def project(bench: Commands, name: str, entries: int) -> Path:
    """With that many entries at the top: the job file, and as many other files as folders."""
    root = bench.here.parent / name
    root.mkdir(exist_ok=True)
    for number in range(entries - 1):
        path = root / (f"folder{number}/module.py" if number % 2 else f"file{number}.py")
        path.parent.mkdir(exist_ok=True)
        path.write_text("#\n" * 1000)
    return root


def finished(root: Path, **keys: object) -> Path:
    """The folder of a run of this job, once its last process is through."""
    (root / "job.yaml").write_text(yaml.safe_dump(keys))
    folder = Path(call(root, "submit")["dir"])
    while not any(folder.glob("steps/main/0.log")) or any(folder.glob("submissions/1/0/turns.*")):
        time.sleep(0.3)
    call(root, "wait", folder.name)
    return folder


def inside(bench: Commands) -> None:
    bench.hold(True)
    for count in (50, 2000):
        root = bench.here.parent / f"edited{count}"
        make_tree(root, count, 10_000)
        (root / "job.sh").write_text("echo done\n")
        (root / "job.yaml").write_text("command: bash job.sh\n")
        held = call(root, "alloc", "--gpus", "1")

        def edit(root: Path = root) -> None:
            with (root / "d0/f0.py").open("a") as file:
                file.write("#\n")

        time.sleep(2)
        step = f"srun --jobid={held['scheduler_id']} --overlap --chdir={root.name} bash job.sh"
        commands = {
            "rsync, ssh srun --jobid": shell(
                f"rsync -az -e '{bench.ssh}' {root}/ login:{root.name} && {bench.ssh} login {step}"
            ),
            "submit --in --follow": ["env", "-C", root, *ours(f"submit --in {held['id']} --follow")],
        }
        bench.compare(f"Edit one of {count:,} files and run a script in an allocation, held connection", commands, edit)
        call(root, "cancel", held["id"])


def empty(bench: Commands) -> None:
    bench.hold(True)
    print("\n2,000 points that do nothing, in one job: from its first start to its last folder's clearing")
    for slots, entries in ((4, 1), (1, 1), (4, 32)):
        root, by_hand, packed = project(bench, f"empty{entries}", entries), [], []
        for _ in range(min(bench.repeats, 3)):
            folder = finished(root, command=XARGS.format(slots=slots), resources={"cpus_per_task": slots})
            begin, end = map(float, Path(folder, "steps/main/0.log").read_text().split())
            by_hand.append(end - begin)
            keys = {"sweep": {"n": "1..2000"}, "points_at_once": slots, "points_per_job": 2000}
            folder = finished(root, command="true", **keys)
            begin, end = (Path(folder, "submissions/1", name).stat().st_mtime for name in ("begun", "0"))
            packed.append(end - begin)
        theirs, own = map(statistics.median, (by_hand, packed))
        label = f"{slots} at once, {entries} entries at the top"
        print(f"  {label:<36} {own:6.2f} s  xargs -P {theirs:5.2f} s  ratio {own / theirs:5.2f}")


def gpus(bench: Commands) -> None:
    bench.hold(True)
    rng = random.Random(0)
    points = [{"seconds": f"{rng.uniform(2, 10):.1f}"} for _ in range(64)]
    command = "begin=$EPOCHREALTIME; sleep $seconds; echo $begin $EPOCHREALTIME $CUDA_VISIBLE_DEVICES"
    keys = {"sweep": points, "points_at_once": 4, "resources": {"gpus": 1, "time": "1m"}}
    folder = finished(project(bench, "gpus", 32), command=command, **keys)
    spans = [path.read_text().split() for path in folder.glob("steps/main/*.log")]
    job = call(bench.here, "status", folder.name)[0]["scheduler_id"]
    time.sleep(5)
    held = int(bench.cluster.run(f"sacct -nXj {job} -o ElapsedRaw", check=True).stdout)
    used = sum(float(end) - float(begin) for begin, end, _ in spans)
    print(
        f"\n64 points of 2 to 10 s on {len({card for *_, card in spans})} GPUs, which Slurm counts as held for {held} s"
    )
    print(f"  in use: {used / (4 * held):.1%}")


def tail(bench: Commands) -> None:
    bench.hold(True)
    root, command = project(bench, "tail", 1), "seq -f 'epoch %g, loss 0.25' 2000"
    one = finished(root, command=command)
    many = finished(root, command=command, sweep={"n": "1..1000"}, points_at_once=4, points_per_job=1000)
    commands = {"one job": ours(f"logs {one.name} --tail 1"), "1,000 points": ours(f"logs {many.name} --tail 1")}
    bench.compare("logs --tail 1, held connection", commands, trips=True)


def inodes(bench: Commands) -> None:
    bench.hold(True)
    root = project(bench, "inodes", 32)

    def count(points: int, **keys: object) -> tuple[int, int]:
        folder = finished(root, command="true", sweep={"n": f"1..{points}"}, **keys)
        time.sleep(2)
        found = [os.lstat(path).st_ino for path in folder.rglob("*")]
        return len(set(found)), len(found)

    print("\nWhat one more finished point leaves, with 32 entries at the project's top")
    for label, keys in (("a job each", {}), ("packed", {"points_at_once": 4})):
        few, many = count(8, **keys), count(28, **keys)
        print(f"  {label:<36} {(many[0] - few[0]) / 20:4.1f} inodes, under {(many[1] - few[1]) / 20:.0f} names")


if __name__ == "__main__":
    main((inside, empty, gpus, tail, inodes), __doc__)
