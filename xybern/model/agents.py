"""Agents, their tools, and the processes that they run in."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from xybern.model.evaluation import Mode

CUSTOM = "custom"  # the framework of an agent that names none
HEARTBEAT = 10.0  # seconds between a process's reports
TOO_LARGE = "the definition"  # This is the one part of a pinned definition that is too large to show.


class Tool(Struct, frozen=True, omit_defaults=True):
    name: str
    description: str | None = None
    schema: dict[str, Any] | None = None  # JSON Schema of its arguments
    annotations: dict[str, Any] | None = None  # an MCP server's hints, such as readOnlyHint


class Pin(Struct, frozen=True):
    """A tool as its server now describes it."""

    server: str
    tool: str
    digest: str  # of the definition before it was masked
    definition: dict[str, Any]


class Profile(Struct, tag="profile", array_like=True):
    """What a process has found out about an agent. Profiles of one agent add up."""

    name: str
    framework: str
    tools: list[Tool] = []
    pins: list[Pin] = []  # each is kept only if its tool has none yet


class Agent(Struct):
    """An agent as the workspace knows it."""

    name: str
    framework: str
    tools: list[Tool]
    credentials: list[str]  # one for each machine: a JWT that binds the name to that machine's public key
    first_seen: datetime
    last_seen: datetime
    revoked: bool


class Process(Struct):
    """A connected process, as it last reported itself."""

    id: str  # also the session of its actions that have no other
    host: str
    pid: int
    program: str
    mode: Mode
    pinned: bool  # whether it ignores the workspace's mode
    gaps: list[str]  # hooks that did not fit their framework
    alive: bool = True  # False in its last report
    seen: datetime | None = None
    sender: str | None = None  # as in `Record`
