"""Reads a run's files in the bucket, which has what its job has made or changed."""

import tarfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from hpckit.backends.files.contents import Contents
from hpckit.backends.files.run_folder import FilePiece, RunFolder
from hpckit.backends.gce import fetching, objects
from hpckit.backends.gce.api import GoogleApi
from hpckit.backends.gce.objects import ObjectTree
from hpckit.backends.gce.routes import BucketDownload
from hpckit.errors import HpckitError
from hpckit.records import Job, Record
from hpckit.transfer import engine
from hpckit.transfer.engine import Options
from hpckit.transfer.listing import FOLDER, FileEntry, Listing
from hpckit.transfer.sources import Sources

_TRIES = 5


class BucketRunFolder(RunFolder):
    lacks = "the code, and what the VM has yet to upload"

    def __init__(self, api: GoogleApi, record: Record) -> None:
        self._api, self._record, self._tree = api, record, ObjectTree(api)
        self._folder = api.layout.folder(record.id)

    def entries(self, name: str) -> Listing | None:
        address = self._address(name)
        if name and (facts := self._api.facts(address)):
            return {"": objects.as_file(address, facts)}
        found = {
            child.removesuffix("/"): objects.as_file(f"{address}/{child}", facts) if facts else _folder(address)
            for child, facts in self._api.objects(address, deep=False)
            if child
        }
        if name:
            return found or None
        held = dict(self._api.objects(self._folder, deep=False))
        if "run.json" not in held:
            raise HpckitError(f"the run's folder is gone: {self._folder}")
        return found | ({"run-dir": _folder(self._folder)} if "run-dir/" in held else {})

    def read(self, name: str, start: int, size: int) -> FilePiece | None:
        if not (facts := self._api.facts(address := self._address(name))):
            return None
        total = int(facts["size"])
        start = max(total + start, 0) if start < 0 else start
        return FilePiece(start, self._api.read(address, start, size) if start < total else b"", total)

    def read_calls(self) -> bytes:
        return self._api.read(f"{self._folder}/submissions/1/calls")

    def contents(self, jobs: Sequence[Job], patterns: Sequence[str]) -> Contents:
        return fetching.contents(self._api, self._record, self._tree)

    def download(self, files: Listing, to: Path) -> None:
        way = partial(BucketDownload, self._tree)
        engine.receive_from(way, Sources(files), to, Options(), source_id=self._record.id)

    def download_code(self, submission: int, to: Path) -> bool:
        if not (facts := self._api.facts(address := f"{self._folder}/submissions/{submission}/code.tar")):
            return False
        to.mkdir(exist_ok=True)
        with TemporaryFile() as file:
            file.writelines(self._api.chunks(address, 0, facts["generation"]))
            file.seek(0)
            with tarfile.open(fileobj=file) as archive:
                for name in ("base.name", "base.tar.gz"):  # The bucket gets no deltas.
                    part = archive.extractfile(f"code/{name}")
                    (to / name).write_bytes(part.read() if part else b"")
        return True

    def annotate(self, line: str) -> str | None:
        address = f"{self._folder}/annotations"
        if not self._api.facts(f"{self._folder}/run.json"):
            return None
        for _ in range(_TRIES):
            generation = (self._api.facts(address) or {}).get("generation", "0")
            text = self._api.read(address) + f"{line}\n".encode()
            if not line or self._api.write(address, text, ifGenerationMatch=generation):
                return text.decode(errors="replace")
        raise HpckitError(f"other commands keep changing {address}", "try again")

    def _address(self, name: str) -> str:
        return f"{self._folder}/{'' if name.partition('/')[0] == 'run-dir' else 'outputs/'}{name}".removesuffix("/")


def _folder(address: str) -> FileEntry:
    return FileEntry(FOLDER, 0o755, 0, 0, "", address)
