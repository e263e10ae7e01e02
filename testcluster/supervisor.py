"""The parent of all of a cluster's daemons, run as a process of its own.

It adopts their orphans, so it can end every one: slurmstepd and detached jobs too. It does so on SIGTERM, and
when its stdin closes, so a test run that is killed leaves nothing running. Each line on stdin is one request.
"""

import ctypes
import json
import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from testcluster import processes

PR_SET_CHILD_SUBREAPER = 36


def spawn(argv: list[str], env: dict[str, str], log: str) -> int:
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    # A signal that the caller ignores (nohup, Python itself) would stay ignored in every job.
    defaults = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ)
    return os.posix_spawn(argv[0], argv, env, file_actions=streams, setsid=True, setsigdef=defaults)


def reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def end_all(folder: Path) -> None:
    while True:
        members = processes.members(folder)
        left = members | processes.descendants({os.getpid(), *members})
        if not left:
            return
        processes.send(left, signal.SIGKILL)
        time.sleep(0.02)


def main(folder: Path) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGCHLD, reap)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    os.chdir("/")
    to_remove: list[Path] = []
    try:
        for line in sys.stdin:
            request = json.loads(line)
            if "argv" in request:
                print(spawn(**request), flush=True)
            elif "remove" in request:
                to_remove.append(Path(request["remove"]))
            elif "detach" in request:
                while True:
                    signal.pause()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        end_all(folder)
        for path in to_remove:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
