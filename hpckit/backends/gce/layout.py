"""Where things are: the two APIs, the runs in the bucket, and the names and labels of their VMs.

A run's folder holds, so that one listing tells all about it:

    run.json, submission-N.json    its records
    annotations                    the changes of its name, tags and note
    claim-N                        the zone of the one VM that may run submission N, or `void`
    cancelled-N                    the user has cancelled submission N
    visit-N                        how far a VM that a user has entered is in saving its files; see agent/visits.py
    kept-N/                        what was written on it that couldn't join the outputs
    state, log                     the supervisor's verdicts, and what the job printed
    submissions/N/                 what that VM fetches: agent.pyz, settings.json, bundle.tar, code.tar and calls
    outputs/                       the files that the job made or changed
    run-dir/                       those that it wrote into $HPCKIT_RUN_DIR
    outputs.links, run-dir.links   its links to folders and into inputs, as JSON

Beside the runs, inputs/ holds what came from the user's machine.
"""

import getpass
import hashlib
import re
from urllib.parse import quote

from hpckit.backends.gce.options import GceOptions
from hpckit.config.profile import Profile
from hpckit.errors import InputError

RUN_LABEL, USER_LABEL, FOLDER_LABEL = "hpckit-run", "hpckit-user", "hpckit-folder"
VOID = b"void"
STORAGE = "https://storage.googleapis.com"


class Layout:
    def __init__(self, profile: Profile) -> None:
        options = self.options = GceOptions.of(profile)
        self.workdir = profile.workdir.rstrip("/")
        needs = {
            "workdir (gs://BUCKET/FOLDER)": re.fullmatch(r"gs://[a-z0-9][\w.-]+(/[^/$]+)*", self.workdir, re.ASCII),
            "gce.project": options.project,
            "gce.zones": options.zones,
        }
        if missing := [name for name, given in needs.items() if not given]:
            fix = "write a profile with `extends: gce` and these; docs/gce.md has one"
            raise InputError(f"profile {profile.name} needs {', '.join(missing)}", fix)
        self.compute = f"{options.endpoint or 'https://compute.googleapis.com'}/compute/v1"
        self.storage = options.endpoint or STORAGE
        self.project = f"projects/{options.project}"

    def folder(self, run: str) -> str:
        return f"{self.workdir}/{run}"

    def object_url(self, address: str) -> str:
        return f"{self.storage}/storage/v1/{object_path(address)}"

    @property
    def owner(self) -> dict[str, str]:
        """The labels of this user's VMs. Login names repeat, so the work folder counts too."""
        user = self.options.user or getpass.getuser()
        if not re.fullmatch(r"[a-z0-9_-]{1,63}", user):
            user = f"{re.sub(r'[^a-z0-9_-]', '_', user.lower())[:54]}-{_digest(user)[:8]}"
        return {USER_LABEL: user, FOLDER_LABEL: _digest(self.workdir)}


def split(address: str) -> tuple[str, str]:
    """The bucket and the object's name in a gs:// address."""
    bucket, _, name = address.removeprefix("gs://").partition("/")
    return bucket, name


def object_path(address: str) -> str:
    bucket, name = split(address)
    return f"b/{quote(bucket, safe='')}/o/{quote(name, safe='')}"


def vm_name(run: str, submission: int) -> str:
    return f"hpckit-{run}-{submission}"


def _digest(text: str) -> str:
    # The letter keeps a filter from taking it for a number.
    return "x" + hashlib.sha256(text.encode()).hexdigest()[:15]
