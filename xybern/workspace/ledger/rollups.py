"""Counts of decisions are kept as the ledger grows, so that a summary costs the same however long it is."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from xybern.model.evaluation import Verdict
from xybern.model.record import Entry, Record
from xybern.model.reports import DAY, HOUR, Tally
from xybern.workspace.storage.transaction import Transaction

_LONGEST_NAME = 150  # Four of them must fit in an entry of a PostgreSQL index.
_GROUP = "verdict, enforced, rule, agent, action, target"
_ADD = (
    f"ON CONFLICT (workspace, span, start, {_GROUP}) DO UPDATE SET decisions = tallies.decisions + excluded.decisions"
)
_WITHIN = "FROM tallies WHERE workspace = ? AND span = ? AND start >= ? AND start < ?"


def add(tx: Transaction, entries: Sequence[Entry]) -> None:
    rows = counted(tx, [entry.record for entry in entries])
    tx.sql.insert("tallies", [(*key, decisions) for key, decisions in rows.items()], _ADD)


def counted(tx: Transaction, records: Iterable[Record]) -> Counter[tuple[object, ...]]:
    """Count records by the primary key of the rows that they belong in."""
    alike = Counter(
        [
            (r.time.timestamp() // HOUR, r.verdict, r.enforced, r.rule, r.agent, r.action, r.target)
            for r in records
            if r.verdict
        ]
    )
    rows: Counter[tuple[object, ...]] = Counter()
    for (hour, verdict, enforced, rule, agent, action, target), decisions in alike.items():
        if verdict == "allow" and target is None:
            agent = action = None
        names = [(name or "")[:_LONGEST_NAME] for name in (rule, agent, action, target)]
        for span in HOUR, DAY:
            rows[tx.workspace, span, int(hour) * HOUR // span * span, verdict, int(enforced), *names] += decisions
    return rows


def stored(tx: Transaction) -> Iterator[tuple[tuple[object, ...], object]]:
    """Give every row's primary key and count."""
    find = f"SELECT workspace, span, start, {_GROUP}, decisions FROM tallies"
    find += " WHERE workspace = ? AND span = ? AND start = ?"
    for period in tx.sql.rows("SELECT DISTINCT span, start FROM tallies WHERE workspace = ?", tx.workspace):
        yield from ((row[:-1], row[-1]) for row in tx.sql.rows(find, tx.workspace, *period))


def latest(tx: Transaction, span: int, count: int) -> range:
    """Give the starts of the last so many hours or days, of which the last is still going on."""
    end = (tx.now // 1_000_000 // span + 1) * span
    return range(end - count * span, end, span)


def over_time(tx: Transaction, starts: range) -> dict[int, Counter[Verdict]]:
    found: dict[int, Counter[Verdict]] = {start: Counter() for start in starts}
    find = f"SELECT start, verdict, sum(decisions) {_WITHIN} GROUP BY start, verdict"
    for start, verdict, decisions in tx.sql.rows(find, tx.workspace, starts.step, starts.start, starts.stop):
        found[start][verdict] = int(decisions)
    return found


def all_time(tx: Transaction) -> Counter[tuple[Verdict, bool]]:
    """Count every decision, by its verdict and whether that was enforced."""
    find = "SELECT verdict, enforced, sum(decisions) FROM tallies WHERE workspace = ? AND span = ?"
    rows = tx.sql.rows(find + " GROUP BY verdict, enforced", tx.workspace, DAY)
    return Counter({(verdict, bool(enforced)): int(decisions) for verdict, enforced, decisions in rows})


def totals(tx: Transaction, starts: range) -> list[Tally]:
    """Give the totals, largest first."""
    find = f"SELECT {_GROUP}, sum(decisions) AS total {_WITHIN} GROUP BY {_GROUP} ORDER BY total DESC, {_GROUP}"
    rows = tx.sql.rows(find, tx.workspace, starts.step, starts.start, starts.stop)
    return [
        Tally(verdict, bool(enforced), rule, agent, action, target, int(decisions))
        for verdict, enforced, rule, agent, action, target, decisions in rows
    ]
