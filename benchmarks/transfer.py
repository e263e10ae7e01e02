"""`hpckit sync` beside rsync and scp: through the test cluster's jump host, at 50 ms round trips.

python -m benchmarks.transfer [--repeats N] [small] [big] [scale]
"""

import argparse
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.bench import HPCKIT, Bench, Command, make_tree
from testcluster import TestCluster


class Transfers(Bench):
    def rsync(self, source: str, dest: str) -> Command:
        return ["rsync", "-az", "-e", self.ssh, *_on("login", source, dest)]

    def scp(self, source: str, dest: str) -> Command:
        return ["scp", "-q", *self.ssh_options, *_on("login", source, dest)]

    def sync(self, source: str, dest: str) -> Command:
        return [HPCKIT, "sync", *_on("test", source, dest)]

    def race(self, label: str, ours: Command, peer: Command, prepare: Callable[[], object]) -> None:
        times: tuple[list[float], list[float]] = ([], [])
        for _ in range(self.repeats):
            for command, seconds in zip((ours, peer), times, strict=True):
                prepare()
                seconds.append(self.measure(command)[0])
        mine, theirs = map(statistics.median, times)
        print(f"{label:<44} hpckit {mine:6.2f} s  {peer[0]:>5} {theirs:6.2f} s  ratio {mine / theirs:.2f}")

    def clear(self) -> None:
        for folder in (self.here, self.there):
            shutil.rmtree(folder / "copy", ignore_errors=True)
            (folder / "copy.bin").unlink(missing_ok=True)


def _on(host: str, *paths: str) -> list[str]:
    return [host + path if path.startswith(":") else path for path in paths]


def small(bench: Transfers, terms: str) -> None:
    def edit() -> None:
        with (bench.here / "tree/d0/f0.py").open("a") as file:
            file.write("#\n")

    if not (bench.here / "tree").exists():
        make_tree(bench.here / "tree", 2000, 10_000)
    up, down = ("tree/", ":copy"), (":kept/", "copy")
    bench.race(f"2,000 files up, {terms}", bench.sync(*up), bench.rsync(*up), bench.clear)
    bench.race(f"2,000 files up after one edit, {terms}", bench.sync(*up), bench.rsync(*up), edit)
    bench.measure(bench.rsync("tree/", ":kept"))
    bench.race(f"2,000 files down, {terms}", bench.sync(*down), bench.rsync(*down), bench.clear)


def big(bench: Transfers, terms: str) -> None:
    for path in (bench.here / "big.bin", bench.there / "big.bin"):
        with path.open("wb") as file:
            file.writelines(os.urandom(10**6) for _ in range(200))
    for way, paths in (("up", ("big.bin", ":copy.bin")), ("down", (":big.bin", "copy.bin"))):
        bench.race(f"200 MB {way}, {terms}", bench.sync(*paths), bench.scp(*paths), bench.clear)


def scale(bench: Transfers) -> None:
    """Without the delay, which would hide what grows."""
    for count in (10_000, 100_000):
        make_tree(bench.here / "many", count, 100)
        bench.clear()
        for label, paths in (
            ("up", ("many/", ":copy")),
            ("again", ("many/", ":copy")),
            ("down", (":copy/", "copy")),
        ):
            seconds, memory = bench.measure(bench.sync(*paths))
            each = f"{seconds / count * 1e6:4.0f} µs each"
            print(f"{count:>7,} files {label:<6} {seconds:6.2f} s  {memory:4.0f} MB  {each}")
    for size in (20 * 10**6, 2 * 10**9):
        with (bench.here / "zeros.bin").open("wb") as file:
            file.truncate(size)
        bench.clear()
        for label, paths in (("up", ("zeros.bin", ":copy.bin")), ("down", (":copy.bin", "copy.bin"))):
            seconds, memory = bench.measure(bench.sync(*paths))
            print(f"{size // 10**6:>7,} MB    {label:<6} {seconds:6.2f} s  {memory:4.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["small", "big", "scale"])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        TestCluster.start(slurm=False) as cluster,
        cluster.link(rtt_ms=50) as link,
    ):
        os.environ.update({f"XDG_{name}_HOME": f"{folder}/{name}" for name in ("CACHE", "CONFIG", "STATE")})
        os.environ.update(HPCKIT_CLUSTER_PATH=str(link.profile.parent), PYTHONPYCACHEPREFIX=f"{folder}/bytecode")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        bench = Transfers(cluster, link.ssh_config, Path(folder), arguments.repeats)
        start_up = min(bench.measure([HPCKIT, "sync", "--help"])[0] for _ in range(5))
        print(f"hpckit starts in {start_up:.2f} s")
        try:
            for terms in ("new connection", "held"):
                bench.hold(terms == "held")
                for part in (small, big):
                    if part.__name__ in arguments.parts:
                        part(bench, terms)
            if "scale" in arguments.parts:
                link.rtt_ms = 0
                scale(bench)
        finally:
            bench.hold(False)


if __name__ == "__main__":
    main()
