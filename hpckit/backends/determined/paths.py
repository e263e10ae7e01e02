"""Paths on the agents and in a task's container."""

import posixpath
import re

from hpckit import shell
from hpckit.backends.determined import credentials
from hpckit.backends.determined.options import DeterminedOptions
from hpckit.config.profile import Profile
from hpckit.errors import InputError

CONTEXT = "/run/determined/workdir"  # Where a task starts, and where its files are unpacked.
OWN_FOLDER = ".hpckit"  # Among those files.
HOOK = "startup-hook.sh"


class Site:
    """A profile's paths with the user's name filled in. The master takes paths as they are, with no shell between."""

    def __init__(self, profile: Profile, master: str | None = None) -> None:
        self.profile, self.options = profile, DeterminedOptions.of(profile)
        self.user = credentials.user(master or self.options.address, self.options.user)
        self._variables = {"USER": self.user}
        self.home = self._variables["HOME"] = self.path(self.options.home, f"{profile.name}: determined.home")
        self.workdir = self.path(profile.workdir, f"{profile.name}: workdir")
        self.has_home = self.workdir.startswith(f"{self.home}/")

    def path(self, text: str, where: str, project: str | None = None, start: str | None = None) -> str:
        """A relative one counts from `start`, or else from the home."""
        known = self._variables | ({"PROJECT": project} if project else {})

        def value(match: re.Match[str]) -> str:
            if not match[3] and (name := match[1] or match[2]) not in known:
                fix = "name an account, with --account" if name == "PROJECT" else "write the path out"
                raise InputError(f"{where}: ${name} has no value in a Determined path", fix)
            return match[3] or known[name]

        filled = shell.VARIABLE.sub(value, re.sub(r"^~(?=/|$)", "$HOME", text))
        # normpath keeps two slashes at the start.
        return "/" + posixpath.normpath(posixpath.join(start or known.get("HOME", "/"), filled)).lstrip("/")

    @property
    def storage(self) -> str:
        """What is mounted for the work folder. Docker mounts only what exists, and that folder may not yet."""
        parent = self.home if self.has_home else posixpath.dirname(self.workdir)
        return self.workdir if parent == "/" else parent


def uses_project(text: str) -> bool:
    return any("PROJECT" in match.groups() for match in shell.VARIABLE.finditer(text))


def is_within(path: str, folder: str) -> bool:
    """Also if it is that folder."""
    return f"{path}/".startswith(folder.rstrip("/") + "/")
