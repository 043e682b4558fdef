"""These values describe agents, their tools, and the processes that they run in."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from xybern.model.evaluation import Mode

CUSTOM = "custom"  # This is the framework of an agent that names none.
HEARTBEAT = 10.0  # A process reports this often, in seconds.
TOO_LARGE = "the definition"  # This is the one part of a pinned definition that is too large to show.


class Tool(Struct, frozen=True, omit_defaults=True):
    name: str
    description: str | None = None
    schema: dict[str, Any] | None = None  # This is JSON Schema of its arguments.
    annotations: dict[str, Any] | None = None  # These are an MCP server's hints, such as readOnlyHint.


class Pin(Struct, frozen=True):
    """A pin is a tool as its server now describes it."""

    server: str
    tool: str
    digest: str  # It is taken before the definition is masked.
    definition: dict[str, Any]


class Profile(Struct, tag="profile", array_like=True):
    """A profile is what a process has found out about an agent. Profiles of one agent add up."""

    name: str
    framework: str
    tools: list[Tool] = []
    pins: list[Pin] = []  # Each is kept only if its tool has none yet.


class Agent(Struct):
    """This is an agent as the workspace knows it."""

    name: str
    framework: str
    tools: list[Tool]
    credentials: list[str]  # Each machine has a JWT that binds the name to its public key.
    first_seen: datetime
    last_seen: datetime
    revoked: bool


class Process(Struct):
    """This is a connected process, as it last reported itself."""

    id: str  # This is also the session of its actions that have no other.
    host: str
    pid: int
    program: str
    mode: Mode
    pinned: bool  # It ignores the workspace's mode.
    gaps: list[str]  # These patches did not fit their framework.
    alive: bool = True  # This is False in its last report.
    seen: datetime | None = None
    sender: str | None = None  # See `Record.sender`.
