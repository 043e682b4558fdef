"""Prometheus gets a workspace's figures from the database, so every worker gives the same ones."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from xybern.model.evaluation import Mode, Verdict
from xybern.workspace.directory import processes
from xybern.workspace.ledger import rollups, tree
from xybern.workspace.state import escalations
from xybern.workspace.workspace import Workspace


class Metrics(Collector):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def collect(self) -> Iterator[Metric]:
        with self._workspace.reading() as tx:
            counts, records = rollups.all_time(tx), tree.size(tx)
            pending, live = escalations.count_pending(tx), len(processes.live(tx))
        decisions = CounterMetricFamily("xybern_decisions", "Decisions in the ledger", labels=["verdict", "mode"])
        for verdict in get_args(Verdict):
            for mode in get_args(Mode):  # A series that starts at zero lets `increase()` see its first decision.
                decisions.add_metric([verdict, mode], counts[verdict, mode == "enforce"])
        yield decisions
        yield GaugeMetricFamily("xybern_ledger_records", "Records in the ledger", records)
        yield GaugeMetricFamily("xybern_pending_escalations", "Actions that wait for a person", pending)
        yield GaugeMetricFamily("xybern_processes", "Connected processes", live)
