"""This module reads decisions back from the ledger."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args

import msgspec

from xybern.decision import Decision
from xybern.model.admin import LogQuery, NotFound, Tail
from xybern.model.evaluation import Verdict
from xybern.model.names import action_key, agent_key
from xybern.model.record import Content, Entry, Record, read_record
from xybern.workspace.ledger import tree
from xybern.workspace.storage.store import Row
from xybern.workspace.storage.transaction import Transaction

MAX_PAGE = 1000

_SELECT = "SELECT envelope, content, outcome, result_filtered FROM ledger WHERE workspace = ?"
read_content = msgspec.json.Decoder(Content).decode


def find(tx: Transaction, id: str) -> Entry:
    row = tx.sql.row(_SELECT + " AND id = ?", tx.workspace, id)
    entry = read_entry(row) if row else next((entry for entry in tx.entries if entry.record.id == id), None)
    if entry is None:
        raise NotFound(f"There is no record {id}")
    return entry


def find_among(tx: Transaction, ids: Sequence[str]) -> dict[str, Entry]:
    entries = map(read_entry, tx.sql.rows_among(_SELECT + " AND id IN ", tx.workspace, among=ids))
    return {entry.record.id: entry for entry in entries}


def envelopes(tx: Transaction, ids: Sequence[str]) -> Iterator[Record]:
    find = "SELECT envelope FROM ledger WHERE workspace = ? AND id IN "
    return (read_record(envelope) for (envelope,) in tx.sql.rows_among(find, tx.workspace, among=ids))


def stored_ids(tx: Transaction, ids: Iterable[str]) -> list[str]:
    """Give the ids that the ledger holds. Ids sort by time, so most that arrive are past its last."""
    last = tx.sql.value("SELECT max(id) FROM ledger WHERE workspace = ?", tx.workspace) or ""
    find = "SELECT id FROM ledger WHERE workspace = ? AND id IN "
    return [id for (id,) in tx.sql.rows_among(find, tx.workspace, among=[id for id in ids if id <= last])]


def prompt_of(tx: Transaction, chain: str | None) -> str | None:
    """Give the person's request, which a chain's first step carries."""
    rows = tx.sql.rows(_SELECT + " AND chain = ? ORDER BY id LIMIT 16", tx.workspace, chain)
    contents = (entry.content for entry in map(read_entry, rows))
    return next((content.prompt for content in contents if content and content.prompt), None)


def decisions(tx: Transaction, query: LogQuery) -> list[Decision]:
    return [read_entry(row).decision() for row in rows_of(tx, query)]


def rows_of(tx: Transaction, query: LogQuery, longest: int | None = None) -> list[Row]:
    """Content of more than `longest` bytes is left out, unread."""
    select = (
        _SELECT.replace("content", f"CASE WHEN length(content) <= {longest} THEN content END") if longest else _SELECT
    )
    where, values = conditions(query)
    index, more, more_values = _route(tx, query)
    order = "DESC" if query.newest_first else "ASC"
    # Finding ids first lets an index alone do the searching and sorting.
    ids = f"SELECT id FROM ledger {index} WHERE workspace = ?{where}{more} ORDER BY id {order} LIMIT ?"
    return tx.sql.rows(
        f"{select} AND id IN ({ids}) ORDER BY id {order}",
        *(tx.workspace, tx.workspace, *values, *more_values, min(query.limit, MAX_PAGE)),
    )


def handoffs(tx: Transaction, chain: str) -> list[Record]:
    """Give the hand-offs of a chain that took place, oldest first."""
    rows = tx.sql.rows(_SELECT + " AND chain = ? AND kind = 'handoff' ORDER BY id", tx.workspace, chain)
    return [entry.record for entry in map(read_entry, rows) if hands_over(entry.record)]


def hands_over(record: Record | Decision) -> bool:
    """Say whether it is a hand-off that took place. A refusal that was only observed stopped nothing."""
    return record.target is not None and (record.verdict == "allow" or not record.enforced)


def tail(tx: Transaction, query: LogQuery, position: int | None) -> Tail:
    end = tree.size(tx)
    if position is None:
        return Tail([], end)
    end = min(end, position + MAX_PAGE)
    where, values = conditions(query)
    statement = f"{_SELECT} AND position >= ? AND position < ?{where} ORDER BY id"
    rows = tx.sql.rows(statement, tx.workspace, position, end, *values)
    return Tail([read_entry(row).decision() for row in rows], end)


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
    # SQLite uses a partial index only when the query repeats its condition.
    decided = " AND verdict IS NOT NULL" if query.verdict in (None, "allow") else " AND verdict <> 'allow'"
    return decided + "".join(f" AND {test}" for test in given), list(given.values())


def read_entry(row: Row) -> Entry:
    envelope, content, outcome, result_filtered = row
    record = read_record(envelope)
    record.outcome, record.result_filtered = outcome, bool(result_filtered)
    return Entry(record, None if content is None else read_content(content))


def _route(tx: Transaction, query: LogQuery) -> tuple[str, str, list[Any]]:
    """Give words that choose the index, and the further conditions, with their values, that let it be used well."""
    if query.chain or query.session:
        return "", "", []
    is_one_objection = query.agent and query.action and query.verdict not in (None, "allow")
    if query.sender and not is_one_objection:
        return tx.sql.through("ledger_by_sender"), " AND sender <> ''", []
    if (query.agent or query.action) and (index := tx.sql.through("ledger_by_caller")):
        return index, *_every_caller(tx, query)
    return "", "", []


def _every_caller(tx: Transaction, query: LogQuery) -> tuple[str, list[Any]]:
    """Give conditions that rule nothing out, but let the database read only the ends of the index's runs."""
    where = "" if query.verdict else f" AND verdict IN {get_args(Verdict)}"
    if not query.agent:
        return where + _any_value("agent", "workspace = ?"), [tx.workspace] * 2
    if not query.action:
        return where + _any_value("action", "workspace = ? AND agent = ?"), [tx.workspace, agent_key(query.agent)] * 2
    return where, []


def _any_value(column: str, among: str) -> str:
    """Leap through the index from one value to the next, where DISTINCT would read all of it."""
    least = f"SELECT MIN({column}) FROM ledger WHERE {among}"
    following = f"SELECT ({least} AND {column} > name) FROM names WHERE name IS NOT NULL"
    return f" AND {column} IN (WITH RECURSIVE names (name) AS ({least} UNION ALL {following}) SELECT name FROM names)"
