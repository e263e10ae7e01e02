"""hpckit's commands beside the shell and other tools: through the test cluster's jump host, at 50 ms round trips.

python -m benchmarks.commands [--repeats N] [start] [submit] [sbatch] [project] [status] [search] [memory]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import hpckit
from benchmarks.bench import HPCKIT, Bench, Command, make_tree
from hpckit import records
from hpckit.runs import index
from hpckit.states import State
from testcluster import TestCluster
from testcluster.link import Link

# Every job is held, so that none of them takes a core from what is measured.
JOB = "command: echo $n\nparams: {n: 0}\ndirectives: {slurm: [--hold]}\n"
SCRIPT = "#!/bin/bash\n#SBATCH --hold\ntrue\n"
PEERS = ("hpc-rocket==0.6.3", "dpdispatcher==1.1.0", "setuptools<81")


class Commands(Bench):
    def __init__(self, cluster: TestCluster, link: Link, here: Path, repeats: int) -> None:
        super().__init__(cluster, link.ssh_config, here / "project", repeats)
        self.cluster, self.link = cluster, link
        self.here.mkdir()
        (self.here / "job.yaml").write_text(JOB)
        (self.here / "job.sh").write_text(SCRIPT)
        self.sbatch = shell(f"{self.ssh} login sbatch <job.sh")

    def compare(
        self,
        title: str,
        commands: Mapping[str, Command],
        prepare: Callable[[], object] = int,
        trips: bool = False,
        memory: bool = False,
    ) -> dict[str, float]:
        """Medians, with the commands taking turns. Ratios are to the first."""
        times = self._times(commands, prepare, self.repeats)
        far = times
        if trips:
            self.link.rtt_ms = 250
            far = self._times(commands, prepare, 2)
            self.link.rtt_ms = 50
        medians = {label: statistics.median(seconds) for label, seconds in times.items()}
        print(f"\n{title}")
        for label, median in medians.items():
            counted = f"{(min(far[label]) - min(times[label])) / 0.2:4.0f} round trips" if trips else ""
            counted += f" {self.measure(commands[label])[1]:4.0f} MB" if memory else ""
            print(f"  {label:<36} {median:6.3f} s  ratio {median / next(iter(medians.values())):5.2f} {counted}")
        return medians

    def _times(
        self, commands: Mapping[str, Command], prepare: Callable[[], object], count: int
    ) -> dict[str, list[float]]:
        times: dict[str, list[float]] = {label: [] for label in commands}
        for _ in range(count + 1):
            for label, command in commands.items():
                prepare()
                times[label].append(self.measure(command)[0])
        return {label: seconds[1:] for label, seconds in times.items()}  # The first fills the caches.

    def peers(self) -> dict[str, Command]:
        venv = self.here.parent / "peers"
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", *PEERS], check=True)
        cluster = self.cluster
        facts = [
            cluster.user,
            cluster.key,
            self.link.port,
            cluster.hosts["login"].port,
            self.link.ssh_config,
            self.there,
        ]
        # They leave files behind, which hpckit would ship.
        (venv / "job.sh").write_text(SCRIPT)
        start = ["env", "-C", venv, f"HOME={venv}", venv / "bin/python", Path(__file__).absolute().with_name("peer.py")]
        return {name: [*start, name, *map(str, facts)] for name in ("hpc-rocket", "dpdispatcher")}


def shell(line: str) -> Command:
    return ["sh", "-c", line]


def ours(words: str) -> Command:
    return [HPCKIT, *words.split()]


def start(bench: Commands) -> None:
    example = Path(__file__).absolute().parent.parent / "examples/digits/train.yaml"
    commands = {
        'python -c "import yaml, jinja2"': [sys.executable, "-c", "import yaml, jinja2"],
        "render": [HPCKIT, "render", "--cluster", "rwth", example],
        "--help": ours("--help"),
        "submit --help": ours("submit --help"),
        "completion of a run": ours("completion bash -- logs a"),
    }
    bench.compare("Start-up", commands)


def submit(bench: Commands) -> None:
    by_hand = shell(f"scp -q {' '.join(bench.ssh_options)} job.sh login: && {bench.ssh} login sbatch job.sh")
    commands = {"ssh sbatch": bench.sbatch, "hpckit": ours("submit job.yaml")}
    bench.hold(False)
    new = bench.compare("Submit, new connection", {**commands, "scp, ssh sbatch": by_hand, **bench.peers()}, trips=True)
    print(f"  hpckit against scp and ssh sbatch: {new['hpckit'] / new['scp, ssh sbatch']:.2f}")
    bench.hold(True)
    held = bench.compare("Submit, held connection", commands, trips=True)
    print(f"  the fastest peer against hpckit: {min(new['hpc-rocket'], new['dpdispatcher']) / held['hpckit']:.2f}")
    commands = {"one job": commands["hpckit"], "1,000 points": ours("submit job.yaml --set sweep.n=1..1000")}
    bench.compare("Submit a sweep, held connection", commands, trips=True)
    bench.cluster.run("scancel --me")


def sbatch(bench: Commands) -> None:
    """In a git repository of 50 files, which hpckit mirrors and ssh doesn't."""
    root = bench.here.parent / "small"
    make_tree(root, 50, 10_000)
    (root / "job.sh").write_text(SCRIPT)
    subprocess.run(shell("git init -q && git add ."), cwd=root, check=True)

    def edit() -> None:
        with (root / "d0/f0.py").open("a") as file:
            file.write("#\n")

    bench.hold(True)
    commands = {"ssh sbatch": bench.sbatch, "hpckit sbatch": ["env", "-C", root, *ours("sbatch job.sh")]}
    bench.compare("sbatch with nothing changed, held connection", commands, trips=True)
    bench.compare("sbatch after one edit, held connection", commands, edit, trips=True)
    bench.cluster.run("scancel --me")


def project(bench: Commands) -> None:
    bench.hold(True)
    for count in (2000, 20_000):
        root = bench.here.parent / f"tree{count}"
        make_tree(root, count, 10_000)

        def edit(root: Path = root) -> None:
            with (root / "d0/f0.py").open("a") as file:
                file.write("#\n")

        time.sleep(2)  # hpckit reads a file anew each time until it is that old.
        by_hand = shell(f"rsync -az -e '{bench.ssh}' {root}/ login:{root.name} && {bench.sbatch[2]}")
        commands = {"rsync, ssh sbatch": by_hand, "hpckit": ours(f"submit job.yaml --set code={root}")}
        bench.compare(f"Submit {count:,} files after one edit, held connection", commands, edit, memory=True)


def status(bench: Commands) -> None:
    def index_of(name: str, words: str) -> Command:
        return ["env", f"XDG_STATE_HOME={bench.here.parent / name}", *ours(words)]

    @contextmanager
    def held(*names: str) -> Iterator[None]:
        """Each index has a connection of its own."""
        try:
            for name in names:
                bench.measure(index_of(name, "login test"))
            yield
        finally:
            for name in names:
                bench.measure(index_of(name, "logout test"))

    bench.cluster.run("scancel --me")
    bench.link.rtt_ms = 0
    bench.measure(index_of("one", "submit job.yaml"))
    with_state, os.environ["XDG_STATE_HOME"] = os.environ["XDG_STATE_HOME"], str(bench.here.parent / "many")
    old = index.find(hpckit.submit(bench.here / "job.yaml").cancel().id)
    index.put(*(replace(old, id=records.new_id(), created=old.created - n) for n in range(1, 10_000)))
    for _ in range(1000):
        hpckit.submit(bench.here / "job.yaml")
    os.environ["XDG_STATE_HOME"] = with_state
    bench.link.rtt_ms = 50
    commands = {"one run": index_of("one", "status"), "1,000 active and 10,000 old": index_of("many", "status")}
    with held("one", "many"):
        bench.compare("Status, held connection", commands, trips=True)
    bench.compare("Status, new connection", commands)
    bench.cluster.run("scancel --me")
    commands = {}
    for count in (1000, 10_000):
        bench.measure(
            index_of(str(count), f"submit job.yaml --set sweep.n=1..{count} --set points_per_job={count // 1000}")
        )
        commands[f"{count:,} points"] = index_of(str(count), "status job")
    with held("1000", "10000"):
        bench.compare("Status of a sweep, a row for each point, held connection", commands, trips=True, memory=True)
    commands = {f"{count:,} points": ours(f"render job.yaml --set sweep.n=1..{count}") for count in (1000, 10_000)}
    bench.compare("Plan and render a sweep", commands, memory=True)
    bench.cluster.run("scancel --me")


def search(bench: Commands) -> None:
    """Among runs that have ended long ago, so that no cluster's delay hides the search."""
    state, os.environ["XDG_STATE_HOME"] = os.environ["XDG_STATE_HOME"], str(bench.here.parent / "history")
    old = index.find(hpckit.submit(bench.here / "job.yaml").cancel().id)

    def run(number: int) -> records.Record:
        created, params = old.created - 8 * 86400 - 3600 * number, {f"p{n}": str(number % (n + 2)) for n in range(18)}
        layer = {"params": params | {"lr": f"{number % 500}e-4", "seed": str(number)}}
        sent = old.submissions[0]._replace(created=created, layers=[*old.submissions[0].layers, layer])
        jobs = [replace(old.jobs[0], state=State.COMPLETED if number % 7 else State.FAILED, ended=created)]
        tags = ["rare"] * (number == 9000)
        return replace(old, id=records.new_id(), created=created, submissions=[sent], jobs=jobs, tags=tags)

    index.remove(old.id)
    index.put(*map(run, range(10_000)))
    print(f"\nThe first search of 10,000 runs with 21 params: {bench.measure(ours('status --where seed=1'))[0]:.1f} s")
    searches = ["", "--where lr=3e-4 --state failed --since 200d", "--where p0=1", "--state timeout", "--tag rare"]
    bench.compare("Search 10,000 runs", {words[:36] or "status": ours(f"status {words}") for words in searches})
    os.environ["XDG_STATE_HOME"] = state


def memory(bench: Commands) -> None:
    bench.hold(False)
    command = "yes 'epoch 1, loss 0.25' | head -c 2G; truncate -s 2G model.bin; exit 1"
    done = subprocess.run(
        [HPCKIT, "run", "--json", "--set", "strict=false", "--", command], cwd=bench.here, capture_output=True
    )
    run = json.loads(done.stdout)["id"]
    subprocess.run(ours(f"wait {run}"), capture_output=True)
    print("\nA 2 GB log and a 2 GB file, new connection")
    for words in ("logs --tail 20", "why", "logs", "fetch --yes"):
        before = bench.link.bytes_down
        seconds, peak = bench.measure(ours(f"{words} {run}"))
        received = (bench.link.bytes_down - before) / 1e6
        print(f"  {words:<36} {seconds:6.1f} s  {peak:3.0f} MB of memory {received:8.2f} MB received")


PARTS: Sequence[Callable[[Commands], None]] = (start, submit, sbatch, project, status, search, memory)


def main(parts: Sequence[Callable[[Commands], None]] = PARTS, description: str | None = __doc__) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=[part.__name__ for part in parts])
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        TestCluster.start(slurm={"MaxJobCount": "100000"}) as cluster,
        cluster.link(rtt_ms=50) as link,
    ):
        os.environ.update({f"XDG_{name}_HOME": f"{folder}/{name}" for name in ("CACHE", "CONFIG", "STATE")})
        os.environ.update(HPCKIT_CLUSTER_PATH=str(link.profile.parent), HPCKIT_CLUSTER="test")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        bench = Commands(cluster, link, Path(folder), arguments.repeats)
        try:
            for part in parts:
                if part.__name__ in arguments.parts:
                    part(bench)
        finally:
            bench.hold(False)


if __name__ == "__main__":
    main()
