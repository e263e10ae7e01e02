"""The user who logs in and runs the jobs, and that user's home folders."""

import fcntl
import os
import pwd
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from testcluster.errors import ClusterError
from testcluster.packages import program

NAME = "hpcuser"
SKELETON = Path(__file__).parent / "files" / "home"


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int

    @classmethod
    def find(cls) -> "Account":
        """The caller, unless that is root: permissions and mpirun treat root differently."""
        entry = pwd.getpwuid(os.geteuid()) if os.geteuid() else _unprivileged()
        return cls(entry.pw_name, entry.pw_uid, entry.pw_gid)

    def command(self, *argv: str | Path) -> list[str]:
        """The command line that runs `argv` as this user."""
        switch = [program("setpriv"), f"--reuid={self.uid}", f"--regid={self.gid}", "--init-groups"]
        return [*(switch if os.geteuid() != self.uid else []), *map(str, argv)]

    def own(self, folder: Path) -> None:
        for path in (folder, *folder.rglob("*")):
            os.chown(path, self.uid, self.gid, follow_symlinks=False)

    def check_access(self, folder: Path) -> None:
        if subprocess.run(self.command(program("test"), "-x", folder)).returncode:
            raise ClusterError(f"the user {self.name} can't enter {folder}\n  choose a folder right under /tmp")

    def make_home(self, home: Path) -> None:
        (home / "work").mkdir(parents=True)
        for source in SKELETON.iterdir():
            shutil.copyfile(source, home / f".{source.stem}")
        venv = ["-m", "venv", "--system-site-packages", "--without-pip", str(home / "venvs" / "ml")]
        subprocess.run([program("python3"), "-I", *venv], check=True)
        self.own(home)


def _unprivileged() -> pwd.struct_passwd:
    with Path("/run/hpckit-testcluster.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Clusters that start together would each add the user.
        try:
            return pwd.getpwnam(NAME)
        except KeyError:
            # sshd refuses a locked account even with a key. `*` matches no password and isn't a lock.
            options = ["--password", "*", "--shell", "/bin/sh", "--no-create-home", "--home-dir", "/"]
            subprocess.run([program("useradd"), *options, NAME], check=True)
            return pwd.getpwnam(NAME)
