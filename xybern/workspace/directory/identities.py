"""These people sign in through an identity provider. An admin adds each by e-mail address, with no password."""

import re

from xybern.exceptions import ConfigError
from xybern.model.access import Forbidden, Role
from xybern.model.admin import Conflict
from xybern.model.record import admin_entry
from xybern.workspace.directory import people
from xybern.workspace.storage.store import Sql
from xybern.workspace.storage.transaction import Transaction

_NO_PASSWORD = ""
_EMAIL = re.compile(r"[\w.%+'-]{1,64}@[a-z0-9.-]{1,190}", re.ASCII | re.IGNORECASE)


def add(tx: Transaction, email: str, role: Role, by: str) -> None:
    name = _account_name(email)
    if name is None:
        raise ConfigError("Give the e-mail address that the identity provider has for them, such as ana@corp.example")
    tx.sql.insert("people (name, password)", [(name, _NO_PASSWORD)], "ON CONFLICT DO NOTHING")
    if people.password_of(tx.sql, name) != _NO_PASSWORD:  # An invited person can choose any name.
        raise Conflict(f"{name} is the name of an account with a password. Remove that account first.")
    add_member = "INSERT INTO members VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    if not tx.sql.run(add_member, tx.workspace, name, role, tx.now):
        raise Conflict(f"{name} already belongs to this workspace")
    tx.entries.append(admin_entry("person.add", name, by, {"role": role}))


def bound_to(sql: Sql, issuer: str, subject: str) -> str | None:
    name: str | None = sql.value("SELECT name FROM people WHERE issuer = ? AND subject = ?", issuer, subject)
    return name


def bind(sql: Sql, verified_email: str, issuer: str, subject: str) -> str:
    """Give the account's name. From now on the address alone, which may be reassigned, opens nothing."""
    name = _account_name(verified_email)
    update = "UPDATE people SET issuer = ?, subject = ? WHERE name = ? AND password = ? AND subject IS NULL"
    if name is None or not sql.run(update, issuer, subject, name, _NO_PASSWORD):
        raise Forbidden(f"No account is waiting for {verified_email}. An admin adds one under Settings.")
    return name


def _account_name(email: str) -> str | None:
    """Allow only ASCII, since other letters can turn into it in lower case."""
    return email.strip().lower() if _EMAIL.fullmatch(email.strip()) else None
