"""A workspace's figures, for Prometheus."""

import os
from collections import Counter as Tally
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest

from xybern.model.record import Record
from xybern.workspace import escalations, processes, tree
from xybern.workspace.workspace import Workspace


class Metrics:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        registry = self._registry = CollectorRegistry()
        # A scrape reaches any one worker, so each keeps series of its own.
        labels = ["verdict", "mode", "worker"]
        self._decisions = Counter("xybern_decisions", "Decisions that this worker recorded", labels, registry=registry)
        self._records = Gauge("xybern_ledger_records", "Records in the ledger", registry=registry)
        self._pending = Gauge("xybern_pending_escalations", "Actions that wait for a person", registry=registry)
        self._processes = Gauge("xybern_processes", "Connected processes", registry=registry)

    def count(self, records: Iterable[Record]) -> None:
        for (verdict, enforced), number in Tally((r.verdict, r.enforced) for r in records if r.verdict).items():
            self._decisions.labels(verdict, "enforce" if enforced else "observe", os.getpid()).inc(number)

    def exposition(self) -> bytes:
        with self._workspace.reading() as tx:
            self._records.set(tree.size(tx))
            self._pending.set(len(escalations.pending_ids(tx)))
            self._processes.set(len(processes.live(tx)))
        return generate_latest(self._registry)
