"""This module makes and revokes API keys, and knows whose each is and which agents' names it may use."""

import os
from collections import Counter
from typing import Any

import msgspec
from msgspec.structs import replace

from xybern.exceptions import ConfigError
from xybern.ledger.audit import detail_of
from xybern.model.access import KEY_TAG_END, ApiKey, Forbidden, KeyWithdrawn, NewKey, Role, includes, sender_name
from xybern.model.admin import NotFound
from xybern.model.key_limit import KeyLimit
from xybern.model.names import agent_key, random_id
from xybern.model.record import sha256, to_json
from xybern.protocol.wire import RetiredSigner
from xybern.workspace.directory.agents import retired_keys
from xybern.workspace.ledger import tree
from xybern.workspace.state import controls
from xybern.workspace.storage.store import Sql, to_datetime
from xybern.workspace.storage.transaction import Transaction

_LONGEST_LIFE = 100 * 365 * 86400


class Keyring:
    """A keyring is a workspace's keys at one revision."""

    def __init__(self, tx: Transaction, revision: int) -> None:
        self.revision = revision
        self._keys = {key.id: key for key in listing(tx)}
        self._reserved = tuple(sorted({glob for key in self._keys.values() if not key.revoked for glob in key.agents}))
        self._retired = retired_keys(tx)

    def valid(self, id: str, now: int) -> ApiKey:
        key = self._keys[id]
        if key.revoked:
            raise KeyWithdrawn("This API key has been revoked. Run `xybern login`, or ask an admin for another.")
        if key.expires is not None and key.expires <= to_datetime(now):
            raise KeyWithdrawn("This API key has expired. Run `xybern login`, or ask an admin for another.")
        return key

    def limit(self, id: str) -> KeyLimit | None:
        if only := self._keys[id].agents:
            return KeyLimit(only)
        return KeyLimit(reserved=self._reserved) if self._reserved else None

    def may_use(self, id: str, agent: str) -> bool:
        return (limit := self.limit(id)) is None or limit.objection(agent) is None

    def require(self, id: str, agent: str) -> None:
        if (limit := self.limit(id)) and (objection := limit.objection(agent)):
            raise Forbidden(objection)

    def principals_in(self, session_namespace: str) -> set[str]:
        return {key.principal for key in self._keys.values() if key.session_namespace == session_namespace}

    def require_unretired(self, public_key: str) -> None:
        """Refuse an agent's public key, given in base64url, if it has been retired."""
        if public_key in self._retired:
            raise RetiredSigner("This agent's key was retired by `xybern ledger rotate --agent`")


def create(
    tx: Transaction,
    role: Role,
    by: str,
    *,
    name: str | None = None,
    agents: tuple[str, ...] = (),
    seconds: float | None = None,
    person: str | None = None,
) -> NewKey:
    if agents and role != "agent":
        raise ConfigError("Only a key with the role agent can be limited to some agents")
    if not all(glob.strip() for glob in agents):
        raise ConfigError("A key cannot be limited to an empty name")
    if seconds is not None and not 0 < seconds <= _LONGEST_LIFE:
        raise ConfigError("A key must last more than no time, and at most 100 years")
    # The tag lets a machine keep one journal for a workspace through changes of key, without asking the server.
    tag = sha256(to_json([tx.secrets.origin, sorted(map(agent_key, agents))]))
    secret = f"xb_{tag}"[:KEY_TAG_END] + os.urandom(24).hex()
    id, expires = random_id("key"), None if seconds is None else tx.now + int(seconds * 1e6)
    row = (tx.workspace, id, digest(secret), role, name, to_json(agents), person, tx.now, expires, 0)
    tx.sql.insert("api_keys", [row])
    until = None if expires is None else to_datetime(expires)
    controls.changed(tx, "key.create", id, by, role=role, label=name, agents=list(agents), expires=until)
    return NewKey(secret, next(key for key in listing(tx) if key.id == id))


def revoke(tx: Transaction, id: str, by: str) -> None:
    if not tx.sql.run("UPDATE api_keys SET revoked = 1 WHERE workspace = ? AND id = ?", tx.workspace, id):
        raise NotFound("There is no key with that id. `xybern keys list` shows them.")
    controls.changed(tx, "key.revoke", id, by)


def listing(tx: Transaction) -> list[ApiKey]:
    """The ledger says who made each key, and whether they have lost the role for it since."""
    keys = {key.id: key for key in _stored(tx)}
    holders: dict[str, ApiKey] = {}  # Only keys that no login made can make others in their own name.
    lapsed: set[str] = set()  # These are ids.
    made: dict[str, list[ApiKey]] = {}  # The key is the maker.
    removals: Counter[str] = Counter()
    changes = [change[1:] for change in tree.changes(tx, ["key.create", "person.remove", "person.role"])]
    changes += [(entry.record, None) for entry in tx.entries if entry.record.action == "key.create"]
    for change, content in changes:
        target, by = change.target or "", change.user or ""
        if change.action != "key.create":
            role: Any = detail_of(content).get("role")
            removals[target] += role is None
            lapsed |= {key.id for key in made.get(target, ()) if not includes(role, key.role)}
        elif key := keys.get(target):
            maker = holders[by].maker if by in holders else by
            key = keys[target] = replace(key, maker=maker, namesakes=removals[key.person or ""])
            made.setdefault(maker, []).append(key)
            if key.person is None:
                holders[key.principal] = key
            if by in holders and holders[by].id in lapsed:
                lapsed.add(key.id)
    return [replace(key, revoked=True) if key.id in lapsed else key for key in keys.values()]


def sender_of(tx: Transaction, person: str) -> str:
    """Give the name under which the keys of this person's logins send records."""
    return sender_name(person, sum(change.target == person for _, change, _ in tree.changes(tx, ["person.remove"])))


def _stored(tx: Transaction) -> list[ApiKey]:
    find = "SELECT id, role, name, agents, person, created, expires, revoked FROM api_keys WHERE workspace = ?"
    rows = tx.sql.rows(find + " ORDER BY created, id", tx.workspace)
    return [
        ApiKey(
            *(id, role, name, tuple(msgspec.json.decode(agents)), person, to_datetime(created)),
            expires=None if expires is None else to_datetime(expires),
            revoked=bool(revoked),
        )
        for id, role, name, agents, person, created, expires, revoked in rows
    ]


def locate(sql: Sql, hashed: str) -> tuple[str, str] | None:
    """Give the workspace's name and the key's id, for the key with this digest."""
    find = "SELECT w.name, k.id FROM api_keys k JOIN workspaces w ON w.id = k.workspace WHERE k.digest = ?"
    return sql.row(find, hashed)


def digest(secret: str) -> str:
    """Our secrets are long and random, so a fast hash is enough."""
    return sha256(secret.encode())
