"""Changing a password, and the one-time links with which an admin lets someone choose a new one."""

import os
from collections.abc import Collection
from typing import NamedTuple

from xybern.model.access import Forbidden
from xybern.model.admin import Conflict, NotFound
from xybern.model.record import admin_entry
from xybern.workspace.directory import api_keys, people
from xybern.workspace.storage.store import Sql
from xybern.workspace.storage.transaction import Transaction

RESET_PATH = "/reset/"
_LINK_LASTS = 86400 * 1_000_000


class Reset(NamedTuple):
    workspace: str
    person: str


def offer_reset(tx: Transaction, workspace: str, name: str, by: str, runs: Collection[str] | None) -> str:
    """Give the path of a link. It opens the whole account, so its maker must be an admin wherever that reaches.

    `runs` names the other workspaces in which the maker is one. It is None for whoever has the database.
    """
    roles = people.roles_of(tx.sql, name)
    if workspace not in roles:
        raise NotFound(f"{name} does not belong to this workspace. `xybern people list` shows who does.")
    if not people.password_of(tx.sql, name):
        raise Conflict(f"{name} signs in through the identity provider, and has no password here")
    if runs is not None and roles.keys() - {workspace, *runs}:
        raise Forbidden(
            f"{name} also belongs to a workspace of which you, or this key, are not an admin. An admin of both can"
            " reset it in the dashboard, and whoever runs the server can with `xybern people reset --db`."
        )
    token = os.urandom(24).hex()
    tx.sql.run("DELETE FROM password_resets WHERE person = ? OR expires < ?", name, tx.now)
    tx.sql.insert("password_resets", [(api_keys.digest(token), workspace, name, by, tx.now + _LINK_LASTS)])
    tx.entries.append(admin_entry("person.reset", name, by, {}))
    return RESET_PATH + token


def reset(sql: Sql, token: str, now: int) -> Reset:
    find = "SELECT workspace, person FROM password_resets WHERE digest = ? AND expires > ?"
    row = sql.row(find, api_keys.digest(token), now)
    if row is None:
        raise NotFound("This link has been used, or has expired. An admin can make another: `xybern people reset`.")
    return Reset(*row)


def change(tx: Transaction, name: str, password_hash: str) -> None:
    """Every browser is signed out, since one of them may be why the password is changed."""
    tx.sql.run("UPDATE people SET password = ? WHERE name = ?", password_hash, name)
    tx.sql.run("DELETE FROM sign_ins WHERE person = ?", name)
    tx.sql.run("DELETE FROM password_resets WHERE person = ?", name)
    tx.entries.append(admin_entry("person.password", name, name, {}))
