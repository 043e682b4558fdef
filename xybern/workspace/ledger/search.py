"""A search goes newest first, in steps of bounded cost, so that a caller can stop and go on later."""

import re
import time

from msgspec.structs import replace

from xybern.decision import Decision
from xybern.model.admin import LogQuery
from xybern.model.record import Entry
from xybern.model.reports import Search, SearchResult
from xybern.values.finding import comparable, texts_in
from xybern.workspace.ledger import records
from xybern.workspace.storage.store import Row
from xybern.workspace.storage.transaction import Transaction

_STRIDE = 2000  # The database looks through this many records in one step.
_ROWS = 200  # It hands over this many, each of up to 1 MiB.
_PLAIN = re.compile(r"[a-z0-9@._-]+")  # JSON stores these characters as they are.
_NEARBY, _SHORTEST_COPY = 100, 4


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
    rows, reached = _next_rows(tx, search.query)
    text = comparable(search.text)
    for wanted in filter(None, (text, search.rule, search.user)):  # Most rows need never be decoded.
        piece = max(_PLAIN.findall(wanted.lower()), key=len, default="")
        rows = [row for row in rows if _may_hold(row, piece)]
    entries = map(records.read_entry, rows)
    return SearchResult([entry.decision() for entry in entries if _matches(entry, search, text)], reached)


def copies(tx: Transaction, entry: Entry) -> list[Decision]:
    """Give the nearby steps of its chain that repeat one of this decision's texts, or that hold it in the request."""
    record, arguments = entry.record, entry.decision().arguments
    texts = [text for text in texts_in(arguments, with_names=False) if len(text) >= _SHORTEST_COPY][:_NEARBY]
    if not (record.chain and texts):
        return []
    near = LogQuery(chain=record.chain, limit=_NEARBY)
    queries = replace(near, limit=1), replace(near, before=record.id, newest_first=True), replace(near, after=record.id)
    found = {}
    for other in (records.read_entry(row) for query in queries for row in records.rows_of(tx, query)):
        said = "\n".join(texts_in(_said(other), with_names=False))
        if other.record.id != record.id and any(text in said for text in texts):
            found[other.record.id] = other.decision()
    return [found[id] for id in sorted(found)]


def _next_rows(tx: Transaction, query: LogQuery) -> tuple[list[Row], str | None]:
    """Give one step's rows, and the id at which the next step begins."""
    if query.agent or query.action or query.sender:  # An index finds these, however long ago they acted.
        rows, floor = records.rows_of(tx, replace(query, newest_first=True, limit=_ROWS)), None
    else:
        floor = id_back(tx, _indexed_part(query), _STRIDE)
        where, values = records.conditions(replace(query, after=None) if floor else query)
        find = f"SELECT envelope, content, outcome, result_filtered FROM ledger WHERE workspace = ?{where} AND id >= ?"
        rows = tx.sql.rows(f"{find} ORDER BY id DESC LIMIT {_ROWS}", tx.workspace, *values, floor or "")
    return rows, records.read_entry(rows[-1]).record.id if len(rows) == _ROWS else floor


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
    return period if query.verdict == "allow" else replace(period, verdict=query.verdict)


def _may_hold(row: Row, piece: str) -> bool:
    stored = str(row[0] + (row[1] or b""), "utf-8").casefold()
    return piece in stored or "\\u" in stored  # JSON within a string can escape any character.


def _matches(entry: Entry, search: Search, text: str) -> bool:
    """Digests and salts are stored too, and are not what anyone looks for."""
    r = entry.record
    if search.rule not in ("", r.rule) or search.user not in ("", r.user):
        return False
    if not text:
        return True
    names = (r.agent, r.action, r.target, r.rule, r.reason, r.user, r.on_behalf_of)
    ids = (r.id, r.session, r.chain, r.escalation_id, r.trace_id)
    texts = texts_in([names, ids, _said(entry)])
    return any(text in each for each in texts) if search.is_part else text in texts


def _said(entry: Entry) -> list[object]:
    return [entry.content.prompt, entry.decision().arguments] if entry.content else []
