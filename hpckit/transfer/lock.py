"""Two commands on this machine that make the same transfer take turns."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hpckit import feedback, folders
from hpckit.errors import HpckitError
from hpckit.transfer.listing import PARTIAL


@contextmanager
def transfer_lock(key: str) -> Iterator[str]:
    """Wait for the lock, and give the name for the transfer's partial files.

    The name is this machine's alone, and stays the same, so that a later try finds them.
    The system drops the lock with the process, so a killed command leaves none.
    """
    path = folders.cache() / "transfers" / key
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = path.open("a+b", buffering=0)
    except OSError as error:
        raise HpckitError(f"can't write to {path.parent}: {error.strerror}", "set XDG_CACHE_HOME") from None
    with file:
        file.seek(0)
        if not _lock(file.fileno()):
            feedback.note("waiting for another hpckit that is moving the same files")
            while not _lock(file.fileno()):
                time.sleep(0.05)
        if not (token := file.read(6)):
            token = os.urandom(6)
            try:
                file.write(token)
            except OSError:
                token = key[:6].encode()  # The disk is full, which is no reason to refuse an upload.
        yield PARTIAL + token.hex()


def _lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other error means a file system without locks, such as some Lustre mounts.
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True
