"""A search goes newest first, in steps of bounded cost, so that a caller can stop and go on later."""

import time

from msgspec.structs import replace

from xybern.decision import Decision
from xybern.model.admin import LogQuery
from xybern.model.record import Entry, to_json
from xybern.model.reports import Search, SearchResult
from xybern.workspace.ledger import records
from xybern.workspace.storage.store import Row
from xybern.workspace.storage.transaction import Transaction

_STRIDE = 2000  # The database looks through this many records in one step.
_ROWS = 200  # It hands over this many, each of up to 1 MiB.


def within(tx: Transaction, search: Search, most: int, seconds: float) -> SearchResult:
    """Give up to `most` decisions, or as many as turn up in about so many seconds."""
    deadline = time.monotonic() + seconds
    decisions: list[Decision] = []
    while True:
        found = step(tx, search)
        decisions += found.decisions
        if len(decisions) > most:
            return SearchResult(decisions[:most], decisions[most - 1].id)
        if found.reached is None or time.monotonic() > deadline:
            return SearchResult(decisions, found.reached)
        search = search.before(found.reached)


def step(tx: Transaction, search: Search) -> SearchResult:
    query = search.query
    floor = id_back(tx, _indexed_part(query), _STRIDE)
    where, values = records.conditions(replace(query, after=None) if floor else query)
    find = f"SELECT id, envelope, content, outcome, result_filtered FROM ledger WHERE workspace = ?{where} AND id >= ?"
    rows = tx.sql.rows(f"{find} ORDER BY id DESC LIMIT {_ROWS}", tx.workspace, *values, floor or "")
    reached = rows[-1][0] if len(rows) == _ROWS else floor
    text = _as_stored(search.text)
    for wanted in filter(None, (text, _as_stored(search.rule))):  # Most rows need never be decoded.
        rows = [row for row in rows if wanted in _stored(row)]
    entries = (records.read_entry(row[1:]) for row in rows)
    return SearchResult([entry.decision() for entry in entries if _matches(entry, text, search.rule)], reached)


def id_back(tx: Transaction, query: LogQuery, count: int) -> str | None:
    """Give the id of the decision that has so many newer ones, if there is one."""
    where, values = records.conditions(query)
    find = f"SELECT id FROM ledger WHERE workspace = ?{where} ORDER BY id DESC LIMIT 1 OFFSET ?"
    id: str | None = tx.sql.value(find, tx.workspace, *values, count)
    return id


def _indexed_part(query: LogQuery) -> LogQuery:
    """Give what one index can find in order. The rest of the query is tested on each record."""
    period = LogQuery(after=query.after, before=query.before)
    if query.chain:
        return replace(period, chain=query.chain)
    if query.session:
        return replace(period, session=query.session)
    if query.agent and query.action and query.verdict:
        return replace(period, agent=query.agent, action=query.action, verdict=query.verdict)
    return period if query.verdict == "allow" else replace(period, verdict=query.verdict)


def _as_stored(text: str) -> str:
    return to_json(text)[1:-1].decode().casefold()


def _stored(row: Row) -> str:
    return str(row[1] + (row[2] or b""), "utf-8").casefold()


def _matches(entry: Entry, text: str, rule: str) -> bool:
    """Digests, salts and the names of fields are stored too, and are not what anyone looks for."""
    r, content = entry.record, entry.content
    if rule and r.rule != rule:
        return False
    if not text:
        return True
    names = (r.agent, r.action, r.target, r.rule, r.reason, r.user, r.on_behalf_of)
    ids = (r.id, r.session, r.chain, r.escalation_id, r.trace_id)
    said = (content.prompt, content.arguments) if content else ()
    return text in to_json([part for part in (*names, *ids, *said) if part]).decode().casefold()
