"""Allowed actions leave marks on their session and chain, which rules on history read."""

from collections.abc import Sequence

from xybern.model.request import History, Request
from xybern.workspace.storage.transaction import Transaction


def of(tx: Transaction, request: Request) -> History:
    find = "SELECT scope, mark FROM marks WHERE workspace = ? AND scope IN "
    rows = tx.sql.rows_among(find, tx.workspace, among=_scopes(request))
    session, chain = (
        frozenset(mark for scope, mark in rows if scope.startswith(kind)) for kind in ("session", "chain")
    )
    return History(session, chain)


def leave(tx: Transaction, request: Request, marks: Sequence[str]) -> None:
    rows = [(tx.workspace, scope, mark, tx.now) for scope in set(_scopes(request)) for mark in set(marks)]
    tx.sql.insert("marks", rows, "ON CONFLICT (workspace, scope, mark) DO UPDATE SET at = excluded.at")


def _scopes(request: Request) -> list[str]:
    """They are not kept apart by mode: what a session read while it was observed, it has still read."""
    sessions = [request.session] if request.linked_session is None else [request.session, request.linked_session]
    return [f"chain {request.chain}", *(f"session {request.namespaced(session)}" for session in sessions)]
