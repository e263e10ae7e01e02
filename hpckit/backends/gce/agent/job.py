"""Fetches the job, has the supervisor run it, and keeps the bucket up to date.

The startup script starts this in the VM's work folder, and deletes the VM when it ends.
It has the rights of the job's user, so no link that the job makes can lead it to a file that the job can't read.
A verdict that ends the job reaches the bucket last, so whoever sees it finds the log and outputs whole.
"""

from __future__ import annotations

import json
import os
import pwd
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

from .bucket import Bucket, BucketError, PreconditionError, metadata
from .mirror import CHANGED, JobFolder, Log, Outputs, assemble, download, restore
from .visits import MENDING_MINUTES, Visits

_OUTPUT_SECONDS = 300  # Between two uploads of the outputs while the job runs.
_QUIET_SECONDS = 10  # A file that has changed more lately may be half written.
_BOOKKEEPING = ("shared", "steps", "submissions", "venvs", ".hpckit-scripts")  # In the run's folder.
_ACTIVE = ("running", "retrying")
_PREEMPTED = ("preempted", "Compute Engine took the Spot VM back")
_FAULTS = (BucketError, OSError, subprocess.CalledProcessError)


class Agent:
    def __init__(self, root: Path, settings: dict[str, Any]) -> None:
        self._root, self._settings, self._number = root, settings, settings["submission"]
        self._bucket, self._folder = Bucket(settings["storage"]), settings["folder"]
        self._progress = root / "progress"  # What the next boot has to know.
        run = root / "runs" / settings["run"]
        self._home, self._shared = run / "submissions" / str(self._number), run / "shared"
        self._state, self._log = (run / "steps" / settings["step"] / name for name in ("0.state", "0.log"))
        own = {"outputs": JobFolder(self._shared, inputs=settings["inputs"]), "run-dir": JobFolder(run, _BOOKKEEPING)}
        self._kept = {f"{self._folder}/{name}": folder for name, folder in own.items()}  # By address in the bucket.
        # With a client of its own, which goes on writing after a resume.
        self._visits = Visits(Bucket(settings["storage"]), self._folder, self._number, run)
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._stopping = self._shutting_down = False
        self._added: list[list[str]] = []
        self._published: list[list[str]] = []
        self._noted: set[str] = set()  # Why files weren't uploaded after the job.

    def main(self) -> None:
        signal.signal(signal.SIGTERM, self._shut_down)
        (self._root / "agent.pid").write_text(f"{os.getpid()}\n")  # For the shutdown script.
        unfit = _lines(self._root / "unfit")  # What provision.sh has against the image, with the reason last.
        _act_as(pwd.getpwuid((self._root / "runs").stat().st_uid))
        if not self._claim():
            _print_to_serial_port("this job was called off, or another VM has it")
            return
        self._visits.listen(self._stop)
        log = Log(self._bucket, f"{self._folder}/log", self._log, self._begin())
        prepared, outputs = self._progress / "prepared", []
        try:
            if not (prepared.exists() or unfit):
                self._prepare()
                prepared.write_text(json.dumps({address: folder.survey() for address, folder in self._kept.items()}))
            before = json.loads(prepared.read_text()) if prepared.exists() else {}
            outputs = [Outputs(self._bucket, address, self._kept[address], files) for address, files in before.items()]
            if self._event() in ("", *_ACTIVE) and not self._stopping:
                if unfit:
                    self._note(*unfit)
                    self._conclude("failed", unfit[-1])
                else:
                    self._run(log, outputs)
        except _FAULTS as error:
            self._note(str(error))
            self._conclude("failed", f"its VM couldn't set it up: {error}")
        stays = self._settings["keep_alive"] and not self._stopping
        if not stays:
            self._visits.close()
        self._finish(log, outputs, has_guests=stays and self._visits.entered)
        self._bucket.yield_to(self._visits.successor)  # The verdict allows a resume.
        try:
            self._publish(self._verdicts())
        except _FAULTS:
            if not self._visits.entered:
                raise
        with suppress(OSError):
            (self._progress / "finished").touch()
        if unfit:  # Nobody wants to pay for keeping a VM that can't run the job.
            return
        if self._settings["keep_alive"] or self._visits.entered:
            push = self._visits.uploader(self._kept, outputs)
            self._visits.stay(self._settings["keep_alive"], push, lambda: self._stopping)
            self._visits.leave(push, partial(self._report, log), lambda: self._shutting_down)

    def _report(self, log: Log, problems: list[str]) -> bool:
        """Bring the log and the verdicts up to date. False if the bucket doesn't take the verdicts."""
        try:
            if not self._visits.superseded:  # Both may be another VM's by now.
                self._note(*(f"not uploaded after the job: {each}" for each in problems if each not in self._noted))
                self._noted.update(problems)
                with suppress(*_FAULTS):
                    log.push()
                self._publish(self._verdicts())
            elif end := log.unsent():
                self._visits.keep_log(end)
        except _FAULTS:
            return False
        return True

    def _shut_down(self, *_: object) -> None:
        self._shutting_down = True
        self._stop()

    def _stop(self) -> None:
        self._stopping = True
        if self._supervisor:
            self._supervisor.terminate()

    def _claim(self) -> bool:
        """Only one VM ever runs a submission, and none does once hpckit has given it up."""
        address, zone = f"{self._folder}/claim-{self._number}", metadata("zone").rpartition("/")[2].encode()
        try:
            self._bucket.write(address, zone, ifGenerationMatch="0")
        except PreconditionError:
            return self._bucket.read(address) == zone
        return True

    def _begin(self) -> int:
        """Take over the verdicts of earlier attempts, and give the size of their log. A reboot changes neither."""
        stored = self._progress / "earlier-log-size"
        if not stored.exists():
            self._state.parent.mkdir(parents=True, exist_ok=True)
            has_state = self._bucket.facts(f"{self._folder}/state")
            self._state.write_bytes(self._bucket.read(f"{self._folder}/state") if has_state else b"")
            self._log.touch()
            stored.write_text(self._bucket.facts(f"{self._folder}/log").get("size", "0"))
        return int(stored.read_text())

    def _prepare(self) -> None:
        _print_to_serial_port("fetching the code and inputs")
        shutil.rmtree(self._shared, ignore_errors=True)  # Of a try that a reset cut short.
        self._shared.mkdir()
        for name in ["bundle.tar", "code.tar"] if self._settings["has_code"] else ["bundle.tar"]:
            self._bucket.download(f"{self._folder}/submissions/{self._number}/{name}", self._home / name)
            _untar(self._home / name, self._home)
        if self._settings["has_calls"]:
            (first := self._home.with_name("1")).mkdir(exist_ok=True)
            self._bucket.download(f"{self._folder}/submissions/1/calls", first / "calls")
        if self._settings["has_code"]:
            _untar(self._home / "code" / "base.tar.gz", self._shared)
        # The VM's copy of an input is the job's own, so what the job writes there is an output like any other.
        for name, source in self._settings["inputs"].items():
            path = self._shared / name
            with suppress(OSError):
                path.rmdir()
            if os.path.lexists(path):
                raise BucketError(f"inputs.{name}: the code has a file of that name too; exclude it")
            if isinstance(source, str):
                own, misfits = download(self._bucket, source, path, self._folder.rpartition("/")[0])
                if own:
                    _print_to_serial_port(f"inputs.{name}: left out {len(own)} of hpckit's folders, such as {own[0]}")
                if misfits:
                    lack = f"inputs.{name} lacks {len(misfits)} of its objects, whose names no file can have"
                    self._note(f"{lack}, such as {misfits[0]!r}")
            else:
                assemble(self._bucket, source, self._shared)
            if not path.exists():
                raise BucketError(f"inputs.{name}: there is nothing at {source}")
        given = JobFolder(self._shared).survey()
        for address, folder in self._kept.items():  # Of earlier attempts.
            restore(self._bucket, address, folder.path)
        if replaced := sorted({name for name, _ in given.items() - JobFolder(self._shared).survey().items()}):
            self._note(f"the run's own files take the place of the code's or an input's: {', '.join(replaced[:10])}")

    def _run(self, log: Log, outputs: list[Outputs]) -> None:
        _print_to_serial_port("starting the job")
        # A login shell, since an image sets up CUDA and conda in /etc/profile.d.
        argv = [self._home / "supervise.sh", self._home / "0", "0", self._settings["vm"]]
        supervisor = self._supervisor = subprocess.Popen(
            ["bash", "-lc", 'exec bash "$@"', "-", *argv],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            preexec_fn=_give_up_root,
        )
        if self._stopping:
            supervisor.terminate()

        def save_meanwhile() -> None:
            while not _ends_within(supervisor, _OUTPUT_SECONDS):
                for each in outputs:
                    with suppress(*_FAULTS):
                        each.push(_QUIET_SECONDS)

        saver, pause = Thread(target=save_meanwhile), 0.3
        saver.start()
        while not _ends_within(supervisor, pause):
            try:
                if self._event(verdicts := self._verdicts()) in _ACTIVE:
                    self._publish(verdicts)
                log.push()
            except _FAULTS as error:
                _print_to_serial_port(str(error))
            # An object takes one write a second, and a bucket may keep each version of it for a week.
            pause = 1.2 + log.size / 2**20
        saver.join()

    def _finish(self, log: Log, outputs: list[Outputs], *, has_guests: bool) -> None:
        if self._event() in ("", *_ACTIVE, "stopped"):
            if not self._stopping:
                self._conclude("failed", "its supervisor left no verdict: was the disk or the memory full?")
            else:
                self._conclude(*(_PREEMPTED if _was_preempted() else ("stopped", "")))
        with suppress(*_FAULTS):
            log.push()
        problems = [problem for each in outputs for problem in each.push()]
        if has_guests and problems:  # What a shell keeps writing to is no fault of the job's, and follows later.
            problems = [problem for each in outputs for problem in each.push()]
            self._note(*(f"not uploaded yet: {problem}" for problem in problems if problem.endswith(CHANGED)))
            problems = [problem for problem in problems if not problem.endswith(CHANGED)]
        if problems:
            self._note(*(f"not uploaded: {problem}" for problem in problems))
            reason = f"{len(problems)} of its outputs couldn't be uploaded"
            if self._visits.entered and not self._shutting_down:
                reason += ", so its VM was left running"
                stay = (
                    f"the VM stays for them, and is billed, for up to {MENDING_MINUTES} minutes beyond any keep_alive"
                )
                self._note(f"{stay}; mend or remove them in `hpckit shell {self._settings['run']}`")
            if self._event() == "completed":
                self._conclude("failed", f"{reason}; see the log")
        for name, target in (link for each in outputs for link in each.leading_outside.items()):
            with suppress(OSError):
                if target.stat().st_ctime >= (self._progress / "prepared").stat().st_ctime:  # Not the image's own.
                    self._note(f"not kept: {name} leads to {target}, which goes with the VM")
        try:
            log.push()
        except _FAULTS:
            last = self._verdicts()[-1]
            remarks = filter(None, (" ".join(last[8:]), "its log may lack its end, which the bucket didn't take"))
            self._added.append([*last[:8], *"; ".join(remarks).split()])

    def _verdicts(self) -> list[list[str]]:
        """The supervisor's lines and then the agent's own, as fields."""
        return [line.split() for line in self._state.read_text("utf-8", "replace").split("\n")[:-1]] + self._added

    def _event(self, verdicts: list[list[str]] | None = None) -> str:
        """What the last verdict says, if it is about this submission."""
        lines = self._verdicts() if verdicts is None else verdicts
        return lines[-1][2] if lines and lines[-1][0] == str(self._number) else ""

    def _conclude(self, event: str, reason: str) -> None:
        """Add a verdict in the supervisor's format. It stays in memory, since the disk may be full."""
        last, vm, now = (self._verdicts() or [["0", "0"]])[-1], self._settings["vm"], str(int(time.time()))
        attempt, started = (last[1], last[4]) if self._event() else (str(int(last[1]) + 1), now)
        self._added.append([str(self._number), attempt, event, "-", started, now, vm, vm, *reason.split()])

    def _note(self, *lines: str) -> None:
        with suppress(OSError), self._log.open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(f"hpckit: {line}\n" for line in lines)

    def _publish(self, verdicts: list[list[str]]) -> None:
        if verdicts != self._published:
            text = "".join(" ".join(fields) + "\n" for fields in verdicts)
            self._bucket.write(f"{self._folder}/state", text.encode(errors="replace"))
            self._published = verdicts


def _lines(path: Path) -> list[str]:
    text = path.read_text("utf-8", "replace") if path.exists() else ""
    return [line for line in text.splitlines() if line.strip()]


def _act_as(user: pwd.struct_passwd) -> None:
    """The real id stays root's, so that the job's `pkill python` can't end the uploads."""
    if user.pw_uid:
        os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name, SHELL=user.pw_shell)
        os.initgroups(user.pw_name, user.pw_gid)
        os.setgid(user.pw_gid)
        os.seteuid(user.pw_uid)


def _give_up_root() -> None:
    os.setresuid(os.geteuid(), os.geteuid(), os.geteuid())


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


def _print_to_serial_port(text: str) -> None:
    print(f"hpckit: {text}", flush=True)


def main() -> None:
    try:
        Agent(Path.cwd(), json.loads(Path("settings.json").read_bytes())).main()
    except _FAULTS as error:
        raise SystemExit(f"hpckit: {error}") from None
