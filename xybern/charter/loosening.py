"""This module compares two Charters' texts, for the changes that may let more happen."""

from collections.abc import Iterator
from typing import Any

from xybern.charter import sources
from xybern.charter.document import Node
from xybern.charter.engine import Charter
from xybern.charter.reader import Reader
from xybern.model.evaluation import STRICTNESS

_KINDS = {
    "rules": "rule",
    "budgets": "budget",
    "handoffs": "hand-off",
    "results": "result rule",
    "models": "model rule",
    "agents": "limit on the agent",
    "actions": "entry for the action",
    "detectors": "detector",
    "judge": "judge",
}

_Entries = dict[tuple[str, Any], tuple[str, dict[str, Node]]]


def loosened(old: Charter, new: Charter) -> list[str]:
    """Give a line for each. It does not weigh an edit, so a limit that was tightened is listed as changed."""
    was, now = old.contents.default.verdict, new.contents.default.verdict
    lines = [f"The default goes from {was} to {now}"] if STRICTNESS[now] < STRICTNESS[was] else []
    before, after = _entries(old), _entries(new)
    for (section, form), (name, fields) in before.items():
        if (section, form) not in after and (section != "rules" or _strictness(fields) > 0):
            lines.append(f"Removed or changed: {name}")
    for (section, form), (name, fields) in after.items():
        permits = section in ("handoffs", "actions") or (section == "rules" and _strictness(fields) < STRICTNESS[was])
        if (section, form) not in before and permits:
            lines.append(f"New, and may permit more: {name}")
    return lines


def _strictness(rule: dict[str, Node]) -> int:
    return STRICTNESS[Reader().choice(rule["then"], "`then`", tuple(STRICTNESS))]


def _entries(charter: Charter) -> _Entries:
    entries: _Entries = {}
    for root in sources.documents(charter.text, Reader()):
        for section, node in _fields(root).items():
            for key, entry in _items(section, node) if section in _KINDS else ():
                fields = _fields(entry)
                if "shadow" not in fields or not fields["shadow"].boolean:
                    # A budget's id names its count, so a new id starts from nothing.
                    ignored = ("reason", "shadow") if section == "budgets" else ("reason", "shadow", "id")
                    form = _form(Node(0, {k: v for k, v in fields.items() if k not in ignored}) if fields else entry)
                    entries[section, (key, form)] = _name(section, key, entry), fields
    return entries


def _items(section: str, node: Node) -> Iterator[tuple[str, Node]]:
    if isinstance(node.value, list) or section == "judge":
        return (("", item) for item in (node.value if isinstance(node.value, list) else [node]))
    return iter(_fields(node).items())


def _fields(node: Node) -> dict[str, Node]:
    return node.value if isinstance(node.value, dict) else {}


def _form(node: Node) -> Any:
    if isinstance(node.value, dict):
        return frozenset((key, _form(child)) for key, child in node.value.items())
    return tuple(map(_form, node.value)) if isinstance(node.value, list) else node.value


def _name(section: str, key: str, entry: Node) -> str:
    fields = _fields(entry)
    subject = fields.get("action") or fields.get("to")
    names = subject and ", ".join(Reader().texts(subject, ""))
    words = _KINDS[section], key or ("id" in fields and fields["id"].value), names and f"for {names}"
    return f"the {' '.join(str(word) for word in words if word)} (line {entry.line})"
