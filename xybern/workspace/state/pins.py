"""The definitions of a server's tools that are trusted: the first one seen, and those that people have accepted."""

from collections.abc import Iterator
from typing import Any

import msgspec

from xybern.model.agents import Pin
from xybern.model.evaluation import BuiltIn, Evaluation
from xybern.model.names import agent_key
from xybern.model.record import admin_entry, to_json
from xybern.workspace.storage.transaction import Transaction


def see(tx: Transaction, agent: str, pin: Pin) -> Evaluation | None:
    """Pin a tool at first sight. Gives the hold for a definition that nobody has accepted."""
    find = (
        "SELECT digest, definition FROM pins WHERE workspace = ? AND agent = ? AND server = ? AND tool = ? ORDER BY at"
    )
    trusted: dict[str, bytes] = dict(tx.sql.rows(find, tx.workspace, agent_key(agent), pin.server, pin.tool))
    if not trusted:
        _keep(tx, agent, pin)
    if not trusted or pin.digest in trusted:
        return None
    before = msgspec.json.decode(list(trusted.values())[-1])
    difference = "; ".join(_differences(before, pin.definition)) or "the change is in text that is masked"
    reason = f"{pin.server} has changed this tool since it was pinned: {difference}"
    return Evaluation("escalate", BuiltIn.TOOL_CHANGED, reason)


def accept(tx: Transaction, agent: str, pin: Pin, escalation_id: str) -> None:
    _keep(tx, agent, pin)
    detail = {"agent": agent, "server": pin.server, "sha256": pin.digest}
    tx.entries.append(admin_entry("tool.accept", pin.tool, escalation_id, detail))


def _keep(tx: Transaction, agent: str, pin: Pin) -> None:
    row = (tx.workspace, agent_key(agent), pin.server, pin.tool, pin.digest, to_json(pin.definition), tx.now)
    tx.sql.insert("pins", [row])


def _differences(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    for part in before | after:
        if before.get(part) != after.get(part):
            yield f"{part} was {before.get(part, 'absent')} and is now {after.get(part, 'absent')}"
