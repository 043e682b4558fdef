"""Logging a machine in with a code that a person confirms in a browser, after RFC 8628."""

import os
import secrets
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool

from xybern.model.access import Forbidden, Role, includes
from xybern.model.desk import NotFound
from xybern.model.wire import DeviceAnswer, DeviceCode, DevicePoll, DeviceRequest
from xybern.server.endpoints import Call, Endpoint
from xybern.server.hub import Hub, address_of
from xybern.workspace import keys, people
from xybern.workspace.store import Store, now_micros

PAGE = "/device"
_LASTS = 600
_CLI_KEY_LASTS = 8 * 3600
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # no vowels, so no words


class Device(NamedTuple):
    code: str
    host: str
    address: str
    role: Role


async def start(call: Call) -> DeviceCode:
    asked, address = call.read(DeviceRequest), address_of(call.request)
    call.hub.logins.spend(address)
    secret, code = os.urandom(32).hex(), _written("".join(secrets.choice(_LETTERS) for _ in range(8)))

    def write() -> None:
        with call.hub.store.writing(None) as sql:
            sql.run("DELETE FROM devices WHERE expires < ?", now_micros())
            row = (keys.digest(secret), code, asked.hostname, address, asked.role, now_micros() + _LASTS * 1_000_000)
            sql.insert("devices", [(*row, "pending", None, None)])

    await run_in_threadpool(write)
    return DeviceCode(secret, code, call.hub.url(call.request) + PAGE, 1, _LASTS)


async def poll(call: Call) -> DeviceAnswer:
    digest = keys.digest(call.read(DevicePoll).device_code)
    return await run_in_threadpool(_collect, call.hub, digest, address_of(call.request))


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


def _collect(hub: Hub, digest: str, address: str) -> DeviceAnswer:
    """Keys are made only now, so that they are never stored."""
    with hub.store.reading() as sql:
        find = "SELECT status, host, role, person, workspace FROM devices WHERE digest = ? AND expires > ?"
        row = sql.row(find, digest, now_micros())
    if row is None:
        hub.key_guesses.spend(address)
        return DeviceAnswer("expired")
    status, host, role, person, name = row
    if status != "approved":
        return DeviceAnswer(status)
    with hub.tenant(name).workspace.writing() as tx:
        first = tx.sql.run("DELETE FROM devices WHERE digest = ?", digest)
        if not first or not includes(people.roles_of(tx.sql, person).get(name), role):
            return DeviceAnswer("expired")
        given = DeviceAnswer("approved", name, keys.create(tx, "agent", person, name=host, person=person).secret)
        if role != "agent":
            given.cli_key = keys.create(tx, role, person, name=host, seconds=_CLI_KEY_LASTS, person=person).secret
        return given


def _written(typed: str) -> str:
    letters = "".join(filter(str.isalnum, typed.upper()))
    return f"{letters[:4]}-{letters[4:]}"


ENDPOINTS = (
    Endpoint("POST", "/auth/device/start", "anyone", start, "Begin a login", DeviceRequest, DeviceCode),
    Endpoint("POST", "/auth/device/poll", "anyone", poll, "Collect a login's keys", DevicePoll, DeviceAnswer),
)
