"""State that can no longer affect a verdict is removed a little at a time. The ledger keeps its records.

Spends go when their window has passed. Whatever belongs to a session or a chain goes once the ledger shows no call of
it for `KEPT_IDLE`, which a daily sweep looks for.
"""

from collections.abc import Callable

from xybern.model.names import first_id_at
from xybern.workspace.state import controls, counters
from xybern.workspace.storage.clock import KEPT_IDLE, cautious_now
from xybern.workspace.storage.store import Sql, to_datetime
from xybern.workspace.storage.transaction import Transaction
from xybern.workspace.workspace import Workspace

_SPENDS_AT_ONCE = 1000  # A short transaction keeps decisions from waiting long.
_KEYS_AT_ONCE = 100
_BETWEEN_SWEEPS = 86400 * 1_000_000


def due(sql: Sql) -> list[str]:
    """Give the names of the workspaces that have something to prune."""
    find = (
        "SELECT name FROM workspaces w WHERE NOT EXISTS (SELECT 1 FROM sweeps WHERE workspace = w.id AND due > ?)"
        " OR EXISTS (SELECT 1 FROM spends WHERE workspace = w.id AND expires < ?)"
    )
    return [name for (name,) in sql.rows(find, *[cautious_now()] * 2)]


def prune(workspace: Workspace, seconds: float) -> None:
    """If anything is due, work at it for about so long. Whoever calls next carries on."""
    with workspace.reading() as tx:
        if workspace.name not in due(tx.sql):
            return
    workspace.write_in_steps(lambda tx: _prune_spends(tx, now := cautious_now()) & _sweep(tx, now), seconds)


def _prune_spends(tx: Transaction, now: int) -> bool:
    """Prune the oldest first, so each counter's running total stays whole."""
    expired = "FROM spends WHERE workspace = ? AND expires <= ?"
    last = tx.sql.value(
        f"SELECT expires {expired} ORDER BY expires LIMIT 1 OFFSET {_SPENDS_AT_ONCE}", tx.workspace, now
    )
    tx.sql.run(f"DELETE {expired}", tx.workspace, last or now)
    return last is None


def _sweep(tx: Transaction, now: int) -> bool:
    """Look at one page of one table. True once no sweep is due."""
    found = tx.sql.row("SELECT due, stage, bookmark FROM sweeps WHERE workspace = ?", tx.workspace)
    when, stage, bookmark = found or (0, 0, "")
    while when <= now:
        rows, column, drop_if_over = _STAGES[stage]
        page = f"SELECT DISTINCT {column} FROM {rows} AND {column} > ? ORDER BY {column} LIMIT {_KEYS_AT_ONCE}"
        keys = [key for (key,) in tx.sql.rows(page, tx.workspace, bookmark)]
        for key in keys:
            drop_if_over(tx, key, now - KEPT_IDLE)
        if len(keys) == _KEYS_AT_ONCE:
            bookmark = keys[-1]
            break
        stage, bookmark = (stage + 1) % len(_STAGES), ""
        when = 0 if stage else now + _BETWEEN_SWEEPS
    if (when, stage, bookmark) != found:
        tx.sql.run("DELETE FROM sweeps WHERE workspace = ?", tx.workspace)
        tx.sql.insert("sweeps", [(tx.workspace, when, stage, bookmark)])
    return bool(when > now)


def _is_over(tx: Transaction, kind: str, id: str, cutoff: int) -> bool:
    """Say whether a session or chain is over. One that the ledger has never seen may be yet to come."""
    column = {"session": "session", "chain": "chain"}.get(kind)
    find = f"SELECT id FROM ledger {tx.sql.through(f'ledger_by_{column}')} WHERE workspace = ? AND {column} = ?"
    last = column and tx.sql.value(find + " ORDER BY id DESC LIMIT 1", tx.workspace, id)
    return bool(last and last < first_id_at(to_datetime(cutoff)))


def _drop_marks(tx: Transaction, scope: str, cutoff: int) -> None:
    kind, _, id = scope.partition(" ")
    if _is_over(tx, kind, id.partition("\n")[2] if kind == "session" else id, cutoff):
        _drop_unless_used(tx, "marks WHERE workspace = ? AND scope = ?", scope, cutoff)


def _drop_counter(tx: Transaction, name: str, cutoff: int) -> None:
    if (scope := counters.scope_of(name)) is not None and _is_over(tx, *scope, cutoff):
        _drop_unless_used(tx, "spends WHERE workspace = ? AND counter = ? AND expires IS NULL", name, cutoff)


def _drop_unless_used(tx: Transaction, rows: str, key: str, cutoff: int) -> None:
    """The record of a call that has just resumed its session may still be in a journal."""
    if not tx.sql.row(f"SELECT 1 FROM {rows} AND at >= ? LIMIT 1", tx.workspace, key, cutoff):
        tx.sql.run(f"DELETE FROM {rows}", tx.workspace, key)


def _drop_escalation(tx: Transaction, id: str, cutoff: int) -> None:
    """A rejection holds for as long as any session that asked. Answers stay, as the ledger is checked against them."""
    key = tx.workspace, id
    [(status, expires)] = tx.sql.rows("SELECT status, expires FROM escalations WHERE workspace = ? AND id = ?", *key)
    standing = "SELECT 1 FROM standing_approvals WHERE workspace = ? AND escalation = ? AND expires >= ?"
    if expires >= cutoff or tx.sql.row(standing, *key, cutoff):
        return
    askers = "SELECT session FROM askers WHERE workspace = ? AND escalation = ?"
    if status != "rejected" or all(_is_over(tx, "session", asker, cutoff) for (asker,) in tx.sql.rows(askers, *key)):
        for table in "askers", "notices", "standing_approvals":
            tx.sql.run(f"DELETE FROM {table} WHERE workspace = ? AND escalation = ?", *key)
        tx.sql.run("DELETE FROM escalations WHERE workspace = ? AND id = ?", *key)


def _drop_stop(tx: Transaction, session: str, cutoff: int) -> None:
    where = "WHERE workspace = ? AND kind = 'session' AND name = ?"
    tx.sql.run(f"UPDATE stops SET at = ? {where} AND at IS NULL", tx.now, tx.workspace, session)  # None was stored.
    ended = tx.sql.value(f"SELECT max(at) FROM stops {where}", tx.workspace, session)
    if ended < cutoff and _is_over(tx, "session", session, cutoff):
        controls.restore(tx, session, "session", by="expiry")


_STAGES: tuple[tuple[str, str, Callable[[Transaction, str, int], None]], ...] = (
    ("marks WHERE workspace = ?", "scope", _drop_marks),
    ("spends WHERE workspace = ?", "counter", _drop_counter),
    ("escalations WHERE workspace = ?", "id", _drop_escalation),
    ("stops WHERE workspace = ? AND kind = 'session'", "name", _drop_stop),
)
