"""This module says how names compare, and how ids are made."""

import itertools
import os
import time
from datetime import UTC, datetime
from functools import lru_cache

from xybern.util import forks

_SEPARATORS = str.maketrans(" _", "--")
_READABLE = "abcdefghjkmnpqrstuvwxyz23456789"


@lru_cache(maxsize=4096)
def agent_key(name: str) -> str:
    """Normalise an agent's name, ignoring case and treating space, `-` and `_` alike."""
    return name.strip().casefold().translate(_SEPARATORS)


MODEL_CALL = "(model call)"  # A call to a model is decided as the action of this name.
STANDING_PREFIX = "std"


def action_key(name: str) -> str:
    """Normalise an action's name, ignoring case and treating space and `_` alike."""
    return name.strip().casefold().replace(" ", "_")


def match_key(name: str) -> str:
    """Normalise an action's name for matching rules. Hosts turn `.` and `-` in an MCP tool's name into `_`."""
    return action_key(name).replace(".", "_").replace("-", "_")


def is_standing(id: str) -> bool:
    """A call that a standing approval let through has that approval's id in place of an escalation's."""
    return id.startswith(f"{STANDING_PREFIX}_")


def random_id(prefix: str, length: int = 12) -> str:
    """Make an id that people may have to read aloud or type."""
    return prefix + "_" + "".join(_READABLE[byte % len(_READABLE)] for byte in os.urandom(length))


def record_id() -> str:
    """Make an id that sorts by time, so one index finds, orders and de-duplicates records."""
    return "rec_%014x%x" % (time.time_ns() // 1000, next(_serial))  # noqa: UP031 - half the cost of an f-string


def chain_id() -> str:
    return _chain_format % next(_serial)


def first_id_at(moment: datetime) -> str:
    """Give an id that sorts just before every id made at or after `moment`."""
    return f"rec_{max(0, int(moment.timestamp() * 1e6)):014x}"


def time_of(id: str) -> datetime:
    return datetime.fromtimestamp(int(id[4:18], 16) / 1e6, UTC)


def _reseed() -> None:
    global _serial, _chain_format
    _serial = itertools.count(1 << 44 | int.from_bytes(os.urandom(6)) >> 1)
    _chain_format = f"chn_{os.urandom(4).hex()}%x"


_serial: "itertools.count[int]"
_chain_format: str
_reseed()
forks.in_child(_reseed)
