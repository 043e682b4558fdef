"""Reading decisions back from the ledger."""

from collections.abc import Sequence
from typing import Any

import msgspec

from xybern.model.decision import Decision
from xybern.model.desk import LogQuery, NotFound, Tail
from xybern.model.names import action_key, agent_key
from xybern.model.record import Content, Entry, Record, read_record
from xybern.workspace import tree
from xybern.workspace.store import Row
from xybern.workspace.transaction import Transaction

MAX_PAGE = 1000

_SELECT = "SELECT envelope, content, outcome, result_filtered FROM ledger WHERE workspace = ?"
_read_content = msgspec.json.Decoder(Content).decode


def find(tx: Transaction, id: str) -> Entry:
    row = tx.sql.row(_SELECT + " AND id = ?", tx.workspace, id)
    entry = read_entry(row) if row else next((entry for entry in tx.entries if entry.record.id == id), None)
    if entry is None:
        raise NotFound(f"There is no record {id}")
    return entry


def find_among(tx: Transaction, ids: Sequence[str]) -> dict[str, Entry]:
    entries = map(read_entry, tx.sql.rows_among(_SELECT + " AND id IN ", tx.workspace, among=ids))
    return {entry.record.id: entry for entry in entries}


def prompt_of(tx: Transaction, chain: str | None) -> str | None:
    """The person's request, which a chain's first step carries."""
    rows = tx.sql.rows(_SELECT + " AND chain = ? ORDER BY id LIMIT 16", tx.workspace, chain)
    return next(
        (entry.content.prompt for entry in map(read_entry, rows) if entry.content and entry.content.prompt), None
    )


def decisions(tx: Transaction, query: LogQuery) -> list[Decision]:
    where, values = conditions(query)
    order = "DESC" if query.newest_first else "ASC"
    # Ids first, so that an index alone does the searching and sorting.
    ids = f"SELECT id FROM ledger WHERE workspace = ?{where} ORDER BY id {order} LIMIT ?"
    rows = tx.sql.rows(
        f"{_SELECT} AND id IN ({ids}) ORDER BY id {order}",
        *(tx.workspace, tx.workspace, *values, min(query.limit, MAX_PAGE)),
    )
    return [read_entry(row).decision() for row in rows]


def handoffs(tx: Transaction, chain: str) -> list[Record]:
    """Those of a chain that took place, oldest first."""
    rows = tx.sql.rows(_SELECT + " AND chain = ? AND kind = 'handoff' ORDER BY id", tx.workspace, chain)
    return [
        entry.record for entry in map(read_entry, rows) if entry.record.verdict == "allow" or not entry.record.enforced
    ]


def tail(tx: Transaction, query: LogQuery, position: int | None) -> Tail:
    end = tree.size(tx)
    if position is None:
        return Tail([], end)
    end = min(end, position + MAX_PAGE)
    where, values = conditions(query)
    statement = f"{_SELECT} AND position >= ? AND position < ?{where} ORDER BY id"
    return Tail(
        [read_entry(row).decision() for row in tx.sql.rows(statement, tx.workspace, position, end, *values)], end
    )


def conditions(query: LogQuery) -> tuple[str, list[Any]]:
    tests = {
        "agent = ?": query.agent and agent_key(query.agent),
        "action = ?": query.action and action_key(query.action),
        "verdict = ?": query.verdict,
        "chain = ?": query.chain,
        "session = ?": query.session,
        "sender = ?": query.sender,
        "id > ?": query.after,
        "id < ?": query.before,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    return " AND verdict IS NOT NULL" + "".join(f" AND {test}" for test in given), list(given.values())


def read_entry(row: Row) -> Entry:
    envelope, content, outcome, result_filtered = row
    record = read_record(envelope)
    record.outcome, record.result_filtered = outcome, bool(result_filtered)
    return Entry(record, None if content is None else _read_content(content))
