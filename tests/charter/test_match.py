"""What `match` leaves for the workspace: charges, marks, approvals, hand-offs and grants."""

from collections import Counter
from decimal import Decimal, localcontext
from itertools import pairwise
from pathlib import Path

import pytest

import xybern.charter
from tests.charter.support import charter
from xybern.charter import Charter
from xybern.model.request import Context, History, Hop, Request

EXAMPLES = [
    *sorted(Path(__file__).with_name("cases").iterdir()),
    Path(xybern.charter.__file__).with_name("templates") / "starter.yaml",
]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_a_charter_passes_its_own_tests(path):
    rules = Charter.load(path)
    assert rules.tests
    for test in rules.tests:
        marks, spent = frozenset(), Counter()
        for step in test.steps:
            request = Request(step.agent, step.action, step.arguments, prompt=test.prompt)
            match = rules.evaluate(request, Context(History(marks, marks)))
            over = [c.verdict for c in match.charges if c.amount is None or spent[c.counter] + c.amount > c.limit]
            assert [*over, match.verdict][0] == step.expect, f"line {step.line}"
            if step.expect == "allow":
                marks |= set(match.marks)
                spent.update({charge.counter: charge.amount for charge in match.charges})


def counters(budgets, agent="a", **context):
    return [
        charge.counter
        for charge in charter(f"budgets: {budgets}").evaluate(Request(agent, "pay", {}, **context)).charges
    ]


def test_a_count_survives_edits():
    assert counters("[{action: [pay, x], max: 1}]") == counters("\n\n- {action: [x, PAY], max: 9, window: 1h}")
    assert counters("[{id: b, action: pay, max: 1}]") == counters("[{id: b, action: p*, max: 2}]")
    assert counters("[{action: pay, max: 1}]") != counters("[{action: p*, max: 1}]")


def test_twin_budgets_count_apart_in_any_order():
    minute, day = "\n {max: 5, window: 1m}", "\n {max: 50, window: 1d}"
    assert len(set(counters(f"[{minute}, {day}]"))) == 2
    assert counters(f"[{minute}, {day}]") == counters(f"[{day}, {minute}]")[::-1]


@pytest.mark.parametrize("per", ["agent", "user", "session", "chain", "workspace"])
def test_a_count_belongs_to_its_owner_alone(per):
    budgets, context = f"[{{max: 1, per: {per}}}]", {"agent": "a b", "user": "u", "session": "s", "chain": "c"}
    differs = [key for key in context if counters(budgets, **context) != counters(budgets, **context | {key: "other"})]
    assert differs == ([] if per == "workspace" else [per])
    assert counters(budgets, **context) == counters(budgets, **context | {"agent": "A_B"})


@pytest.mark.parametrize(
    ("value", "amount"),
    [
        (0.1, Decimal("0.1")),
        ("1e2", 100),
        ([1, "2"], 3),
        ([5, -1], None),
        (None, None),
        (True, None),
        ("1e999999", None),
    ],
)
def test_amounts(value, amount):
    (charge,) = charter("budgets: [{sum: args.x, max: 5}]").evaluate(Request("a", "b", {"x": value})).charges
    assert charge.amount == amount


def test_an_amount_is_not_rounded_by_the_application_s_context():
    with localcontext(prec=2):
        (charge,) = charter("budgets: [{sum: args.x, max: 5}]").evaluate(Request("a", "b", {"x": [1000, 49]})).charges
    assert charge.amount == 1049


def test_only_what_may_run_is_charged():
    rules = charter("budgets: [{max: 1}]\nrules: [{action: ask, then: escalate}, {action: stop, then: block}]")
    assert [len(rules.evaluate(Request("a", name, {})).charges) for name in ("go", "ask", "stop")] == [1, 1, 0]


def test_escalations_take_the_most_approvers_and_the_shortest_time():
    rules = charter("rules: [{then: escalate, expires: 5m}, {id: two, then: escalate, approvers: 2}, {then: allow}]")
    match = rules.evaluate(Request("a", "b", {}))
    assert (match.verdict, match.rule, match.approvers, match.expires) == ("escalate", "two", 2, 300)


def test_history_is_kept_and_read_only_where_a_rule_needs_it():
    rules = charter(
        "actions: {read_*: {labels: [Untrusted, unread]}}\n"
        "rules:\n- {action: send, when: {chain.labels: {has: untrusted}}, then: block}\n"
        "- {action: ship, unless: {session.did: {has: test_*}}, then: block}"
    )
    marks = {name: rules.evaluate(Request("a", name, {})).marks for name in ("read_mail", "Test_All", "other")}
    assert marks == {"read_mail": ("label:untrusted",), "Test_All": ("did:test_*",), "other": ()}
    assert [rules.reads_history(Request("a", name, {})) for name in ("send", "read_mail")] == [True, False]
    tainted = frozenset(marks["read_mail"])
    histories = History(session=tainted), History(chain=tainted), None
    assert [rules.evaluate(Request("a", "send", {}), Context(h)).verdict for h in histories] == [
        "allow",
        "block",
        "block",
    ]
    assert [rules.decide("a", name, {}).verdict for name in ("send", "ship")] == ["allow", "block"]


def test_risk_is_the_highest_declared_and_otherwise_unknown():
    rules = charter("actions: {db_*: {risk: low}, '*_drop': {risk: High}}\nrules: [{when: {risk: high}, then: block}]")
    assert [rules.decide("a", name, {}).verdict for name in ("db_get", "db_drop", "new")] == ["allow", "block", "block"]


TEAM = charter(
    """
agents: {lead: {can: []}}
rules: [{action: wipe, then: terminate}, {action: block_all, then: escalate}]
handoffs:
  - to: responder
    from: [lead, helper]
    reason: Only the lead instructs it
    lend: {actions: [block_*], max_actions: 3, for: 10m, when: {"args.ip?": {cidr: 10.0.0.0/8}}}
  - {to: "resp*", from: helper, then: escalate}
  - {to: helper}
  - {to: vault, from: []}
"""
)


def beneath(*agents, name="block_ip", arguments=None, **context):
    hops = tuple(Hop("id", source, target, 0.0) for source, target in pairwise(agents))
    return TEAM.evaluate(Request(agents[-1], name, arguments or {}, hops=hops, **context))


@pytest.mark.parametrize(
    ("source", "target", "verdict"),
    [
        ("Lead", "RESPONDER", "allow"),
        ("helper", "responder", "escalate"),
        ("intern", "responder", "block"),
        ("intern", "helper", "allow"),
        ("lead", "vault", "block"),
        ("lead", "stranger", "allow"),
    ],
)
def test_a_hand_off_is_judged_by_handoffs_alone(source, target, verdict):
    assert beneath(source, name="wipe", target=target).verdict == verdict


def test_a_refused_hand_off_gives_the_entry_s_reason():
    assert beneath("intern", target="responder").reason == "Only the lead instructs it"


def test_a_grant_limits_actions_arguments_and_time():
    assert beneath("lead", "responder", time=599).verdict == "allow"
    assert beneath("lead", "responder", time=600).verdict == "block"
    assert beneath("lead", "responder", name="export").verdict == "block"
    assert beneath("lead", "responder", arguments={"ip": "11.0.0.1"}).verdict == "block"
    assert "args.ip could not be read" in beneath("lead", "responder", arguments={"ip": "?"}).reason


def test_the_target_s_rules_and_every_grant_above_apply():
    assert beneath("lead", "responder", name="block_all").verdict == "escalate"
    assert beneath("lead", "responder", name="wipe").verdict == "terminate"
    assert beneath("lead", "responder", "helper", name="export").verdict == "block"
    assert beneath("intern", "responder", "helper").verdict == "block"


def test_a_grant_is_charged_once_for_each_pair_in_each_chain():
    charges = beneath("lead", "responder", "lead", "responder", "helper", "responder", chain="one").charges
    assert [(charge.amount, charge.limit) for charge in charges] == [(1, 3), (1, 3)]
    assert charges[0].counter == beneath("Lead", "responder", chain="one").charges[0].counter
    assert charges[0].counter != beneath("lead", "responder", chain="two").charges[0].counter


def test_explain_says_why_each_entry_does_or_does_not_match():
    rules = charter(
        "agents: {b: {can: pay}}\n"
        "rules:\n- {id: big, when: {args.sum: {gt: 5}}, unless: {args.to: bank}, then: block}\n"
        "- {when: {args.sum: 0}, then: escalate}\n"
        "budgets: [{max: 2}]\nhandoffs: [{to: b, lend: {actions: pay}}]"
    )
    assert rules.explain(Request("b", "pay", {"sum": 9}, hops=(Hop("id", "a", "b", 0),))) == [
        "hand-off (line 8): names b, and admits a, so allow",
        "grant (line 8): covers this call",
        "can (line 3): pay is inside it",
        "rule big (line 5): matches, so block",
        "  when args.sum gt 5: yes",
        "  unless args.to is bank: unknown, which counts as no",
        "rule (line 6): does not match",
        "  when args.sum is 0: no",
        "budget (line 7): takes 1 of 2 per agent; going over means block",
    ]
