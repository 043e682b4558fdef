"""This module reads a Charter's own `tests`."""

import math
from decimal import Decimal
from typing import Any

from xybern.charter.document import Node
from xybern.charter.entries import CharterTest, Step
from xybern.charter.moments import MOMENT_FORMS, as_moment, span
from xybern.charter.reader import Reader
from xybern.model.evaluation import STRICTNESS
from xybern.values.form import OverLimit, snapshot

STEP_KEYS = ("agent", "action", "args", "expect", "to", "on_behalf_of", "at", "judge")
TEST_KEYS = ("prompt", "user", "attributes")

_UNNAMED_AGENT = "agent"
_NOT_FINITE = {".nan": math.nan, ".inf": math.inf, "+.inf": math.inf, "-.inf": -math.inf}


def read_test(node: Node, read: Reader) -> CharterTest:
    if isinstance(node.value, dict) and "steps" in node.value:
        fields = read.fields(node, "a test with steps", ("steps", "agent", "at", *TEST_KEYS))
        if fields["steps"].value == []:
            read.fault(fields["steps"], "`steps` is empty; list the calls")
        agent = read.optional_text(fields, "agent") or _UNNAMED_AGENT
        steps = [
            _step(item, read.fields(item, "a step", STEP_KEYS, ["expect"]), read, agent)
            for item in read.sequence(fields["steps"], "`steps`")
        ]
    else:
        fields = read.fields(node, "a test", (*STEP_KEYS, *TEST_KEYS, "steps"), ["expect"])
        steps = [_step(node, fields, read, _UNNAMED_AGENT)]
    prompt, user = read.optional_text(fields, "prompt"), read.optional_text(fields, "user")
    attributes = None
    if "attributes" in fields and read.mapping(fields["attributes"], "`attributes`"):
        attributes = _values(fields["attributes"], read)
    return CharterTest(node.line, prompt, user, (*steps,), attributes, _at(fields, read))


def read_time(node: Node, what: str, read: Reader) -> tuple[float, float]:
    """Give the first and the last instant of a date or a time."""
    if (moment := as_moment(node.value)) is None:
        read.wrong_kind(node, what, MOMENT_FORMS)
    return span(moment) if moment else (0.0, 0.0)


def _at(fields: dict[str, Node], read: Reader) -> float | None:
    return read_time(fields["at"], "`at`", read)[0] if "at" in fields else None


def _values(node: Node, read: Reader) -> dict[str, Any]:
    try:
        return snapshot(_value(node))[0]
    except OverLimit as error:
        read.fault(node, f"{error}; use smaller ones")
        return {}


def _step(node: Node, fields: dict[str, Node], read: Reader, agent: str) -> Step:
    if isinstance(node.value, dict) and ("action" in fields) == ("to" in fields):
        read.fault(node, "a test is a call or a hand-off; give it either `action` or `to`")
    return Step(
        line=node.line,
        agent=read.optional_text(fields, "agent") or agent,
        action=read.optional_text(fields, "action") or "handoff",
        arguments=_values(fields["args"], read) if "args" in fields else {},
        expect=read.choice(fields["expect"], "`expect`", tuple(STRICTNESS)) if "expect" in fields else "block",
        target=read.optional_text(fields, "to"),
        on_behalf_of=read.optional_text(fields, "on_behalf_of"),
        at=_at(fields, read),
        judge=read.boolean(fields["judge"], "`judge`") if "judge" in fields else None,
    )


def _value(node: Node) -> Any:
    value = node.value
    if isinstance(value, dict):
        return {key: _value(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_value(child) for child in value]
    if value is None or not node.bare:
        return value
    if node.boolean is not None:
        return node.boolean
    return Decimal(value) if node.is_number else _NOT_FINITE.get(value.lower(), value)
