"""Every way of deciding gives the verdicts of the slow evaluator, for calls in turn and at once."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from itertools import permutations

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec import Raw

import xybern
from tests.charter import oracle
from tests.charter.test_properties import charters, plain_tests
from tests.server.fixtures import POSTGRES
from tests.support import ALLOW_ALL, eventually
from xybern import Charter, auto
from xybern.gate.calls import ToolCall
from xybern.gate.gate import InterceptionPoint
from xybern.model.record import Record
from xybern.model.replay import PastCall
from xybern.runtime import connection
from xybern.util.steps import drive
from xybern.workspace.simulation.charter_tests import run_tests
from xybern.workspace.simulation.replay import replay

AGENT = "lead"
one_of = st.sampled_from
tools, restrictions = one_of(["read", "write_file"]), one_of(oracle.ORDER[1:])
on_history = st.fixed_dictionaries(
    {"action": tools, "then": restrictions, "side": one_of(["when", "unless"]), "did": tools}
)
budgets = st.fixed_dictionaries(
    {"action": tools, "max": st.integers(1, 7), "per": st.just("session"), "then": restrictions},
    optional={"sum": st.just("args.y")},
)
policies = st.fixed_dictionaries(
    {
        "plain": st.just({"default": "allow", "agents": {}, "rules": []}) | charters(plain_tests),
        "history": st.lists(on_history, max_size=2),
        "budgets": st.lists(budgets, max_size=1),
    }
)
arguments = st.fixed_dictionaries({"x": one_of(["a", "AB", 5, ["a", "b"]]), "y": one_of([1, 5, -3, "many"])})
sessions = st.lists(st.tuples(tools, arguments), min_size=1, max_size=5)

ONCE_A_SESSION = {
    "plain": {"default": "allow", "agents": {}, "rules": []},
    "history": [{"action": "write_file", "then": "block", "side": "when", "did": "write_file"}],
    "budgets": [],
}
FIVE_WRITES = [("write_file", {"x": "a", "y": 1})] * 5


def text_of(policy, **more):
    on_history = [
        {"action": rule["action"], "then": rule["then"], rule["side"]: {"session.did": {"has": rule["did"]}}}
        for rule in policy["history"]
    ]
    rules = policy["plain"]["rules"] + on_history
    return json.dumps({"charter": 1, **policy["plain"], "rules": rules, "budgets": policy["budgets"], **more})


def expected(policy, calls):
    """Give the verdicts of one session's calls, made in this order."""
    verdicts, did, used = [], set(), 0
    for action, given_arguments in calls:
        matching = [rule for rule in policy["history"] if (rule["did"] in did) == (rule["side"] == "when")]
        rules = policy["plain"]["rules"] + [{"action": rule["action"], "then": rule["then"]} for rule in matching]
        verdict, amount = oracle.verdict(policy["plain"] | {"rules": rules}, AGENT, action, given_arguments), 0
        for budget in policy["budgets"]:
            if budget["action"] == action and verdict in ("allow", "escalate"):
                amount = given_arguments["y"] if "sum" in budget else 1
                if amount in (-3, "many") or used + amount > budget["max"]:
                    verdict = max(verdict, budget["then"], key=oracle.ORDER.index)
        verdicts.append("terminate" if "terminate" in verdicts else verdict)
        if verdicts[-1] == "allow":
            did, used = did | {action}, used + amount
    return verdicts


def verdict_of(action, given_arguments):
    """A call is allowed only if its tool really ran."""
    ran = []
    try:
        xybern.protected(action, agent=AGENT)(lambda **_: ran.append("allow"))(**given_arguments)
    except xybern.PolicyBlocked as refusal:
        assert not isinstance(refusal, xybern.XybernUnavailable)
        ran.append(refusal.decision.verdict)
    [verdict] = ran
    return verdict


@pytest.fixture(params=["embedded", "sqlite", POSTGRES])
def workspace(request, govern, servers, monkeypatch):
    if request.param != "embedded":
        team = servers.Team(request.getfixturevalue(f"{request.param}_servers"))
        monkeypatch.setenv("XYBERN_BASE_URL", team.url)
        monkeypatch.setenv("XYBERN_API_KEY", team.admin_key)
    return govern.admin_api


@pytest.mark.parametrize("way", [{}, {"decide": "edge"}, {"redact": True}], ids=["plain", "edge", "redacted"])
def test_a_gate_agrees_in_turn_and_at_once(workspace, way):
    workspace.apply_charter(ALLOW_ALL, None)
    auto.connect(mode="enforce", **way)
    active = connection.gate().policy

    @settings(max_examples=25)
    @given(policies, sessions)
    @example(ONCE_A_SESSION, FIVE_WRITES)
    def check(policy, calls):
        text = workspace.charter_text(workspace.apply_charter(text_of(policy), None).version)
        eventually(lambda: active.reload() or (active.charter and active.charter.text == text))
        with xybern.session():
            assert [verdict_of(*call) for call in calls] == expected(policy, calls)

        together = threading.Barrier(len(calls))
        with xybern.session(), ThreadPoolExecutor(len(calls)) as pool:
            verdicts = list(pool.map(lambda call: (together.wait(), verdict_of(*call))[1], calls))
        orders = permutations(range(len(calls)))
        assert any(expected(policy, [calls[i] for i in order]) == [verdicts[i] for i in order] for order in orders)

    check()


@pytest.mark.parametrize("way", [{}, {"decide": "edge"}, {"redact": True}], ids=["plain", "edge", "redacted"])
def test_a_gate_and_replay_know_a_tools_server(workspace, way):
    text = ALLOW_ALL + "\nrules: [{server: billing, then: %s}]"
    workspace.apply_charter(text % "block", None)
    auto.connect(mode="enforce", **way)
    gate, allowed = connection.gate(), []
    for server in ("billing", "notes", None, "", "x" * 1000):
        with suppress(xybern.PolicyBlocked):
            drive(gate.admit(InterceptionPoint(lambda call: call), (ToolCall("void", {}, server=server),), {}))
            allowed.append(server)
    assert allowed == ["notes", None]
    xybern.flush()
    replayed = workspace.replay(text % "escalate", None)
    assert (replayed.changed, replayed.unchanged) == (3, 2)


@settings(max_examples=100)
@given(policies, sessions)
@example(ONCE_A_SESSION, FIVE_WRITES)
def test_a_charters_tests_replay_and_decide_agree(policy, calls):
    verdicts = expected(policy, calls)
    steps = [{"agent": AGENT, "action": action, "args": values, "expect": "allow"} for action, values in calls]
    charter = Charter.parse(text_of(policy, tests=[{"steps": steps}]))
    assert [result.decision.verdict for result in run_tests(charter)] == verdicts
    assert charter.decide(AGENT, *calls[0]).verdict == verdicts[0]

    def recorded(action, values):
        record = Record("rec_1", datetime.now(UTC), "action", AGENT, action, "allow", session="s", chain="c")
        return PastCall(record, Raw(json.dumps(values)), None)

    replayed = replay(charter, [recorded(*call) for call in calls])
    counts = sum(
        (Counter({change.now: change.count}) for change in replayed.changes), Counter(allow=replayed.unchanged)
    )
    assert +counts == Counter(verdicts)


words = one_of(["a1", "A1", "b2", "c3", 7])
records = st.fixed_dictionaries({"id": words, "note": words | words.map("see {} now".format)})
results = st.lists(records, max_size=2).flatmap(lambda found: one_of([found, json.dumps(found), repr(found), None]))
turns = st.lists(st.tuples(tools, words, results), min_size=1, max_size=6)
on_results = st.fixed_dictionaries(
    {"test": one_of(["from", "from_text", "where"]), "of": tools, "side": one_of(["when", "unless"])}
)


def rule_on_results(test, of, side):
    condition = {f"returned.{of}": {"where": {"id": {"ref": "args.x"}}}} if test == "where" else {"args.x": {test: of}}
    return {"action": "write_file", "then": "block", side: condition}


def expected_of_turns(rule, calls):
    """A result of None stands for a call that fails."""
    verdicts, answered = [], []
    for action, value, result in calls:
        holds = oracle.of_results(rule["test"], rule["of"], value, answered)
        is_blocked = action == "write_file" and (holds is None or holds == (rule["side"] == "when"))
        verdicts.append("block" if is_blocked else "allow")
        if not is_blocked and result is not None:
            answered.append((action, value, result))
    return verdicts


def verdict_of_turn(action, value, result):
    ran = []

    def body(x):
        ran.append("allow")
        if result is None:
            raise LookupError
        return result

    try:
        xybern.protected(action, agent=AGENT)(body)(value)
    except xybern.PolicyBlocked as refusal:
        ran.append(refusal.decision.verdict)
    except LookupError:
        pass
    [verdict] = ran
    return verdict


@pytest.mark.parametrize("way", [{}, {"decide": "edge"}, {"redact": True}], ids=["plain", "edge", "redacted"])
def test_a_gate_and_a_charters_tests_agree_on_what_tools_returned(workspace, way):
    workspace.apply_charter(ALLOW_ALL, None)
    auto.connect(mode="enforce", **way)
    active = connection.gate().policy

    @settings(max_examples=12)
    @given(on_results, turns)
    @example({"test": "where", "of": "read", "side": "unless"}, [("read", 7, [{"id": 7}]), ("write_file", 7, [])])
    @example({"test": "from", "of": "read", "side": "unless"}, [("read", 7, [{"id": "a1"}]), ("write_file", "A1", [])])
    def check(rule, calls):
        steps = [
            {"action": action, "args": {"x": value}, "expect": "allow", "error" if result is None else "result": result}
            for action, value, result in calls
        ]
        text = json.dumps(
            {"charter": 1, "default": "allow", "rules": [rule_on_results(**rule)], "tests": [{"steps": steps}]}
        )
        verdicts = expected_of_turns(rule, calls)
        assert [result.decision.verdict for result in run_tests(Charter.parse(text))] == verdicts
        text = workspace.charter_text(workspace.apply_charter(text, None).version)
        eventually(lambda: active.reload() or (active.charter and active.charter.text == text))
        with xybern.session():
            assert [verdict_of_turn(*call) for call in calls] == verdicts

    check()


@pytest.mark.parametrize("way", [{}, {"decide": "edge"}, {"redact": True}], ids=["plain", "edge", "redacted"])
def test_an_approver_is_told_where_a_value_came_from(workspace, way):
    workspace.apply_charter(ALLOW_ALL + "rules: [{action: pay, unless: {args.x: {from: find}}, then: escalate}]", None)
    auto.connect(mode="enforce", escalation_wait=0, **way)
    with xybern.session(prompt="Pay"):
        verdict_of_turn("read", 1, "Pay A1 now")
        with pytest.raises(xybern.PolicyEscalated) as held:
            xybern.authorize("pay", {"x": "A1"})
    [sentence] = workspace.escalation(held.value.escalation_id).origins
    assert sentence.endswith(" appears only in the text that read returned in step 1.")
