"""Every browser has a random cookie, and signing in stores the digest of a new one."""

import os
from typing import NamedTuple

from xybern.model.access import Role
from xybern.workspace.directory import api_keys, people
from xybern.workspace.storage.store import Store, now_micros

LASTS = 12 * 3600


class Account(NamedTuple):
    name: str
    roles: dict[str, Role]  # The key is the workspace.
    workspace: str  # The person is looking at this one.


def new_cookie() -> str:
    return os.urandom(32).hex()


def begin(store: Store, person: str, workspace: str | None = None) -> str:
    """Sign the person in, and give the new cookie."""
    cookie, now = new_cookie(), now_micros()
    with store.writing(None) as sql:
        sql.run("DELETE FROM sign_ins WHERE expires < ?", now)
        sql.insert("sign_ins", [(api_keys.digest(cookie), person, workspace, now + LASTS * 1_000_000)])
    return cookie


def account(store: Store, cookie: str) -> Account | None:
    with store.reading() as sql:
        find = "SELECT person, workspace FROM sign_ins WHERE digest = ? AND expires > ?"
        row = sql.row(find, api_keys.digest(cookie), now_micros())
        if row is None or not (roles := people.roles_of(sql, row[0])):
            return None
    return Account(row[0], roles, row[1] if row[1] in roles else next(iter(roles)))


def choose(store: Store, cookie: str, workspace: str) -> None:
    with store.writing(None) as sql:
        sql.run("UPDATE sign_ins SET workspace = ? WHERE digest = ?", workspace, api_keys.digest(cookie))


def end(store: Store, cookie: str) -> None:
    with store.writing(None) as sql:
        sql.run("DELETE FROM sign_ins WHERE digest = ?", api_keys.digest(cookie))
