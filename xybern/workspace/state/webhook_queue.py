"""This module stores the destinations of notifications, and the queue of what is still to be sent."""

from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from xybern.model.admin import NotFound
from xybern.model.names import random_id
from xybern.model.record import admin_entry, to_json
from xybern.model.reports import DestinationKind
from xybern.workspace.storage.store import Sql, to_datetime
from xybern.workspace.storage.transaction import Transaction

_SLACK_SPACING = 1_000_000  # Slack may not show messages that are fewer microseconds apart.
_ONE_NOTICE = "workspace = ? AND destination = ? AND escalation = ? AND event = ?"


class Address(NamedTuple):
    """This is the part of a destination that is stored encrypted."""

    url: str
    secret: str | None  # This signs a webhook's messages.
    dashboard: str  # Links use this if there is no public URL. The admin reached the server there.
    groups: tuple[str, ...] = ()  # It hears only of the calls that name one of these, or of all if there are none.


class Destination(NamedTuple):
    id: str
    kind: DestinationKind
    address: Address
    gone: bool
    delivered: datetime | None
    failed: datetime | None
    failure: str | None


class Notice(NamedTuple):
    workspace: int
    destination: str
    escalation: str
    event: Literal["opened", "answered"]
    attempts: int


class Failure(NamedTuple):
    why: str
    gone: bool = False  # The receiver wants nothing more.
    pause: float = 0.0  # It wants nothing for this many seconds.
    final: bool = False  # It will never take this message.


def add(tx: Transaction, kind: DestinationKind, address: Address, by: str) -> str:
    id = random_id("dst")
    sealed = tx.secrets.encrypt(to_json(address))
    tx.sql.insert("destinations", [(tx.workspace, id, kind, sealed, tx.now, 0, None, None, None)])
    tx.entries.append(admin_entry("notification.add", id, by, {"kind": kind}))
    return id


def remove(tx: Transaction, id: str, by: str) -> None:
    find(tx, id)
    _drop_queue(tx.sql, tx.workspace, id)
    tx.sql.run("DELETE FROM destinations WHERE workspace = ? AND id = ?", tx.workspace, id)
    tx.entries.append(admin_entry("notification.remove", id, by, {}))


def listing(tx: Transaction) -> list[Destination]:
    statement = "SELECT id, kind, address, gone, delivered, failed, failure FROM destinations WHERE workspace = ?"
    rows = tx.sql.rows(statement + " ORDER BY added", tx.workspace)
    return [
        Destination(
            *(id, kind, msgspec.json.decode(tx.secrets.decrypt(address), type=Address), bool(gone)),
            *(delivered and to_datetime(delivered), failed and to_datetime(failed), failure),
        )
        for id, kind, address, gone, delivered, failed, failure in rows
    ]


def find(tx: Transaction, id: str) -> Destination:
    for destination in listing(tx):
        if destination.id == id:
            return destination
    raise NotFound("That destination has been removed.")


def waiting(tx: Transaction) -> dict[str, int]:
    """Say how many messages are queued for each destination."""
    statement = "SELECT destination, count(*) FROM notices WHERE workspace = ? GROUP BY destination"
    return dict(tx.sql.rows(statement, tx.workspace))


def enqueue(tx: Transaction, escalation: str) -> None:
    each = "SELECT workspace, id, ?, 'opened', 0, ? FROM destinations WHERE workspace = ? AND gone = 0"
    tx.sql.run(f"INSERT INTO notices {each}", escalation, tx.now, tx.workspace)


def enqueue_answer(tx: Transaction, escalation: str) -> None:
    """Programs resume their paused runs on this news, so it goes to webhooks alone."""
    each = "SELECT workspace, id, ?, 'answered', 0, ? FROM destinations WHERE workspace = ? AND gone = 0"
    statement = f"INSERT INTO notices {each} AND kind = 'webhook' ON CONFLICT DO NOTHING"
    tx.sql.run(statement, escalation, tx.now, tx.workspace)


def destinations_due(sql: Sql, now: int) -> list[tuple[str, str]]:
    """Give the workspace's name and the id of each destination that has a message due."""
    statement = "SELECT DISTINCT w.name, n.destination FROM notices n JOIN workspaces w ON w.id = n.workspace"
    return sql.rows(statement + " WHERE n.due <= ?", now)


def claim(sql: Sql, workspace: int, destination: str, now: int, seconds: float) -> Notice | None:
    """Claim the next message that is due. No other server takes it for so many seconds."""
    statement = "SELECT escalation, event, attempts FROM notices WHERE workspace = ? AND destination = ? AND due <= ?"
    row = sql.row(statement + " ORDER BY due LIMIT 1", workspace, destination, now)
    until = now + int(seconds * 1e6)
    if row is None or _is_too_soon_for_slack(sql, workspace, destination, now, until):
        return None
    notice = Notice(workspace, destination, row[0], row[1], row[2] + 1)
    postpone(sql, notice, until)
    return notice


def _is_too_soon_for_slack(sql: Sql, workspace: int, destination: str, now: int, until: int) -> bool:
    """Say whether any server has just sent a message there, or has just claimed one, which made it due near `until`."""
    statement = """
        SELECT 1 FROM destinations d WHERE workspace = ? AND id = ? AND kind = 'slack' AND (
            delivered > ? OR failed > ? OR EXISTS (
                SELECT 1 FROM notices WHERE workspace = d.workspace AND destination = d.id AND due > ? AND due < ?))
    """
    since = now - _SLACK_SPACING
    claimed = (until - _SLACK_SPACING, until + _SLACK_SPACING)
    return sql.row(statement, workspace, destination, since, since, *claimed) is not None


def postpone(sql: Sql, notice: Notice, due: int) -> None:
    sql.run(f"UPDATE notices SET attempts = ?, due = ? WHERE {_ONE_NOTICE}", notice.attempts, due, *notice[:4])


def finish(sql: Sql, notice: Notice) -> None:
    sql.run(f"DELETE FROM notices WHERE {_ONE_NOTICE}", *notice[:4])


def note_attempt(sql: Sql, workspace: int, destination: str, failure: Failure | None, now: int) -> None:
    update = "UPDATE destinations SET {} WHERE workspace = ? AND id = ?"
    if failure is None:
        sql.run(update.format("delivered = ?, gone = 0"), now, workspace, destination)
        return
    if failure.gone:
        _drop_queue(sql, workspace, destination)
        sql.run(update.format("gone = 1"), workspace, destination)
    elif failure.pause:
        until = now + int(failure.pause * 1e6)
        slow_down = "UPDATE notices SET due = ? WHERE workspace = ? AND destination = ? AND due < ?"
        sql.run(slow_down, until, workspace, destination, until)
    sql.run(update.format("failed = ?, failure = ?"), now, failure.why, workspace, destination)


def _drop_queue(sql: Sql, workspace: int, destination: str) -> None:
    sql.run("DELETE FROM notices WHERE workspace = ? AND destination = ?", workspace, destination)
