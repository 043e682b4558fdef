"""Who may do what on a server: roles, API keys and people."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from xybern.exceptions import XybernError
from xybern.model.names import agent_key

Role = Literal["agent", "approver", "admin"]

ROLES: tuple[Role, ...] = ("agent", "approver", "admin")  # each can do all that those before it can
KEY_TAG_END = 15  # keys of one workspace that may use the same agents' names begin alike, up to here


class Unauthenticated(XybernError):
    """The key, password or signature does not show who is asking."""


class KeyWithdrawn(Unauthenticated):
    """The API key was once good, and has expired or been revoked."""


class Forbidden(XybernError):
    """Whoever is asking may not do this."""


def includes(role: Role, needed: Role) -> bool:
    return ROLES.index(role) >= ROLES.index(needed)


class ApiKey(Struct, frozen=True):
    """All that is kept of a key, apart from its hash."""

    id: str
    role: Role
    name: str | None
    agents: tuple[str, ...]  # globs that limit it, and reserve those names; none for no limit
    person: str | None  # whose login made it
    created: datetime
    expires: datetime | None
    revoked: bool

    @property
    def holder(self) -> str:
        """Who the ledger says used it. All of a person's keys are that one person, so they count as one approver."""
        return self.person or (f"{self.name} ({self.id})" if self.name else self.id)

    @property
    def party(self) -> str:
        """Keys of one party mean the same session by the same id. The key that replaces this one is of it too."""
        if self.agents:
            return "agents " + ", ".join(sorted(map(agent_key, self.agents)))
        return f"person {self.person}" if self.person else ""

    @property
    def reach(self) -> str:
        """For whom its `terminate` verdicts end a session. To end one for everybody takes an approver."""
        return self.party or self.id


class NewKey(Struct):
    secret: str  # shown this once
    key: ApiKey


class Member(Struct):
    name: str
    role: Role
    joined: datetime
