"""Start, await and stop a cluster's daemons, and find them ports."""

import json
import random
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from testcluster import processes
from testcluster.errors import ClusterError

PID_FILE = "supervisor.pid"
SYSTEM = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
START_SECONDS = 180  # Several clusters may be starting on a busy machine.


@dataclass(frozen=True)
class _Daemon:
    argv: Sequence[str | Path]
    env: Mapping[str, str]
    pid: int
    identity: str | None

    @property
    def alive(self) -> bool:
        return self.identity is not None and processes.identity(self.pid) == self.identity


class Daemons:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._started: dict[str, _Daemon] = {}
        self._claims: list[socket.socket] = []
        self._lock = threading.Lock()
        (folder / "logs").mkdir()
        with self.log("supervisor").open("w") as log:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-m", "testcluster.supervisor", folder],
                cwd=Path(__file__).parent.parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        (folder / PID_FILE).write_text(processes.identity(self._supervisor.pid) or "")

    def log(self, name: str) -> Path:
        return self._folder / "logs" / f"{name}.log"

    def port(self) -> int:
        """A free port that no other cluster will pick, below the range that the kernel hands out."""
        while True:
            port = random.SystemRandom().randrange(12000, 32000)
            claim = socket.socket(socket.AF_UNIX)
            try:
                claim.bind(f"\0hpckit-testcluster-{port}")
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            except OSError:
                claim.close()
            else:
                self._claims.append(claim)
                return port

    def start(self, name: str, argv: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
        env = {**SYSTEM, **(env or {})}
        assert self._supervisor.stdout
        with self._lock:
            self._request(argv=[str(argument) for argument in argv], env=env, log=str(self.log(name)))
            reply = self._supervisor.stdout.readline()
        if not reply:
            raise self._failure("supervisor", f"could not start {name}")
        self._started[name] = _Daemon(argv, env, int(reply), processes.identity(int(reply)))

    def run(self, name: str, argv: Sequence[str]) -> None:
        """Run a daemon's set-up command to its end."""
        with self.log(name).open("a") as log:
            if subprocess.run(argv, env=SYSTEM, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode:
                raise self._failure(name, "could not be set up")

    def wait(self, name: str, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if not self._started[name].alive:
                raise self._failure(name, "has ended")
            if time.monotonic() > deadline:
                raise self._failure(name, f"is not ready after {START_SECONDS} s")
            time.sleep(0.03)

    def stop(self, name: str) -> None:
        if self._started[name].alive:
            processes.end(self._started[name].pid)

    def restart(self, name: str) -> None:
        self.stop(name)
        self.start(name, self._started[name].argv, self._started[name].env)

    def remove_at_end(self, path: Path) -> None:
        self._request(remove=str(path))

    def detach(self) -> None:
        """Let the daemons outlive this process."""
        self._request(detach=True)

    def close(self) -> None:
        if self._supervisor.returncode is None:
            self._supervisor.terminate()
            self._supervisor.communicate()
        for claim in self._claims:
            claim.close()

    def _request(self, **request: object) -> None:
        print(json.dumps(request), file=self._supervisor.stdin, flush=True)

    def _failure(self, name: str, what: str) -> ClusterError:
        return ClusterError(f"{name} {what}. Its log ends:\n{self.log(name).read_text(errors='replace')[-2000:]}")


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def supervisor_of(folder: Path) -> int | None:
    """The id of the process that holds the cluster in `folder`, if it is running."""
    try:
        recorded = (folder / PID_FILE).read_text()
        pid = int(recorded.split()[0])
    except (OSError, IndexError, ValueError):
        return None
    return pid if processes.identity(pid) == recorded else None
