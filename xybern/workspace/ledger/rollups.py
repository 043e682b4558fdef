"""Counts of decisions are kept as the ledger grows, so that a summary costs the same however long it is."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from xybern.model.evaluation import Verdict
from xybern.model.names import first_id_at
from xybern.model.record import Entry, Record, read_record
from xybern.model.reports import DAY, HOUR, PeriodCounts, Tally
from xybern.workspace.storage.store import Row
from xybern.workspace.storage.transaction import Transaction

_LONGEST_NAME = 150  # Four of them must fit in an entry of a PostgreSQL index.
_MAX_READ = 5000  # A period that begins in a busier hour than this starts at the next hour instead.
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


def lately(tx: Transaction, span: int, count: int) -> PeriodCounts:
    """Count the decisions of the last so many hours or days, to the minute."""
    since = tx.now // 60_000_000 * 60 - count * span
    first, hour = since // span * span, since // HOUR * HOUR
    over_time: dict[int, Counter[Verdict]] = {first + n * span: Counter() for n in range(count + 1)}
    rows = _between(tx, HOUR, hour + HOUR, first + span) + _between(tx, span, first + span, max(over_time) + span)
    if sum(row[-1] for row in _between(tx, HOUR, hour, hour + HOUR)) > _MAX_READ:
        since = hour + HOUR
    else:  # The period begins within this hour, so only its records can say which are inside.
        ids = (first_id_at(datetime.fromtimestamp(moment, UTC)) for moment in (since, hour + HOUR))
        find = "SELECT envelope FROM ledger WHERE workspace = ? AND id > ? AND id < ?"
        edge = counted(tx, (read_record(envelope) for (envelope,) in tx.sql.rows(find, tx.workspace, *ids)))
        rows += [(hour, *key[3:], decisions) for key, decisions in edge.items() if key[1] == HOUR]
    totals: Counter[Row] = Counter()
    for start, verdict, enforced, *names, decisions in rows:
        over_time[start // span * span][verdict] += decisions
        totals[verdict, bool(enforced), *names] += decisions
    largest_first = sorted(totals.items(), key=lambda total: (-total[1], total[0]))
    tallies = [Tally._make((*key, decisions)) for key, decisions in largest_first]
    return PeriodCounts(datetime.fromtimestamp(since, UTC), over_time, tallies)


def all_time(tx: Transaction) -> Counter[tuple[Verdict, bool]]:
    """Count every decision, by its verdict and whether that was enforced."""
    find = "SELECT verdict, enforced, sum(decisions) FROM tallies WHERE workspace = ? AND span = ?"
    rows = tx.sql.rows(find + " GROUP BY verdict, enforced", tx.workspace, DAY)
    return Counter({(verdict, bool(enforced)): int(decisions) for verdict, enforced, decisions in rows})


def _between(tx: Transaction, span: int, start: int, end: int) -> list[Row]:
    return tx.sql.rows(f"SELECT start, {_GROUP}, decisions {_WITHIN}", tx.workspace, span, start, end)
