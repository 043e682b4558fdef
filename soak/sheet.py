"""The side effects, and the dials that the campaign turns, in files that processes map.

What is written to a mapped file outlives a kill, and no limit on file sizes stops it.
"""

import mmap
from ctypes import Structure, c_bool, c_double, c_uint8, c_uint32, sizeof
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

ADMIN = 1  # The Charter lets this user alone promote.


class Tool(IntEnum):
    read = 1  # allowed
    wipe = 2  # refused
    refund = 3  # budgeted
    block_ip = 4  # lent
    unlent = 5  # outside the grant
    isolate = 6  # held
    promote = 7  # allowed to one user
    restart = 8  # Standing approvals from one group let it run.


class Question(NamedTuple):
    """A held call, as the approver sees it."""

    host: int
    user: str | None
    conversation: str | None


class Route(IntEnum):
    """How a call gets from its user's session to the code that makes it."""

    direct = 0
    thread_pool = 1
    queue = 2
    process_pool = 3


class Ending(IntEnum):
    killed = 0
    returned = 1
    refused = 2
    unavailable = 3
    crashed = 4


class Dials(Structure):
    _fields_ = (
        ("clock", c_double),  # seconds by which the process's clock is wrong
        ("pause", c_double),  # seconds that a caller waits after a call that could not be decided
        ("round", c_uint32),
        ("allowed", c_uint32),  # how many calls may have begun
        ("begun", c_uint32),
        ("ended", c_uint32),
        ("fills", c_uint32),  # odd while the disk is full
        ("key_is_revoked", c_bool),  # and the process has had time to hear of it
        ("may_fork", c_bool),
        ("stop", c_bool),
    )


class Call(Structure):
    _fields_ = (
        ("group", c_uint32),  # the budget's user, the grant's run, or the host that needs approval
        ("user", c_uint32),  # 0 for nobody
        ("conversation", c_uint8),
        ("route", c_uint8),
        ("tool", c_uint8),
        ("amount", c_uint8),
        ("runs", c_uint8),  # written by the tool's body alone
        ("ending", c_uint8),
        ("disk_was_full", c_bool),
        ("key_was_revoked", c_bool),
    )


class Sheet:
    """One seat's. With `room` it is made, for so many calls."""

    def __init__(self, path: Path, room: int | None = None) -> None:
        self.path, self.name = path, path.stem
        with path.open("r+b" if room is None else "x+b") as file:
            if room is not None:
                file.write(bytes(sizeof(Dials) + room * sizeof(Call)))
                file.flush()
            memory = mmap.mmap(file.fileno(), 0)
        self.dials = Dials.from_buffer(memory)
        self.calls: Any = (Call * ((len(memory) - sizeof(Dials)) // sizeof(Call))).from_buffer(memory, sizeof(Dials))

    def name_of(self, number: int) -> str:
        return f"{self.name}:{number}"


def user_name(user: int) -> str | None:
    return f"user-{user}" if user else None


def conversation_name(conversation: int) -> str:
    return f"conversation-{conversation}"
