"""Decisions' arguments and prompts are erased on request or with age. Each erasure is itself on record."""

from datetime import timedelta
from typing import get_args

from xybern.exceptions import ConfigError
from xybern.model.admin import Conflict
from xybern.model.evaluation import Verdict
from xybern.model.evidence import ERASE, EXPIRE, retention_in_words
from xybern.model.names import action_key, agent_key, first_id_at, is_standing, time_of
from xybern.model.record import Record, admin_entry, read_record
from xybern.protocol.wire import MAX_SKEW
from xybern.workspace.ledger import records, tree
from xybern.workspace.storage.store import TIMEOUT, Sql, now_micros, placeholders, to_datetime
from xybern.workspace.storage.transaction import Transaction
from xybern.workspace.workspace import Workspace

_AT_ONCE = 2000  # A short transaction keeps decisions from waiting long.
_LONGEST_PERIOD = 100 * 365 * 86400
_LONGEST_PAUSE = 3600 * 1_000_000  # Sweeps are this far apart, or a tenth of a short period.
_KEPT = "FROM ledger WHERE workspace = ? AND content IS NOT NULL AND verdict IS NOT NULL"


def erase(workspace: Workspace, id: str, by: str) -> list[str]:
    """Erase a call's content, and give its records' ids. A repeat only overwrites the database's files again."""
    with workspace.reading() as tx:
        record = records.find(tx, id).record
        if record.verdict is None:
            raise Conflict(f"{id} is not a decision. Only the arguments and prompts of decisions can be erased.")
        copies = _same_call(tx, record)
    with workspace.writing() as tx:
        erased = [copy for copy in copies if _clear(tx, [copy])]
        tx.entries += [admin_entry(ERASE, copy, by, {}) for copy in erased]
    if not workspace.store.scrub(TIMEOUT):
        raise Conflict(f"{id} is erased, but a long read keeps its text in the database's files. Run this again.")
    return erased


def record_of(tx: Transaction, id: str) -> Record | None:
    """Give the record that says who erased this decision's content, and when."""
    position = tx.sql.value("SELECT position FROM ledger WHERE workspace = ? AND id = ?", tx.workspace, id)
    later = (record for _, record, _ in tree.changes(tx, [ERASE, EXPIRE], position))
    return next((r for r in later if r.target == id or (r.action == EXPIRE and id < (r.target or ""))), None)


def retention(tx: Transaction) -> float | None:
    period = tx.sql.value("SELECT period FROM retention WHERE workspace = ?", tx.workspace)
    return None if period is None else period / 1e6


def retain(tx: Transaction, seconds: float | None, by: str) -> None:
    if seconds is not None and not 1 <= seconds <= _LONGEST_PERIOD:
        raise ConfigError("A retention period is from one second to a hundred years")
    row = (tx.workspace, seconds and int(seconds * 1e6), 0, "", 0)
    tx.sql.insert("retention", [row], "ON CONFLICT (workspace) DO UPDATE SET period = excluded.period, due = 0")
    tx.entries.append(admin_entry("ledger.retain", retention_in_words(seconds), by, {}))


def due(sql: Sql) -> list[str]:
    """Give the names of the workspaces that it is time to sweep."""
    find = "SELECT name FROM retention JOIN workspaces ON id = workspace WHERE period IS NOT NULL AND due <= ?"
    return [name for (name,) in sql.rows(find, now_micros())]


def expire(workspace: Workspace, seconds: float) -> None:
    """If a sweep is due, work at it for about so long. Whoever calls next carries on."""
    with workspace.reading() as tx:
        if workspace.name not in due(tx.sql):
            return
    is_done = workspace.write_in_steps(lambda tx: _sweep(tx) < _AT_ONCE, seconds)
    if is_done and workspace.store.scrub(min(seconds, TIMEOUT)):  # Until then, the sweep stays due.
        with workspace.writing() as tx:
            pause = min(int((retention(tx) or 0) * 1e5), _LONGEST_PAUSE)
            tx.sql.run("UPDATE retention SET due = ? WHERE workspace = ?", tx.now + pause, tx.workspace)


def _sweep(tx: Transaction) -> int:
    """Erase one lot of what has outlived the period."""
    find = "SELECT period, swept_id, swept_size FROM retention WHERE workspace = ? AND period IS NOT NULL"
    sweep = tx.sql.row(find, tx.workspace)
    if sweep is None:
        return 0
    period, swept_id, swept_size = sweep
    cutoff, size = first_id_at(to_datetime(max(0, tx.now - period))), tree.size(tx)
    # A journal can deliver a record long after it was made. `|| ''` keeps that search off the index of ids.
    late = f"SELECT id {_KEPT} AND position >= ? AND id || '' <= ? LIMIT {_AT_ONCE}"
    ids = [id for (id,) in tx.sql.rows(late, tx.workspace, swept_size, min(swept_id, cutoff))] if swept_id else []
    if len(ids) < _AT_ONCE:
        swept_id, swept_size = min(swept_id, cutoff), size
        aged = f"SELECT id {_KEPT} AND id > ? AND id < ? ORDER BY id LIMIT {_AT_ONCE - len(ids)}"
        ids += [id for (id,) in tx.sql.rows(aged, tx.workspace, swept_id, cutoff)]
        swept_id = max([swept_id, *ids])
    if ids:
        _clear(tx, ids)
        tx.entries.append(admin_entry(EXPIRE, max(ids), "retention", {"records": len(ids)}))
    update = "UPDATE retention SET swept_id = ?, swept_size = ? WHERE workspace = ?"
    tx.sql.run(update, swept_id, swept_size, tx.workspace)
    return len(ids)


def _clear(tx: Transaction, ids: list[str]) -> int:
    held = "UPDATE escalations SET context = NULL WHERE workspace = ? AND decision IN "
    tx.sql.run(held + placeholders(ids), tx.workspace, *ids)
    update = "UPDATE ledger SET content = NULL WHERE workspace = ? AND content IS NOT NULL AND id IN "
    return tx.sql.run(update + placeholders(ids), tx.workspace, *ids)


def _same_call(tx: Transaction, record: Record) -> list[str]:
    """A held call is recorded each time that it is asked, with the same arguments."""
    if record.escalation_id is None or is_standing(record.escalation_id):
        return [record.id]
    find = "SELECT decision FROM escalations WHERE workspace = ? AND id = ?"
    opening = tx.sql.value(find, tx.workspace, record.escalation_id)  # This is None once it has been pruned.
    since = time_of(opening) - timedelta(seconds=2 * MAX_SKEW) if opening else to_datetime(0)  # Clocks differ.
    alike = (
        "SELECT id, envelope FROM ledger WHERE workspace = ? AND agent = ? AND action = ? AND verdict = ? AND id > ?"
    )
    names, found = (agent_key(record.agent or ""), action_key(record.action or "")), {record.id}
    for verdict in get_args(Verdict):
        after = first_id_at(since)
        while rows := tx.sql.rows(f"{alike} ORDER BY id LIMIT {_AT_ONCE}", tx.workspace, *names, verdict, after):
            found |= {id for id, envelope in rows if read_record(envelope).escalation_id == record.escalation_id}
            after = rows[-1][0]
    return sorted(found)
