"""Roles, API keys and people say who may do what on a server."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from xybern.exceptions import XybernError
from xybern.model.names import agent_key

Role = Literal["agent", "approver", "admin"]

ROLES: tuple[Role, ...] = ("agent", "approver", "admin")  # Each can do all that those before it can.
KEY_TAG_END = 15  # A workspace's keys that may use the same agents' names share this many characters.


class Unauthenticated(XybernError):
    """The key, password or signature does not show who is asking."""


class KeyWithdrawn(Unauthenticated):
    """The API key was once good, and has expired or been revoked."""


class Forbidden(XybernError):
    """Whoever is asking may not do this."""


def includes(role: Role | None, needed: Role) -> bool:
    return role is not None and ROLES.index(role) >= ROLES.index(needed)


def sender_name(person: str, namesakes: int) -> str:
    """Whoever joins under a removed person's name is numbered, and so does not inherit that person's records."""
    return f"{person} ({namesakes + 1})" if namesakes else person


class ApiKey(Struct, frozen=True):
    """This is all that is kept of a key, apart from its hash."""

    id: str
    role: Role
    name: str | None
    agents: tuple[str, ...]  # These globs limit it and reserve those names. Empty means no limit.
    person: str | None  # This person's login made it. Only such keys share a person's sessions and records.
    created: datetime
    expires: datetime | None
    revoked: bool
    maker: str = ""  # It approves as this person, and ends with their access.
    namesakes: int = 0  # This many people of the same name had been removed before.

    @property
    def principal(self) -> str:
        """Name who the ledger says used the key. The keys of all of a person's logins are that one person."""
        if self.person:
            return sender_name(self.person, self.namesakes)
        return f"{self.name} ({self.id})" if self.name else self.id

    @property
    def session_namespace(self) -> str:
        """Keys in one namespace mean the same session by the same id. A key's replacement shares its namespace."""
        if self.agents:
            return "agents " + ", ".join(sorted(map(agent_key, self.agents)))
        return f"person {self.person}" if self.person else ""

    @property
    def termination_scope(self) -> str:
        """Say for whom its `terminate` verdicts end a session. To end one for everybody takes an approver."""
        return self.session_namespace or self.id


class NewKey(Struct):
    secret: str  # It is shown only once.
    key: ApiKey


class Member(Struct):
    name: str
    role: Role
    joined: datetime
    groups: list[str] = []  # An admin gave these.
    claimed_groups: list[str] = []  # Single sign-on gave these.
