"""The workspace's own records of hand-offs say who acts for whom in a chain."""

from collections.abc import Iterable, Sequence

from xybern.model.names import agent_key
from xybern.model.record import Record
from xybern.model.request import ChainState, Hop, merged
from xybern.workspace.ledger import records
from xybern.workspace.storage.store import placeholders
from xybern.workspace.storage.transaction import Transaction


class Paths:
    """This holds the hops above an action taken under each hand-off of one chain, oldest first."""

    def __init__(self, handoffs: Iterable[Record] = ()) -> None:
        self.hops: dict[str, tuple[Hop, ...]] = {}
        self._first_handed: dict[tuple[str, str], float] = {}
        for record in handoffs:
            self.add(record)

    def add(self, record: Record) -> None:
        source, target = record.agent or "", record.target or ""
        since = self._first_handed.setdefault((agent_key(source), agent_key(target)), record.time.timestamp())
        above = merged(self.hops.get(id, ()) for id in _parents(record))
        self.hops[record.id] = (*above, Hop(record.id, source, target, since))


def hops_under(tx: Transaction, handoff_id: str) -> tuple[Hop, ...]:
    """Give the hops above an action taken under this hand-off. There are none if it did not take place."""
    paths: list[tuple[Hop, ...]] = []
    wanted = [handoff_id]
    for id in wanted:  # A session that is opened under a grant begins a new chain, and stays under the grant.
        entry = records.find_among(tx, [id]).get(id)
        handoffs = {record.id: record for record in records.handoffs(tx, entry.record.chain or "")} if entry else {}
        paths.append(Paths(handoffs.values()).hops.get(id, ()))
        parents = {parent: None for hop in paths[-1] for parent in _parents(handoffs[hop.id])}
        wanted += [parent for parent in parents if parent not in handoffs and parent not in wanted]
    return merged(reversed(paths))


def state_under(tx: Transaction, handoff_id: str) -> ChainState | None:
    if not (hops := hops_under(tx, handoff_id)):
        return None
    record, target = records.find(tx, handoff_id).record, hops[-1].target
    under = {agent_key(target): hops}
    return ChainState(record.chain or "", record.step or 0, None, under, agent=target, user=record.user)


def latest_trail(tx: Transaction, session: str, senders: Sequence[str] = ()) -> ChainState | None:
    """With `senders`, what others have done in a session of that id is passed over."""
    find = "SELECT id FROM ledger WHERE workspace = ? AND session = ? AND verdict IS NOT NULL"
    find += f" AND sender IN {placeholders(senders)}" if senders else ""
    id = tx.sql.value(find + " ORDER BY id DESC LIMIT 1", tx.workspace, session, *senders)
    if id is None:
        return None
    last = records.find(tx, id).record
    chain = last.chain or ""
    hops = {agent_key(path[-1].target): path for path in Paths(records.handoffs(tx, chain)).hops.values()}
    return ChainState(chain, last.step or 0, records.prompt_of(tx, chain), hops)


def _parents(record: Record) -> tuple[str, ...]:
    return (*record.other_handoffs, record.handoff_id) if record.handoff_id else ()
