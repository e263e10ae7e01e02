"""Gets a job's inputs into a bucket, and says where each lies there."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hpckit import feedback
from hpckit.backends.gce import request
from hpckit.backends.gce.api import Api
from hpckit.errors import HpckitError
from hpckit.plan.steps import Plan
from hpckit.transfer import listing, memos, sources
from hpckit.transfer.listing import FILE, Entry
from hpckit.transfer.wording import show_count, show_size


def place(api: Api, plan: Plan) -> dict[str, Any]:
    """For the agent: each input's gs:// address or, if it comes from this machine, what it consists of."""
    placed: dict[str, Any] = {}
    for name, source in request.inputs(plan).items():
        try:
            placed[name] = source if isinstance(source, str) else _upload(api, name, source)
        except OSError as error:
            raise HpckitError(f"inputs.{name}: can't read {error.filename}: {error.strerror}") from None
    return placed


def _upload(api: Api, name: str, path: Path) -> list[tuple[str, str, str]]:
    """Each entry's name, its kind, and its address or link. Each version of a file is an object of its own."""
    files = sources.self_contained(path, name)
    store = f"{api.layout.workdir}/inputs/{memos.key(str(path.resolve()))}"
    held = {f"{store}/{key}": int(facts["size"]) for key, facts in api.objects(store)}

    def address(entry: Entry) -> str:
        return f"{store}/{memos.key(entry.path, str(entry.size), str(entry.mtime_ns))}"

    def send(entry: Entry) -> int:
        with Path(entry.path).open("rb") as file:
            api.write(address(entry), file if entry.size else b"")
        return entry.size

    due = {address(e): e for e in files.values() if e.kind == FILE and held.get(address(e)) != e.size}.values()
    with feedback.progress("uploading", listing.total_size(due)) as advance, ThreadPoolExecutor(8) as pool:
        for size in pool.map(send, due):
            advance(size)
    if due:
        feedback.note(f"inputs.{name}: uploaded {show_count(len(due))} ({show_size(listing.total_size(due))})")
    return [(below, e.kind, address(e) if e.kind == FILE else e.link) for below, e in files.items()]
