"""What it costs to take a decision and its outcome from the journal into an embedded ledger that holds many already.

Nothing else runs in the process. The last column is the time inside SQLite, committing included, which is the floor.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from random import Random
from sqlite3 import Connection
from typing import Any

from msgspec import Raw

from benchmarks import ledgers
from benchmarks.harness import table
from xybern.journal.delivery import deliver
from xybern.model.names import chain_id, record_id
from xybern.model.record import Content, Entry, Finished, Record
from xybern.workspace.embedded import EmbeddedDecisionPoint, open_embedded

HELD, ROUNDS, EACH_ROUND = 100_000, 5, 10_000
BATCHES = (500, 2000, 5000)


class Timed:
    """Stands in for a connection, and counts the CPU time that it takes."""

    def __init__(self, raw: Connection) -> None:
        self._raw, self.seconds = raw, 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: Any) -> None:
        self._timed(self._raw.__exit__, *error)

    def execute(self, *arguments: Any) -> Any:
        return self._timed(self._raw.execute, *arguments)

    def _timed(self, method: Callable[..., Any], *arguments: Any) -> Any:
        began = time.process_time()
        result = method(*arguments)
        self.seconds += time.process_time() - began
        return result


def one_tool() -> Iterator[Entry]:
    """As benchmarks.overhead makes them."""
    while True:
        record = Record(
            record_id(), datetime.now(UTC), "action", "app", "block_ip", "allow", "default", "No rule matched"
        )
        record.session, record.chain, record.step = "proc_bench", chain_id(), 1
        yield Entry(record, Content(Raw(b'{"ip":"203.0.113.7"}')))


def lifelike() -> Iterator[Entry]:
    for entry in ledgers.decisions(Random(1), datetime.now(UTC), timedelta(microseconds=1)):
        record = entry.record
        record.id, record.chain, record.session = record_id(), f"{record.chain}+", f"{record.session}+"
        record.outcome = None
        yield entry


def measure(
    decision_point: EmbeddedDecisionPoint, sqlite: Timed, entries: Iterator[Entry], batch: int
) -> tuple[float, float]:
    seconds, sqlite.seconds = 0.0, 0.0
    for _ in range(EACH_ROUND // batch):
        for entry in islice(entries, batch):
            decision_point.journal.append(entry)
            decision_point.journal.append(Finished(entry.record.id, "ran"))
        began = time.process_time()
        deliver(decision_point.journal, decision_point.ingest)
        seconds += time.process_time() - began
    return seconds / EACH_ROUND * 1e6, sqlite.seconds / EACH_ROUND * 1e6


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="xybern-bench-") as home:
        decision_point = EmbeddedDecisionPoint(open_embedded(home), home)
        ledgers.fill(decision_point.workspace, HELD)
        with decision_point.workspace.writing() as tx:
            writer = tx.sql
        writer.raw = sqlite = Timed(writer.raw)
        rows = []
        for name, entries in ("one tool", one_tool()), ("six agents, 21 tools", lifelike()):
            for batch in BATCHES:
                best = min(measure(decision_point, sqlite, entries, batch) for _ in range(ROUNDS))
                rows.append([name, batch, *(f"{microseconds:.1f}" for microseconds in best)])
        decision_point.workspace.store.close()
    table("From the journal to the ledger (CPU)", ["records", "at once", "µs each", "in SQLite"], rows)


if __name__ == "__main__":
    main()
