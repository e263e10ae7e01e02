"""Fetches the job, has the supervisor run it, and keeps the bucket up to date.

The startup script starts this in the VM's work folder, and deletes the VM when it ends.
A verdict that ends the job reaches the bucket last, so whoever sees it finds the log and outputs whole.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

from .bucket import PRECONDITION_FAILED, Bucket, BucketError, metadata
from .mirror import Log, Outputs, assemble, download, survey

_OUTPUT_SECONDS = 300  # Between two uploads of the outputs while the job runs.
_QUIET_SECONDS = 10  # A file that has changed more lately may be half written.
_ACTIVE = ("running", "retrying")
_PREEMPTED = ("preempted", "Compute Engine took the Spot VM back")
_FAULTS = (BucketError, OSError, subprocess.CalledProcessError)


class Agent:
    def __init__(self, root: Path, settings: dict[str, Any]) -> None:
        self._root, self._settings, self._number = root, settings, settings["submission"]
        self._bucket, self._folder = Bucket(settings["storage"]), settings["folder"]
        run = root / "runs" / settings["run"]
        self._home, self._shared = run / "submissions" / str(self._number), run / "shared"
        self._state, self._log = (run / "steps" / settings["step"] / name for name in ("0.state", "0.log"))
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._stopping = False
        self._added: list[list[str]] = []
        self._published: list[list[str]] = []

    def main(self) -> None:
        signal.signal(signal.SIGTERM, self._stop)
        (self._root / "agent.pid").write_text(f"{os.getpid()}\n")  # For the shutdown script.
        if not self._claim():
            _say("this job was called off, or another VM has it")
            return
        log = Log(self._bucket, f"{self._folder}/log", self._log, self._begin())
        prepared, outputs = self._root / "prepared", None
        try:
            if not prepared.exists():
                self._prepare()
                prepared.write_text(json.dumps(survey(self._shared)))
            outputs = Outputs(self._bucket, f"{self._folder}/outputs", self._shared, json.loads(prepared.read_text()))
            if self._event() in ("", *_ACTIVE) and not self._stopping:
                self._run(log, outputs)
        except _FAULTS as error:
            self._tell(str(error))
            self._conclude("failed", f"its VM couldn't set it up: {error}")
        self._finish(log, outputs)
        with suppress(OSError):
            (self._root / "finished").touch()
        deadline = time.monotonic() + self._settings["keep_alive"]
        while time.monotonic() < deadline and not self._stopping:
            time.sleep(0.2)

    def _stop(self, *_: object) -> None:
        self._stopping = True
        if self._supervisor:
            self._supervisor.terminate()

    def _claim(self) -> bool:
        """Only one VM ever runs a submission, and none does once hpckit has given it up."""
        address, zone = f"{self._folder}/claim-{self._number}", metadata("zone").rpartition("/")[2].encode()
        try:
            self._bucket.write(address, zone, ifGenerationMatch="0")
        except BucketError as error:
            if error.status != PRECONDITION_FAILED:
                raise
            return self._bucket.read(address) == zone
        return True

    def _begin(self) -> int:
        """Take over the verdicts of earlier attempts, and give the size of their log. A reboot changes neither."""
        memo = self._root / "earlier-log-size"
        if not memo.exists():
            self._state.parent.mkdir(parents=True, exist_ok=True)
            has_state = self._bucket.facts(f"{self._folder}/state")
            self._state.write_bytes(self._bucket.read(f"{self._folder}/state") if has_state else b"")
            self._log.touch()
            memo.write_text(self._bucket.facts(f"{self._folder}/log").get("size", "0"))
        return int(memo.read_text())

    def _prepare(self) -> None:
        _say("fetching the code and inputs")
        for remains in (self._shared, self._root / "inputs"):  # Of a try that a reset cut short.
            shutil.rmtree(remains, ignore_errors=True)
        self._shared.mkdir()
        for name in ["bundle.tar", "code.tar"] if self._settings["has_code"] else ["bundle.tar"]:
            self._bucket.download(f"{self._folder}/submissions/{self._number}/{name}", self._home / name)
            _untar(self._home / name, self._home)
        if self._settings["has_code"]:
            _untar(self._home / "code" / "base.tar.gz", self._shared)
        download(self._bucket, f"{self._folder}/outputs", self._shared)  # Of earlier attempts.
        for name, source in self._settings["inputs"].items():
            copy, link = self._root / "inputs" / name, self._shared / name
            if isinstance(source, str):
                download(self._bucket, source, copy)
            else:
                assemble(self._bucket, source, self._root / "inputs")
            if not copy.exists():
                raise BucketError(f"inputs.{name}: there is nothing at {source}")
            with suppress(OSError):
                link.rmdir()
            if link.exists():
                raise BucketError(f"inputs.{name}: the code has a file of that name too; exclude it")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(copy)
        (self._shared.parent / "input-paths").write_text(f"{self._root / 'inputs'}\n" * bool(self._settings["inputs"]))

    def _run(self, log: Log, outputs: Outputs) -> None:
        _say("starting the job")
        # A login shell, since an image sets up CUDA and conda in /etc/profile.d.
        words = [self._home / "supervise.sh", self._home / "0", "0", self._settings["vm"]]
        supervisor = self._supervisor = subprocess.Popen(
            ["bash", "-lc", 'exec bash "$@"', "-", *words], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        )
        if self._stopping:
            supervisor.terminate()

        def save_meanwhile() -> None:
            while not _ends_within(supervisor, _OUTPUT_SECONDS):
                with suppress(*_FAULTS):
                    outputs.push(_QUIET_SECONDS)

        saver, pause = Thread(target=save_meanwhile), 0.3
        saver.start()
        while not _ends_within(supervisor, pause):
            try:
                if self._event(verdicts := self._verdicts()) in _ACTIVE:
                    self._publish(verdicts)
                log.push()
            except _FAULTS as error:
                _say(str(error))
            # An object takes one write a second, and a bucket may keep each version of it for a week.
            pause = 1.2 + log.size / 2**20
        saver.join()

    def _finish(self, log: Log, outputs: Outputs | None) -> None:
        if self._event() in ("", *_ACTIVE, "stopped"):
            if not self._stopping:
                self._conclude("failed", "its supervisor left no verdict: was the disk or the memory full?")
            else:
                self._conclude(*(_PREEMPTED if _was_preempted() else ("stopped", "")))
        with suppress(*_FAULTS):
            log.push()
        if problems := outputs.push() if outputs else []:
            self._tell(*(f"not uploaded: {problem}" for problem in problems))
            if self._event() == "completed":
                self._conclude("failed", f"{len(problems)} of its outputs couldn't be uploaded; see the log")
        with suppress(*_FAULTS):
            log.push()
        self._publish(self._verdicts())

    def _verdicts(self) -> list[list[str]]:
        """The supervisor's lines and then the agent's own, as words."""
        return [line.split() for line in self._state.read_text("utf-8", "replace").split("\n")[:-1]] + self._added

    def _event(self, verdicts: list[list[str]] | None = None) -> str:
        """What the last verdict says, if it is about this submission."""
        for last in (self._verdicts() if verdicts is None else verdicts)[-1:]:
            if last[0] == str(self._number):
                return last[2]
        return ""

    def _conclude(self, event: str, reason: str) -> None:
        """Add a verdict in the supervisor's format. It stays in memory, since the disk may be full."""
        last, vm, now = (self._verdicts() or [["0", "0"]])[-1], self._settings["vm"], str(int(time.time()))
        attempt, started = (last[1], last[4]) if self._event() else (str(int(last[1]) + 1), now)
        self._added.append([str(self._number), attempt, event, "-", started, now, vm, vm, *reason.split()])

    def _tell(self, *lines: str) -> None:
        with suppress(OSError), self._log.open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(f"hpckit: {line}\n" for line in lines)

    def _publish(self, verdicts: list[list[str]]) -> None:
        if verdicts != self._published:
            text = "".join(" ".join(words) + "\n" for words in verdicts)
            self._bucket.write(f"{self._folder}/state", text.encode(errors="replace"))
            self._published = verdicts


def _was_preempted() -> bool:
    with suppress(OSError):
        return metadata("preempted") == "TRUE"
    return False


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _untar(archive: Path, folder: Path) -> None:
    subprocess.run(["tar", "-xmf", archive, "-C", folder, "--no-same-owner"], check=True)


def _say(text: str) -> None:
    """To the serial port."""
    print(f"hpckit: {text}", flush=True)


def main() -> None:
    try:
        Agent(Path.cwd(), json.loads(Path("settings.json").read_bytes())).main()
    except _FAULTS as error:
        raise SystemExit(f"hpckit: {error}") from None
