"""This module reads a Charter's own `tests`."""

import math
from decimal import Decimal
from typing import Any

from xybern.charter.document import Node
from xybern.charter.entries import CharterTest, Step
from xybern.charter.reader import Reader
from xybern.model.evaluation import STRICTNESS
from xybern.values.form import OverLimit, snapshot

STEP_KEYS = ("agent", "action", "args", "expect", "to", "on_behalf_of")
TEST_KEYS = ("prompt", "user")

_UNNAMED_AGENT = "agent"
_NOT_FINITE = {".nan": math.nan, ".inf": math.inf, "+.inf": math.inf, "-.inf": -math.inf}


def read_test(node: Node, read: Reader) -> CharterTest:
    if isinstance(node.value, dict) and "steps" in node.value:
        fields = read.fields(node, "a test with steps", ("steps", "agent", *TEST_KEYS))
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
    return CharterTest(node.line, read.optional_text(fields, "prompt"), read.optional_text(fields, "user"), (*steps,))


def _step(node: Node, fields: dict[str, Node], read: Reader, agent: str) -> Step:
    if isinstance(node.value, dict) and ("action" in fields) == ("to" in fields):
        read.fault(node, "a test is a call or a hand-off; give it either `action` or `to`")
    arguments: dict[str, Any] = {}
    if "args" in fields:
        try:
            arguments, _ = snapshot(_value(fields["args"]))
        except OverLimit as error:
            read.fault(fields["args"], f"{error}; use smaller ones")
    return Step(
        line=node.line,
        agent=read.optional_text(fields, "agent") or agent,
        action=read.optional_text(fields, "action") or "handoff",
        arguments=arguments,
        expect=read.choice(fields["expect"], "`expect`", tuple(STRICTNESS)) if "expect" in fields else "block",
        target=read.optional_text(fields, "to"),
        on_behalf_of=read.optional_text(fields, "on_behalf_of"),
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
