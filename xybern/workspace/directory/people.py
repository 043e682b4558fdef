"""This module stores people's accounts, their workspaces, and the one-time invitations that let them in."""

import os
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from xybern.exceptions import ConfigError
from xybern.model.access import Member, Role, includes
from xybern.model.admin import Conflict, Escalation, NotFound
from xybern.model.approvers import REQUESTER, folded
from xybern.model.record import admin_entry
from xybern.workspace.directory import api_keys
from xybern.workspace.ledger import tree
from xybern.workspace.state import groups, withdrawals
from xybern.workspace.storage.store import Sql, to_datetime
from xybern.workspace.storage.transaction import Transaction

JOIN_PATH = "/join/"
MAX_GROUPS = 1000
_FOUNDER = "xybern serve"  # This invites a workspace's first admin.
_INVITATION_LASTS = 3 * 86400 * 1_000_000


class Invitation(NamedTuple):
    workspace: str
    role: Role
    author: str


class UnusedInvitation(NamedTuple):
    id: str  # This is the digest of its token.
    role: Role
    author: str
    expires: datetime


def invite(tx: Transaction, role: Role, by: str) -> str:
    """Give the path of a link that works once."""
    token = os.urandom(24).hex()
    tx.sql.run("DELETE FROM invitations WHERE workspace = ? AND expires < ?", tx.workspace, tx.now)
    tx.sql.insert("invitations", [(api_keys.digest(token), tx.workspace, role, by, tx.now + _INVITATION_LASTS)])
    tx.entries.append(admin_entry("person.invite", role, by, {}))
    return JOIN_PATH + token


def invite_first_admin(tx: Transaction) -> str | None:
    return None if any(member.role == "admin" for member in listing(tx)) else invite(tx, "admin", _FOUNDER)


def invitation(sql: Sql, token: str, now: int) -> Invitation:
    find = "SELECT w.name, i.role, i.author FROM invitations i JOIN workspaces w ON w.id = i.workspace"
    row = sql.row(find + " WHERE i.digest = ? AND i.expires > ?", api_keys.digest(token), now)
    if row is None:
        raise NotFound("This link has been used, or has expired. An admin can make another: `xybern people invite`.")
    return Invitation(*row)


def join(tx: Transaction, token: str, name: str, password_hash: str) -> None:
    """Spend an invitation. For an account that exists, the caller has checked the password and gives its hash."""
    invited = invitation(tx.sql, token, tx.now)
    tx.sql.insert("people (name, password)", [(name, password_hash)], "ON CONFLICT DO NOTHING")
    if password_of(tx.sql, name) != password_hash:
        raise Conflict(f"The name {name} has just been taken")
    update = "ON CONFLICT (workspace, person) DO NOTHING"
    if not tx.sql.run(f"INSERT INTO members VALUES (?, ?, ?, ?) {update}", tx.workspace, name, invited.role, tx.now):
        raise Conflict(f"{name} already belongs to {invited.workspace}")
    tx.sql.run("DELETE FROM invitations WHERE digest = ?", api_keys.digest(token))
    groups.clear(tx, name)  # Whoever is invited chooses a name, which an operator of the database may have had.
    _withdraw_resets(tx, name)
    if invited.role == "admin":
        withdraw_links(tx, _FOUNDER)  # Each start of the server has printed one.
    tx.entries.append(admin_entry("person.join", name, invited.author, {"role": invited.role}))


def remove(tx: Transaction, name: str, by: str) -> None:
    """An account that belongs nowhere else goes too."""
    if not tx.sql.run("DELETE FROM members WHERE workspace = ? AND person = ?", tx.workspace, name):
        raise NotFound(f"{name} does not belong to this workspace. `xybern people list` shows who does.")
    tx.entries.append(admin_entry("person.remove", name, by, {}))
    _take_access(tx, name, None, by)
    groups.clear(tx, name)
    if not roles_of(tx.sql, name):
        tx.sql.run("DELETE FROM people WHERE name = ?", name)
        tx.sql.run("DELETE FROM sign_ins WHERE person = ?", name)


def set_role(tx: Transaction, name: str, role: Role, by: str) -> None:
    if not tx.sql.run("UPDATE members SET role = ? WHERE workspace = ? AND person = ?", role, tx.workspace, name):
        raise NotFound(f"{name} does not belong to this workspace")
    tx.entries.append(admin_entry("person.role", name, by, {"role": role}))
    _take_access(tx, name, role, by)


def set_groups(tx: Transaction, name: str, names: frozenset[str], source: groups.Source, by: str) -> None:
    """Approvals that someone gave as a member of a group end when they leave it."""
    if names == groups.of(tx, name, source):
        return
    before = groups.of(tx, name)
    groups.put(tx, name, names, source)
    after = groups.of(tx, name)
    tx.entries.append(admin_entry("person.groups", name, by, {"groups": sorted(names), "source": source}))

    def rested_on_a_lost_group(held: Escalation) -> bool:
        return any(
            before & set(quorum.groups) and after.isdisjoint(quorum.groups) for quorum in held.requirement.quorums
        )

    if before - after:
        withdrawals.withdraw_all_of(tx, {name}, by, rested_on_a_lost_group)


def group_names(typed: Sequence[str]) -> frozenset[str]:
    if len(typed) > MAX_GROUPS:
        raise ConfigError(f"Give at most {MAX_GROUPS} groups")
    for name in typed:
        if not is_group_name(name):
            raise ConfigError(
                f"`{name[:100]}` cannot be a group. Use up to 200 characters and no comma, and not `{REQUESTER}`"
            )
    return frozenset(map(folded, typed))


def is_group_name(name: str) -> bool:
    return 0 < len(name.strip()) <= 200 and name.isprintable() and "," not in name and folded(name) != REQUESTER


def require_known(tx: Transaction, name: str, asking: groups.Answerer) -> None:
    """An embedded workspace has no members. Its people are the operating system's accounts."""
    members = {member.name for member in listing(tx)}
    known = {asking.name, *members, *(key.maker for key in api_keys.listing(tx) if not key.revoked)}
    if name not in known and (members or asking.on_server):
        raise NotFound(f"{name} does not belong to this workspace. `xybern people list` shows who does.")


def add_founder(tx: Transaction, name: str) -> None:
    """Make someone the admin of a workspace that they have just made, unless another got there first."""
    if tree.size(tx):
        raise Conflict("That name has just been taken")
    tx.sql.insert("members", [(tx.workspace, name, "admin", tx.now)])
    _withdraw_resets(tx, name)
    tx.entries.append(admin_entry("person.join", name, name, {"role": "admin"}))


def listing(tx: Transaction) -> list[Member]:
    rows = tx.sql.rows("SELECT person, role, joined FROM members WHERE workspace = ? ORDER BY person", tx.workspace)
    return [
        Member(
            name, role, to_datetime(joined), sorted(groups.of(tx, name, "admin")), sorted(groups.of(tx, name, "claim"))
        )
        for name, role, joined in rows
    ]


def password_of(sql: Sql, name: str) -> str | None:
    hashed: str | None = sql.value("SELECT password FROM people WHERE name = ?", name)
    return hashed


def roles_of(sql: Sql, name: str) -> dict[str, Role]:
    """Give a person's role in each of their workspaces, by its name."""
    find = "SELECT w.name, m.role FROM members m JOIN workspaces w ON w.id = m.workspace WHERE m.person = ?"
    return dict(sql.rows(find + " ORDER BY m.joined", name))


def unused_invitations(tx: Transaction) -> list[UnusedInvitation]:
    find = "SELECT digest, role, author, expires FROM invitations WHERE workspace = ? AND expires > ? ORDER BY expires"
    rows = tx.sql.rows(find, tx.workspace, tx.now)
    return [UnusedInvitation(id, role, author, to_datetime(expires)) for id, role, author, expires in rows]


def withdraw_invitation(tx: Transaction, id: str, by: str) -> None:
    role = next((unused.role for unused in unused_invitations(tx) if unused.id == id), None)
    if role is None or not tx.sql.run("DELETE FROM invitations WHERE digest = ?", id):
        raise NotFound("That invitation has been used or withdrawn, or has expired.")
    tx.entries.append(admin_entry("person.uninvite", role, by, {}))


def withdraw_links(tx: Transaction, author: str) -> None:
    """End the invitations, and the links to new passwords, that a person or a key has made."""
    tx.sql.run("DELETE FROM invitations WHERE workspace = ? AND author = ?", tx.workspace, author)
    tx.sql.run("DELETE FROM password_resets WHERE author = ?", author)


def _withdraw_resets(tx: Transaction, name: str) -> None:
    """A link to a new password was made for the roles that its maker and its holder had then."""
    tx.sql.run("DELETE FROM password_resets WHERE person = ? OR author = ?", name, name)


def _take_access(tx: Transaction, name: str, role: Role | None, by: str) -> None:
    """End the keys, invitations and unspent approvals that a person's remaining role does not allow."""
    _withdraw_resets(tx, name)
    theirs = [key for key in api_keys.listing(tx) if key.maker == name]
    for key in theirs:
        if not key.revoked and not includes(role, key.role):
            api_keys.revoke(tx, key.id, by)
    names = {name, *(key.principal for key in theirs)}
    if not includes(role, "admin"):
        for author in names:
            withdraw_links(tx, author)
    if not includes(role, "approver"):
        withdrawals.withdraw_all_of(tx, names, by)
