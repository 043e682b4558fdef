"""A machine's login goes from the code that a person confirms to the keys that the machine collects."""

import os
import secrets
from typing import Any, NamedTuple

from xybern.model.access import Forbidden, Role, includes
from xybern.model.admin import NotFound
from xybern.protocol.wire import DeviceAnswer, DeviceRequest
from xybern.workspace.directory import api_keys, people
from xybern.workspace.storage.store import Store, now_micros
from xybern.workspace.storage.transaction import Transaction

LASTS = 600
_CLI_KEY_LASTS = 8 * 3600
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # With no vowels, a code spells no word.


class Device(NamedTuple):
    code: str
    host: str
    address: str
    role: Role


def begin(store: Store, asked: DeviceRequest, address: str) -> tuple[str, str]:
    """Give the machine's secret, and the code for its person."""
    secret, code = os.urandom(32).hex(), _written("".join(secrets.choice(_LETTERS) for _ in range(8)))
    with store.writing(None) as sql:
        sql.run("DELETE FROM devices WHERE expires < ?", now_micros())
        row = (api_keys.digest(secret), code, asked.hostname, address, asked.role, now_micros() + LASTS * 1_000_000)
        sql.insert("devices", [(*row, "pending", None, None)])
    return secret, code


def waiting(store: Store, typed: str) -> Device:
    find = "SELECT code, host, address, role FROM devices WHERE code = ? AND status = 'pending' AND expires > ?"
    with store.reading() as sql:
        row = sql.row(find, _written(typed), now_micros())
    if row is None:
        raise NotFound("No login is waiting with that code. Check it, or run `xybern login` again.")
    return Device(*row)


def answer(store: Store, device: Device, person: str, workspace: str | None) -> None:
    """Approve it for a workspace, or with None deny it."""
    with store.writing(None) as sql:
        if workspace is not None and not includes(people.roles_of(sql, person).get(workspace), device.role):
            raise Forbidden(f"This login asks for the role {device.role}, which you do not have in {workspace}")
        update = "UPDATE devices SET status = ?, person = ?, workspace = ? WHERE code = ? AND status = 'pending'"
        sql.run(update, "denied" if workspace is None else "approved", person, workspace, device.code)


def status(store: Store, digest: str) -> tuple[Any, str]:
    """Say how far the login is, and which workspace it was approved for."""
    with store.reading() as sql:
        find = "SELECT status, workspace FROM devices WHERE digest = ? AND expires > ?"
        return sql.row(find, digest, now_micros()) or ("expired", "")


def collect(tx: Transaction, digest: str) -> DeviceAnswer:
    """Keys are made only now, so that they are never stored."""
    row = tx.sql.row("SELECT host, role, person, workspace FROM devices WHERE digest = ?", digest)
    if not tx.sql.run("DELETE FROM devices WHERE digest = ?", digest) or row is None:
        return DeviceAnswer("expired")
    host, role, person, name = row
    if not includes(people.roles_of(tx.sql, person).get(name), role):
        return DeviceAnswer("expired")
    given = DeviceAnswer("approved", name, api_keys.create(tx, "agent", person, name=host, person=person).secret)
    if role != "agent":
        given.cli_key = api_keys.create(tx, role, person, name=host, seconds=_CLI_KEY_LASTS, person=person).secret
    return given


def _written(typed: str) -> str:
    letters = "".join(filter(str.isalnum, typed.upper()))
    return f"{letters[:4]}-{letters[4:]}"
