"""These file locks end with their process, and a forked child does not inherit them."""

import os
import sys
from contextlib import suppress

from xybern.util import forks

_held: set[int] = set()

if sys.platform == "win32":
    import msvcrt

    _FLAGS = os.O_BINARY

    def _lock(descriptor: int) -> None:
        os.lseek(descriptor, 1 << 30, os.SEEK_SET)  # A byte past any data does not shut readers out.
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    _FLAGS = 0

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def try_lock(path: str, flags: int = 0) -> int | None:
    """Give a descriptor that holds the lock on `path`, or None if it is taken."""
    with forks.delayed():
        descriptor = os.open(path, os.O_RDWR | _FLAGS | flags, 0o600)
        try:
            _lock(descriptor)
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            return None
        _held.add(descriptor)
    return descriptor


def release(descriptor: int) -> None:
    with forks.delayed():
        _held.discard(descriptor)
        os.close(descriptor)


def _drop_inherited() -> None:
    while _held:
        with suppress(OSError):
            os.close(_held.pop())


forks.in_child(_drop_inherited)
