"""This module takes journal lines into the workspace, each exactly once."""

from collections.abc import Sequence

from xybern.model.agents import Profile
from xybern.model.names import agent_key, record_id
from xybern.model.record import Entry, Finished, Line, Record, TokenUse
from xybern.workspace.directory import agents
from xybern.workspace.ledger import records
from xybern.workspace.state import tokens
from xybern.workspace.storage.store import to_datetime
from xybern.workspace.storage.transaction import Transaction


def ingest(tx: Transaction, lines: Sequence[Line], agent: str | None = None) -> None:
    """With `agent`, whose lines they all are, an outcome for another's decision is passed over."""
    fresh = {line.record.id: line for line in lines if type(line) is Entry}
    for id in records.stored_ids(tx, fresh):
        del fresh[id]
    tx.entries.extend(fresh.values())

    late: dict[str, Finished] = {}
    for line in lines:
        if type(line) is Finished:
            entry = fresh.get(line.id)
            if entry is None:
                late.setdefault(line.id, line)
            else:  # Usually one record holds both the decision and how it ended.
                entry.record.outcome, entry.record.result_filtered = line.outcome, line.result_filtered
        elif type(line) is Profile:
            agents.describe(tx, line)

    if uses := [line for line in lines if type(line) is TokenUse]:
        tokens.count(tx, uses)

    unended = "SELECT id, agent FROM ledger WHERE workspace = ? AND verdict IS NOT NULL AND outcome IS NULL AND id IN "
    for id, whose in tx.sql.rows_among(unended, tx.workspace, among=list(late)):
        if agent is None or whose == agent_key(agent):
            _record_late_outcome(tx, late[id])


def _record_late_outcome(tx: Transaction, end: Finished) -> None:
    """The decision is already a leaf of the tree, so its outcome becomes a leaf of its own."""
    update = "UPDATE ledger SET outcome = ?, result_filtered = ? WHERE workspace = ? AND id = ?"
    tx.sql.run(update, end.outcome, int(end.result_filtered), tx.workspace, end.id)
    record = Record(record_id(), to_datetime(tx.now), "outcome", target=end.id, outcome=end.outcome)
    record.result_filtered = end.result_filtered
    tx.entries.append(Entry(record))
