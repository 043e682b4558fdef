"""The tokens that model calls have used are counted against budgets, and kept for a time for people to read."""

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from xybern.model.names import agent_key, first_id_at
from xybern.model.record import TokenUse
from xybern.workspace.state.counters import Counter
from xybern.workspace.storage.store import to_datetime
from xybern.workspace.storage.transaction import Transaction

_KEPT = timedelta(days=31)


class ModelTokens(NamedTuple):
    model: str
    tokens: int


def count(tx: Transaction, uses: Sequence[TokenUse]) -> None:
    """Each is counted once, however often it is offered."""
    oldest = first_id_at(to_datetime(tx.now) - _KEPT)
    fresh = {use.id: use for use in uses if use.id >= oldest}
    for (id,) in tx.sql.rows_among(
        "SELECT id FROM token_uses WHERE workspace = ? AND id IN ", tx.workspace, among=[*fresh]
    ):
        del fresh[id]
    tx.sql.insert("token_uses", [(tx.workspace, u.id, agent_key(u.agent), u.model, u.tokens) for u in fresh.values()])
    tx.sql.run("DELETE FROM token_uses WHERE workspace = ? AND id < ?", tx.workspace, oldest)
    for use in fresh.values():
        for charge in use.charges:
            Counter(tx, replace(charge, amount=Decimal(use.tokens)), use.enforced).spend()


def used_by(tx: Transaction, agent: str, days: int) -> list[ModelTokens]:
    """Give the models that the agent has called, with the most used first."""
    find = "SELECT model, sum(tokens) FROM token_uses WHERE workspace = ? AND agent = ? AND id >= ? GROUP BY model"
    since = first_id_at(to_datetime(tx.now) - timedelta(days=days))
    rows = tx.sql.rows(f"{find} ORDER BY 2 DESC, 1", tx.workspace, agent_key(agent), since)
    return [ModelTokens(model, int(tokens)) for model, tokens in rows]
