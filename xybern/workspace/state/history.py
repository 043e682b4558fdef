"""The marks that allowed actions leave on their session and chain, for rules on history."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xybern.model.request import History, Request
from xybern.workspace.storage.transaction import Transaction

if TYPE_CHECKING:
    from xybern.charter import Charter


def of(tx: Transaction, action: Request) -> History:
    find = "SELECT mark FROM marks WHERE workspace = ? AND scope = ?"
    session, chain = (frozenset(mark for (mark,) in tx.sql.rows(find, tx.workspace, s)) for s in _scopes(action))
    return History(session, chain)


def fill_in(tx: Transaction, charter: "Charter", action: Request) -> None:
    """Before matching, if this Charter's rules for the action read it."""
    if charter.reads_history(action):
        action.history = of(tx, action)


def leave(tx: Transaction, action: Request, marks: Sequence[str]) -> None:
    rows = [(tx.workspace, scope, mark) for scope in _scopes(action) for mark in marks]
    tx.sql.insert("marks", rows, "ON CONFLICT DO NOTHING")


def _scopes(action: Request) -> tuple[str, str]:
    # Not kept apart by mode: what a session read while it was observed, it has still read.
    return f"session {action.own_session}", f"chain {action.chain}"
