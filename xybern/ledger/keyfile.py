"""Rotation adds seeds to a signing key's file, each on a line of its own after the first.

They are fresh random bytes, and are never in the database, so an old copy of the file tells nothing of them.
"""

import os
import re
from typing import NamedTuple

from xybern.exceptions import ConfigError
from xybern.util import locks
from xybern.util.files import write_private

_LINE = re.compile(r"(current|next) (\S+) ([0-9a-f]{64})")


class Seeds(NamedTuple):
    """These are the seeds of one ledger."""

    current: bytes | None = None  # This is None until it has been rotated.
    next: bytes | None = None  # Every server has this before any signs with it.


def read(path: str, origin: str) -> Seeds:
    return Seeds(**{state: bytes.fromhex(seed) for state, owner, seed in _read(path)[1] if owner == origin})


def write(path: str, origin: str, seeds: Seeds) -> None:
    path = os.path.realpath(path)
    try:
        turn = locks.try_lock(path + ".lock", os.O_CREAT)
        if turn is None:
            raise ConfigError(f"Another rotation is changing {path}. Try again.")
        try:
            first, lines = _read(path)
            kept = [line for line in lines if line[1] != origin]
            kept += [(state, origin, seed.hex()) for state, seed in seeds._asdict().items() if seed]
            write_private(path, "".join(f"{line}\n" for line in (first, *map(" ".join, kept))).encode())
        finally:
            locks.release(turn)
    except OSError as error:
        raise ConfigError(f"The signing key cannot be written: {error}") from error


def _read(path: str) -> tuple[str, list[tuple[str, ...]]]:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            first, *rest = file.read().strip().split("\n")
    except OSError as error:
        raise ConfigError(f"The signing key cannot be read: {error}") from error
    lines = [found.groups() for line in rest if (found := _LINE.fullmatch(line))]
    if len(lines) != len(rest):
        raise ConfigError(f"{path} is not a Xybern key. Restore it from a backup.")
    return first, lines
