"""These functions make files and folders that only their owner may read."""

import os
import sys
from contextlib import suppress


def private_folder(*parts: str) -> str:
    """Make each level that is missing, from the first part down, with mode 0700."""
    for depth in range(len(parts)):
        folder = os.path.join(*parts[: depth + 1])
        os.makedirs(folder, mode=0o700, exist_ok=True)
    return folder


def private_opener(path: str, flags: int) -> int:
    """Act as an opener for `open`, so that a new file has mode 0600."""
    return os.open(path, flags, 0o600)


def write_private(path: str, data: bytes, *, replace: bool = True, sync: bool = True) -> None:
    """Write a whole file at once, with mode 0600. Without `replace`, the first of several writers wins."""
    draft = f"{path}.{os.urandom(6).hex()}.tmp"
    try:
        with open(draft, "xb", opener=private_opener) as file:
            file.write(data)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        if replace:
            os.replace(draft, path)
        else:
            _publish_unless_there(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _publish_unless_there(draft: str, path: str) -> None:
    try:
        os.link(draft, path)
    except FileExistsError:
        pass
    except OSError:  # Some file systems have no hard links.
        with suppress(FileExistsError), open(path + ".lock", "ab", opener=private_opener) as lock:
            if sys.platform != "win32":  # On Windows a rename replaces nothing.
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_EX)
            if not os.path.exists(path):
                os.rename(draft, path)
