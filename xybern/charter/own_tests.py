"""This module reads a Charter's own `tests`."""

import math
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from xybern.charter.document import Node
from xybern.charter.entries import CharterTest, Step
from xybern.charter.moments import MOMENT_FORMS, as_moment, span
from xybern.charter.reader import Reader
from xybern.model.evaluation import STRICTNESS
from xybern.values.form import OverLimit, snapshot

STEP_KEYS = (
    *("agent", "action", "server", "args", "expect", "to", "on_behalf_of"),
    *("at", "judge", "prompt", "result", "error"),
)
TEST_KEYS = ("user", "attributes")

_UNNAMED_AGENT = "agent"
_NOT_FINITE = {".nan": math.nan, ".inf": math.inf, "+.inf": math.inf, "-.inf": -math.inf}


def read_test(node: Node, read: Reader) -> CharterTest:
    if isinstance(node.value, dict) and "steps" in node.value:
        fields = read.fields(node, "a test with steps", ("steps", "agent", "at", "prompt", *TEST_KEYS))
        if fields["steps"].value == []:
            read.fault(fields["steps"], "`steps` is empty; list the calls")
        agent = read.optional_text(fields, "agent") or _UNNAMED_AGENT
        steps = _steps(fields["steps"], read, agent)
    else:
        fields = read.fields(node, "a test", (*STEP_KEYS, *TEST_KEYS, "steps"), ["expect"])
        steps = [_step(node, fields, read, _UNNAMED_AGENT)]
    prompt, user = read.optional_text(fields, "prompt"), read.optional_text(fields, "user")
    attributes = None
    if "attributes" in fields and read.mapping(fields["attributes"], "`attributes`"):
        attributes = _values(fields["attributes"], read)
    return CharterTest(prompt, user, (*steps,), attributes, _at(fields, read))


def read_time(node: Node, what: str, read: Reader) -> tuple[float, float]:
    """Give the first and the last instant of a date or a time."""
    if (moment := as_moment(node.value)) is None:
        read.wrong_kind(node, what, MOMENT_FORMS)
    return span(moment) if moment else (0.0, 0.0)


def _at(fields: dict[str, Node], read: Reader) -> float | None:
    return read_time(fields["at"], "`at`", read)[0] if "at" in fields else None


def _values(node: Node, read: Reader) -> dict[str, Any]:
    try:
        return snapshot(typed_value(node))[0]
    except OverLimit as error:
        read.fault(node, f"{error}; use smaller ones")
        return {}


def _steps(node: Node, read: Reader, agent: str) -> list[Step]:
    """A step that only has a `prompt` is the person's next turn, and goes with the call that follows it."""
    steps, said = [], list[str]()
    for item in read.sequence(node, "`steps`"):
        is_turn = isinstance(item.value, dict) and item.value.keys() == {"prompt"}
        fields = read.fields(item, "a step", STEP_KEYS, [] if is_turn else ["expect"])
        said += filter(None, [read.optional_text(fields, "prompt")])
        if not is_turn:
            steps.append(replace(_step(item, fields, read, agent), prompts=(*said,)))
            said = []
    if said:
        read.fault(node, "`steps` ends with a `prompt`; add the call that it leads to")
    return steps


def _step(node: Node, fields: dict[str, Node], read: Reader, agent: str) -> Step:
    if isinstance(node.value, dict) and ("action" in fields) == ("to" in fields):
        read.fault(node, "a test is a call or a hand-off; give it either `action` or `to`")
    if "result" in fields and "error" in fields:
        read.fault(node, "a call returns or fails; give it either `result` or `error`")
    outcome = fields.get("result") or fields.get("error")
    return Step(
        result=outcome and _values(Node(outcome.line, {"result": outcome}), read).get("result"),
        fails="error" in fields,
        line=node.line,
        agent=read.optional_text(fields, "agent") or agent,
        action=read.optional_text(fields, "action") or "handoff",
        arguments=_values(fields["args"], read) if "args" in fields else {},
        expect=read.choice(fields["expect"], "`expect`", tuple(STRICTNESS)) if "expect" in fields else "block",
        target=read.optional_text(fields, "to"),
        on_behalf_of=read.optional_text(fields, "on_behalf_of"),
        server=read.optional_text(fields, "server"),
        at=_at(fields, read),
        judge=read.boolean(fields["judge"], "`judge`") if "judge" in fields else None,
    )


def typed_value(node: Node) -> Any:
    value = node.value
    if isinstance(value, dict):
        return {key: typed_value(child) for key, child in value.items()}
    if isinstance(value, list):
        return [typed_value(child) for child in value]
    if value is None or not node.bare:
        return value
    if node.boolean is not None:
        return node.boolean
    return Decimal(value) if node.is_number else _NOT_FINITE.get(value.lower(), value)
