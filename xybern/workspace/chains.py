"""Who acts for whom in a chain, derived from the workspace's own records of hand-offs."""

from collections.abc import Iterable

from collections.abc import Iterable

from xybern.model.action import Hop, Trail
from xybern.model.desk import LogQuery
from xybern.model.names import agent_key
from xybern.model.record import Record
from xybern.workspace import records
from xybern.workspace.transaction import Transaction


class Paths:
    """For each hand-off in one chain, oldest first: the hops above an action taken under it."""

    def __init__(self, handoffs: Iterable[Record] = ()) -> None:
        self.hops: dict[str, tuple[Hop, ...]] = {}
        self._first_handed: dict[tuple[str, str], float] = {}
        for record in handoffs:
            self.add(record)

    def add(self, record: Record) -> None:
        source, target = record.agent or "", record.target or ""
        since = self._first_handed.setdefault((agent_key(source), agent_key(target)), record.time.timestamp())
        self.hops[record.id] = (*self.hops.get(record.handoff_id or "", ()), Hop(record.id, source, target, since))


def hops_by_handoff(tx: Transaction, chain: str) -> dict[str, tuple[Hop, ...]]:
    return Paths(records.handoffs(tx, chain)).hops


def latest_trail(tx: Transaction, session: str) -> Trail | None:
    for last in records.decisions(tx, LogQuery(session=session, newest_first=True, limit=1)):
        chain = last.chain or ""
        hops = {agent_key(path[-1].target): path for path in hops_by_handoff(tx, chain).values()}
        return Trail(chain, last.step or 0, records.prompt_of(tx, chain), hops)
    return None
