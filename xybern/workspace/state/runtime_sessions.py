"""A program opens these sessions on a server, with a limit of time or of actions."""

from xybern.workspace.storage.store import Row
from xybern.workspace.storage.transaction import Transaction


def add(tx: Transaction, id: str, sender: str, agent: str | None, max_actions: int | None, seconds: float) -> None:
    tx.sql.run("DELETE FROM runtime_sessions WHERE workspace = ? AND expires <= ?", tx.workspace, tx.now)
    tx.sql.insert("runtime_sessions", [(tx.workspace, id, sender, agent, max_actions, tx.now + int(seconds * 1e6))])


def remove(tx: Transaction, id: str) -> None:
    tx.sql.run("DELETE FROM runtime_sessions WHERE workspace = ? AND id = ?", tx.workspace, id)


def find(tx: Transaction, id: str) -> Row | None:
    statement = "SELECT sender, agent, max_actions, expires FROM runtime_sessions WHERE workspace = ? AND id = ?"
    return tx.sql.row(statement, tx.workspace, id)


def latest_in(tx: Transaction, series: str) -> Row | None:
    """Give the last session whose id is `series` and a number, with the id of its last record."""
    statement = "SELECT session, id FROM ledger WHERE workspace = ? AND session > ? AND session < ?"
    return tx.sql.row(statement + " ORDER BY session DESC, id DESC LIMIT 1", tx.workspace, series, series + ":")
