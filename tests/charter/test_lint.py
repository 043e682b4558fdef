from pathlib import Path

import pytest

import xybern.charter
from tests.charter.support import charter
from xybern.charter import Charter
from xybern.charter.lint import warnings

ORDER = {
    "properties": {
        "amount": {"type": "number"},
        "speed": {"enum": ["slow", "fast"]},
        "lines": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/Line"}}, {"type": "null"}]},
        "extra": {"type": "object"},
    },
    "$defs": {"Line": {"properties": {"quantity": {"type": "integer"}}}},
}
KNOWN = {"Shop Bot": {"order": ORDER}}


def rule(text, then="block"):
    return f"rules: [{{{text}, then: {then}}}]"


@pytest.mark.parametrize(
    ("body", "known", "expected"),
    [
        (rule("unless: {args.x: {like: '*@corp.example'}}"), {}, "use `host`"),
        (rule("unless: {args.url: {contains: corp}}"), {}, "use `host`"),
        (rule("unless: {args.file: {like: /srv/mail/*}}"), {}, "use `under`"),
        (rule("when: {args.x: {gt: 5, le: 5}}"), {}, "no number passes"),
        (rule("when: {args.x: 1}, unless: {args.x: 1}"), {}, "are the same"),
        (rule("when: {risk: high}"), {}, "no action has a `risk`"),
        (rule("action: r\u0435fund"), {}, "only looks like"),
        (rule("action: a", "allow"), {}, "changes nothing"),
        ("rules: [{action: a_b*, then: escalate}, {action: a_*, then: block}]", {}, "never decides"),
        (rule("agent: a, action: b", "escalate") + "\nagents: {a: {can: c}}", {}, "line 4 is always stricter"),
        (rule("when: {chain.labels: {has: dirt}}") + "\nactions: {a: {labels: dirty}}", {}, "did you mean `dirty`?"),
        ("handoffs: [{to: b, from: a}]\nagents: {a: {can: x}, b: {can: [x, y]}}", {}, "handing off to `b` (y)"),
        (rule("action: [order, ordre]"), KNOWN, "no known tool; did you mean `order`?"),
        (rule("agent: [shop_bot, shopbot]"), KNOWN, "no known agent"),
        (rule("unless: {session.did: {has: test}}"), KNOWN, "`test` names no known tool"),
        (rule("when: {args.amout: 1}"), KNOWN, "did you mean `amount`?"),
        (rule("when: {args.lines.qty: 1}"), KNOWN, "`args.lines.qty` is no argument"),
        (rule("when: {args.speed: express}"), KNOWN, "one of fast, slow"),
        ("budgets: [{sum: args.total, max: 1}]", KNOWN, "`args.total` is no argument"),
    ],
)
def test_a_warning(body, known, expected):
    (warning,) = warnings(charter(body), known)
    assert warning.startswith("charter:3: ") and expected in warning


def test_tools_that_no_rule_covers():
    assert warnings(charter(), KNOWN) == [
        "charter:2: no rule covers order for the agent Shop Bot; `default` applies (allow)"
    ]


@pytest.mark.parametrize(
    ("body", "known"),
    [
        (rule("when: {args.to: {like: '*@rival.example'}}"), {}),
        (rule("unless: {args.file: {like: '*.txt'}}"), {}),
        (rule("when: {args.lines.quantity: {ge: 5, le: 5}, args.extra.a: 1, args.speed: fast}"), KNOWN),
        (rule("when: {args.anything: 1}"), {"a": {"order": ORDER, "other": None}}),
        ("handoffs: [{to: b, from: a, lend: {actions: x}}]\nagents: {a: {can: x}}", {}),
    ],
)
def test_no_warning(body, known):
    assert warnings(charter(body), known) == []


def test_the_template_is_clean():
    assert warnings(Charter.load(Path(xybern.charter.__file__).with_name("templates") / "starter.yaml"), {}) == []
