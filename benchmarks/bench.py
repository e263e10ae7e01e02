"""What the benchmarks on the test cluster share: timing a command, holding connections, and a tree of files."""

import random
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from testcluster import TestCluster

HPCKIT = str(Path(sys.executable).with_name("hpckit"))
Command = Sequence[str | Path]

# A child's peak memory starts at its parent's size, so a small process starts the command.
_STOPWATCH = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


class Bench:
    def __init__(self, cluster: TestCluster, ssh_config: Path, here: Path, repeats: int) -> None:
        self.here, self.there, self.repeats = here, cluster.home, repeats
        self.ssh_options = ["-F", str(ssh_config), "-o", f"ControlPath={ssh_config.parent}/master"]
        self.ssh = " ".join(["ssh", *self.ssh_options])

    def hold(self, held: bool) -> None:
        master = ["-MNf"] if held else ["-O", "exit"]
        for command in (
            ["ssh", *self.ssh_options, *master, "login"],
            [HPCKIT, "login" if held else "logout", "test"],
        ):
            subprocess.run(command, check=held, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def measure(self, command: Command) -> tuple[float, float]:
        """Seconds, and the peak memory in MB."""
        stopwatch = [sys.executable, "-S", "-c", _STOPWATCH]
        done = subprocess.run([*stopwatch, *command], cwd=self.here, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{command} failed: {done.stderr}")
        seconds, memory = map(float, done.stdout.split())
        return seconds, memory


def make_tree(root: Path, count: int, size: int) -> None:
    """Pieces of Python's own library, so that they compress as source code does."""
    text = b"".join(path.read_bytes() for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")))
    rng = random.Random(0)
    for number in range(count):
        path, start = root / f"d{number // 20}/f{number}.py", rng.randrange(len(text) - size)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text[start : start + size])
