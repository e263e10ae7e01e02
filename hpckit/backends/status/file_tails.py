"""Reads the ends of many files in a run's folder, with few requests."""

import io
from collections.abc import Callable, Iterator, Sequence

from hpckit import shell
from hpckit.backends.base import FileTail
from hpckit.errors import HpckitError

_MOST_FILES = 500  # In one request.


def read(run: str, paths: Sequence[str], size: int, ask: Callable[[str], bytes]) -> Iterator[tuple[str, FileTail]]:
    for first in range(0, len(paths), _MOST_FILES):
        reply = ask(f"read_tails {run} {size} {shell.join(paths[first : first + _MOST_FILES])}")
        counts, _, data = reply.partition(b"\0")
        lines = (line.split(None, 1) for line in counts.decode().splitlines())
        totals = {path: int(total) for total, path in lines if path != "total"}
        if len(data) != sum(min(total, size) for total in totals.values()):
            raise HpckitError(f"the files of run {run} changed while they were read", "try again")
        stream = io.BytesIO(data)
        yield from ((path, FileTail(stream.read(min(total, size)), total)) for path, total in totals.items())
