"""Who acts for whom in a chain, derived from the workspace's own records of hand-offs."""

from xybern.model.action import Hop, Trail
from xybern.model.desk import LogQuery
from xybern.model.names import agent_key
from xybern.workspace import records
from xybern.workspace.transaction import Transaction


def hops_by_handoff(tx: Transaction, chain: str) -> dict[str, tuple[Hop, ...]]:
    """For each hand-off in the chain, oldest first: the hops above an action taken under it."""
    paths: dict[str, tuple[Hop, ...]] = {}
    first_handed: dict[tuple[str, str], float] = {}
    for record in records.handoffs(tx, chain):
        source, target = record.agent or "", record.target or ""
        since = first_handed.setdefault((agent_key(source), agent_key(target)), record.time.timestamp())
        paths[record.id] = (*paths.get(record.handoff_id or "", ()), Hop(record.id, source, target, since))
    return paths


def latest_trail(tx: Transaction, session: str) -> Trail | None:
    for last in records.decisions(tx, LogQuery(session=session, newest_first=True, limit=1)):
        chain = last.chain or ""
        hops = {agent_key(path[-1].target): path for path in hops_by_handoff(tx, chain).values()}
        return Trail(chain, last.step or 0, records.prompt_of(tx, chain), hops)
    return None
