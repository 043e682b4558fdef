"""This module knows which processes are connected, and the mode that each is really in."""

import msgspec

from xybern.model.agents import HEARTBEAT, Process
from xybern.model.record import to_json
from xybern.workspace.storage.store import to_datetime
from xybern.workspace.storage.transaction import Transaction

_SILENCE = int(3 * HEARTBEAT * 1e6)


def announce(tx: Transaction, process: Process) -> None:
    forget = "DELETE FROM processes WHERE workspace = ? AND (id = ? OR seen < ?)"
    tx.sql.run(forget, tx.workspace, process.id, tx.now - _SILENCE)
    if process.alive:
        tx.sql.insert("processes", [(tx.workspace, process.id, tx.now, to_json(process))])


def sender_of(tx: Transaction, id: str) -> str | None:
    report = tx.sql.value("SELECT report FROM processes WHERE workspace = ? AND id = ?", tx.workspace, id)
    return None if report is None else msgspec.json.decode(report, type=Process).sender


def live(tx: Transaction) -> list[Process]:
    find = "SELECT seen, report FROM processes WHERE workspace = ? AND seen >= ? ORDER BY id"
    return [
        msgspec.structs.replace(msgspec.json.decode(report, type=Process), seen=to_datetime(seen))
        for seen, report in tx.sql.rows(find, tx.workspace, tx.now - _SILENCE)
    ]
