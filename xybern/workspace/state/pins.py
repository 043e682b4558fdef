"""A tool's trusted definitions are the first one seen, and those that people have accepted."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from xybern.model.agents import TOO_LARGE, Pin
from xybern.model.evaluation import BuiltIn, Evaluation
from xybern.model.names import agent_key
from xybern.model.record import admin_entry, to_json
from xybern.values.form import UNREADABLE
from xybern.values.masking import MASK
from xybern.workspace.storage.transaction import Transaction

_SETS = frozenset({"allOf", "anyOf", "enum", "oneOf", "required", "type"})  # JSON Schema gives their order no meaning.


def see(tx: Transaction, agent: str, pin: Pin) -> Evaluation | None:
    """Pin a tool at first sight, or give the hold for a definition that nobody has accepted."""
    find = (
        "SELECT digest, definition FROM pins WHERE workspace = ? AND agent = ? AND server = ? AND tool = ? ORDER BY at"
    )
    trusted: dict[str, bytes] = dict(tx.sql.rows(find, tx.workspace, agent_key(agent), pin.server, pin.tool))
    if not trusted:
        _keep(tx, agent, pin)
    if not trusted or pin.digest in trusted:
        return None
    *_, before = definitions = [msgspec.json.decode(definition) for definition in trusted.values()]
    if _is_whole(pin.definition) and _unordered(pin.definition) in map(_unordered, definitions):
        return None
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


def _is_whole(definition: dict[str, Any]) -> bool:
    """Only the digest covers what was masked or left out."""
    text = to_json(definition).decode()
    return TOO_LARGE not in definition and MASK not in text and UNREADABLE not in text


def _unordered(definition: dict[str, Any]) -> dict[str, Any]:
    """A server that builds its schema from sets lists their members in a new order each time it starts."""
    parts = {}
    for path, text in definition.items():
        try:
            parts[path] = json.dumps(_sorted(path.rpartition(".")[2], json.loads(text)), sort_keys=True)
        except (ValueError, TypeError, RecursionError):
            parts[path] = text
    return parts


def _sorted(keyword: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(key, value[key]) for key in sorted(value)}
    if not isinstance(value, list):
        return value
    items = [_sorted("", item) for item in value]
    return sorted(items, key=json.dumps) if keyword in _SETS else items


def _differences(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    for part in before | after:
        if before.get(part) != after.get(part):
            yield f"{part} was {before.get(part, 'absent')} and is now {after.get(part, 'absent')}"
