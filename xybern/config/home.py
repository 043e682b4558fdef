"""A user's state is kept in a fallback folder when their home folder cannot take it."""

import os
import stat
from contextlib import suppress
from functools import cache

from xybern.model.record import sha256
from xybern.util.text import warn

_NAMES_TO_TRY = 8  # Another user can take a name first.
_NOWHERE = os.path.abspath(os.path.join(os.devnull, "xybern"))  # Every write here fails, which only observing survives.


def is_writable(folder: str) -> bool:
    """Say whether files can be made in it, once it has been made itself."""
    while not os.path.lexists(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)


def holds_nothing(folder: str) -> bool:
    """Give False where there is no telling, as for a folder that only another user can read."""
    try:
        return not os.listdir(folder)
    except OSError as error:
        return not isinstance(error, PermissionError) or not os.path.exists(folder)


def writable_folder(home: str) -> str:
    return home if is_writable(home) or home == _NOWHERE else fallback(home)


@cache
def fallback(home: str) -> str:
    """It is the same for all of a user's processes, so that each finds what another left."""
    folder = existing_fallback(home, make=True)
    if folder is None:
        warn(f"Neither {home} nor a temporary folder can be written. Set XYBERN_HOME to a folder.")
        return _NOWHERE
    warn(f"{home} cannot be written, so {folder} is used. Set XYBERN_HOME to a folder that lasts.")
    return folder


def existing_fallback(home: str, make: bool = False) -> str | None:
    import tempfile

    user = os.getuid() if hasattr(os, "getuid") else None  # On Windows the temporary folder is the user's own.
    for attempt in range(_NAMES_TO_TRY):
        with suppress(OSError):
            private = os.path.join(tempfile.gettempdir(), f"xybern-{user or 0}{f'-{attempt}' if attempt else ''}")
            if make:
                os.makedirs(private, mode=0o700, exist_ok=True)
            found = os.lstat(private)
            if stat.S_ISDIR(found.st_mode) and (user is None or (found.st_uid == user and not found.st_mode & 0o077)):
                return os.path.join(private, sha256(os.fsencode(home))[:12])
    return None
