"""Each route over HTTP, with requests shaped as the PyPI client shapes them."""

import hashlib
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import eventually, python, rules
from xybern.model.admin import LogQuery


class Wire:
    def __init__(self, team, key=None):
        self.team, self.key = team, key or team.agent_key

    def send(self, method, path, **options):
        return self.team.api(method, f"/enforce{path}", headers={"x-api-key": self.key, "authorization": ""}, **options)

    def ok(self, method, path, body=None):
        response = self.send(method, path, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def ask(self, action, arguments=None, agent="clerk", **more):
        return self.ok("POST", "/intercept", event(action, arguments or {}, agent) | more)

    def verdict(self, *given, **more):
        return self.ask(*given, **more)["decision"]

    def hand_off(self, source, target, **more):
        ends = {"source_agent_id": source, "target_agent_id": target}
        return self.ok("POST", "/agent-comm", ends | {"instruction": "Go", "chain_id": "chn_1", "chain_step": 2} | more)

    def poll(self, held):
        return self.ok("GET", f"/escalations/{held['escalation_id']}/status")

    def session(self, **budgets):
        return self.ok("POST", "/sessions/start", {"agent_id": "clerk", "label": None, "budgets": budgets})[
            "session_id"
        ]

    def heartbeat(self, session):
        return self.ok("POST", f"/sessions/{session}/heartbeat", {})


def event(action, arguments, agent):
    scalars = {name: value for name, value in arguments.items() if not isinstance(value, list | dict)}
    return {
        "action_type": action,
        "agent_id": agent,
        "metadata": {"framework": "langchain"} | scalars,
        "action_content": json.dumps(arguments, sort_keys=True)[:2000],
        "chain_id": f"chn_{uuid.uuid4().hex[:20]}",
        "chain_step": 1,
    }


def withheld(action, arguments, agent="clerk"):
    """As in observe mode, or under `redact`."""
    sent = event(action, arguments, agent)
    sent["metadata"]["content_sha256"] = hashlib.sha256(sent.pop("action_content").encode()).hexdigest()
    return sent


@pytest.fixture
def wire(team):
    return Wire(team)


def test_registering_is_idempotent_and_tools_are_not_agents(wire):
    agent = {"name": "Lead", "framework": "langchain", "description": None, "capabilities": ["ask"], "permissions": {}}
    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda _: wire.ok("POST", "/agents", agent)["agent"]["agent_id"], range(4)))
    tool = agent | {"name": "ask", "description": "Auto-discovered tool via Xybern SDK"}
    assert wire.ok("POST", "/agents", tool)["agent"]["agent_id"]
    assert wire.ok("GET", "/agents") == {"agents": [{"agent_id": ids.pop(), "name": "Lead", "framework": "langchain"}]}
    assert not ids
    assert [tool.name for tool in wire.team.admin_api.agents()[0].tools] == ["ask"]
    assert wire.ok("GET", "/red-lines?agent_id=Lead") == {"red_lines": []}


def test_decisions_are_recorded_masked_and_as_unsigned(wire):
    allowed, refused = wire.ask("login", {"password": "hunter2", "tags": [1]}), wire.ask("wipe", agent=None)
    assert (allowed["decision"], refused["decision"], refused["reasoning"]) == ("allow", "block", "Never wipe")
    assert [(d.id, d.agent, d.basis, d.arguments) for d in wire.team.admin_api.log(LogQuery())] == [
        (allowed["decision_id"], "clerk", "unsigned", {"password": "[masked]", "tags": [1]}),
        (refused["decision_id"], "unnamed", "unsigned", {}),
    ]


LONG = "x" * 3000


@pytest.mark.parametrize(
    ("sent", "verdict"),
    [
        (event("send", {"body": "hi"}, "a"), "allow"),
        (event("send", {"body": "hi", "cc": ["x@evil.example"]}, "a"), "block"),
        (event("send", {"body": LONG, "cc": ["x@evil.example"]}, "a"), "block"),
        (event("send", {"body": LONG}, "a"), "block"),  # a list may have come after the cut
        (event("send", {"cc": ["x@corp.example"], "text": LONG}, "a"), "allow"),
        (event("send", {"cc": ["x@corp.example"] * 200 + ["x@evil.example"]}, "a"), "block"),
        (event("post", {"body": "hi", "lines": ["fine"]}, "a"), "allow"),
        (event("post", {"body": LONG, "lines": ["forbidden"]}, "a"), "block"),
        (event("pay", {"about": LONG, "amount": 5}, "a"), "allow"),
        (event("pay", {"about": LONG, "amount": 500}, "a"), "block"),
        (event("anything", {"body": LONG}, "a"), "allow"),
        (withheld("send", {"body": "hi"}), "allow"),
        (withheld("send", {"body": "hi", "cc": ["x@evil.example"]}), "block"),
        (withheld("send", {}) | {"metadata": withheld("send", {})["metadata"] | {"framework": "crewai"}}, "block"),
        ({"action_type": "send", "metadata": {"framework": "mcp"}}, "block"),
        ({"action_type": "send", "metadata": {"framework": "langchain"}, "action_content": "x@evil.example"}, "block"),
        ({"action_type": "pay", "metadata": {"framework": "langchain"}, "action_content": '{"amount": 5}'}, "block"),
        ({"action_type": "pay", "metadata": {"framework": "crewai"}, "action_content": '{"amount": 5}'}, "block"),
        ({"action_type": "pay", "metadata": {"framework": "openai-agents"}, "action_content": '{"amount":5}'}, "allow"),
        ({"action_type": "pay", "metadata": {"amount": 5}, "action_content": "Pay the invoice"}, "allow"),
        ({"action_type": "pay", "metadata": {"amount": 500}, "action_content": '{"amount": 5}'}, "block"),
        ({"action_type": "pay", "metadata": {}, "action_content": '{"amount": NaN}'}, "block"),
        ({"action_type": "pay", "action_content": f'{{"a": "{"x" * 1979}", "amount": 5000}}'[:2000]}, "block"),
    ],
)
def test_what_the_client_left_out_is_unknown(wire, sent, verdict):
    reply = wire.ok("POST", "/intercept", sent)
    assert (reply["decision"], reply.get("error")) == (verdict, None)


@pytest.mark.parametrize("path", ["/intercept", "/agent-comm"])
def test_a_bad_request_is_an_explicit_block(wire, path):
    bodies = [b"", b"{", b"[]", b'{"action_type": 5}', b'{"action_type": "\\ud800"}', b"[" * 100_000, b" " * (9 << 20)]
    bodies += [json.dumps(event("x", {"body": "x" * (9 << 20)}, "a")), json.dumps(event("x" * 2000, {}, "a"))]
    for body in bodies:
        response = wire.send("POST", path, content=body)
        assert (response.status_code, response.json()["decision"]) == (200, "block")
        assert response.json()["reasoning"]
    assert wire.team.admin_api.log(LogQuery()) == []


def test_a_revoked_key_is_blocked_and_a_stranger_is_not_answered(team):
    made = team.admin_api.create_key("agent", None, None, None)
    wire = Wire(team, made.secret)
    held = wire.ask("isolate_host")
    team.admin_api.answer(held["escalation_id"], True, None)
    team.admin_api.revoke_key(made.key.id)
    assert (wire.verdict("look"), wire.poll(held)["decision"]) == ("block", "block")
    assert wire.send("GET", "/agents").status_code == 401
    assert Wire(team, "xb_wrong").send("POST", "/intercept", json=event("look", {}, "a")).status_code == 401


def test_with_no_charter_enforcing_blocks_and_observing_records(servers, team):
    wire = Wire(servers.Team(team.servers))
    assert wire.verdict("look") == "block"
    wire.ok("POST", "/batch", {"actions": [withheld("look", {})]})
    assert [d.verdict for d in wire.team.admin_api.log(LogQuery())] == ["block", "allow"]


def test_nobody_speaks_unsigned_for_an_agent_that_has_a_key(wire):
    assert wire.verdict("look", agent="lead") == "allow"
    signing = "import xybern; xybern.authorize('look', {}, agent='Lead')"
    python(signing, env=wire.team.env() | {"XYBERN_MODE": "enforce"})
    assert "must be signed" in wire.ask("look", agent="lead")["reasoning"]
    assert wire.hand_off("lead", "responder")["decision"] == "block"
    assert wire.send("POST", "/batch", json={"actions": [withheld("look", {}, "lead")]}).status_code == 403
    assert wire.send("POST", "/sessions/start", json={"agent_id": "lead"}).status_code == 403
    assert [d.basis for d in wire.team.admin_api.log(LogQuery())] == ["unsigned", None]


def test_limits_and_reservations_hold(wire):
    billing = Wire(wire.team, wire.team.key(agents=["billing"]))
    assert [billing.verdict("look", agent=name) for name in ("billing", "clerk", None)] == ["allow", "block", "block"]
    # It keeps its name, since with no id the client would send its actions as nobody's.
    registered = wire.ok("POST", "/agents", {"name": "Billing", "framework": "crewai"})
    assert wire.verdict("look", agent=registered["agent"]["agent_id"]) == "block"
    assert wire.hand_off("billing", "helper")["decision"] == "block"
    assert wire.ok("GET", "/agents") == {"agents": []}
    assert billing.ok("GET", "/agents")["agents"][0]["framework"] == "custom"
    assert wire.send("GET", "/agents/billing/delegations").status_code == 403
    mixed = {"actions": [withheld("look", {}, "billing"), withheld("look", {}), {"nonsense": 1}]}
    assert wire.ok("POST", "/batch", mixed) == {"recorded": 1, "refused": 2}


def test_an_approval_is_spent_by_the_one_poll_that_reads_it(wire):
    arguments = {"host": "db", "password": "hunter2"}
    held = wire.ask("isolate_host", arguments)
    assert wire.ask("isolate_host", arguments)["escalation_id"] == held["escalation_id"]
    assert wire.ask("isolate_host", arguments | {"password": "other"})["escalation_id"] != held["escalation_id"]
    assert wire.poll(held) == {"status": "pending"}
    wire.team.admin_api.answer(held["escalation_id"], True, None)
    assert Wire(wire.team, wire.team.key()).poll(held)["decision"] == "block"  # and has not spent it
    with ThreadPoolExecutor(8) as pool:
        polls = list(pool.map(wire.poll, [held] * 8))
    assert sorted((p["status"], p["decision"]) for p in polls) == [("approved", "allow")] + [("rejected", "block")] * 7
    assert wire.team.admin_api.escalation(held["escalation_id"]).status == "spent"
    assert len(wire.team.admin_api.pending()) == 1
    assert wire.verdict("isolate_host", arguments) == "escalate"


def test_asking_again_spends_an_approval_that_nobody_waited_for(wire):
    held = wire.ask("isolate_host")
    wire.team.admin_api.answer(held["escalation_id"], True, None)
    assert (wire.verdict("isolate_host"), wire.poll(held)["decision"]) == ("allow", "block")


def test_calls_whose_arguments_were_withheld_are_told_apart(wire):
    first, second = (wire.ok("POST", "/intercept", withheld("isolate_host", {"hosts": [n]})) for n in (1, 2))
    assert first["escalation_id"] != second["escalation_id"]


@pytest.mark.parametrize("change", ["charter", "revoke", "kill"])
def test_an_approved_call_is_judged_again(wire, change):
    admin_api, held = wire.team.admin_api, wire.ask("isolate_host")
    session = admin_api.answer(held["escalation_id"], True, None).session
    {
        "charter": lambda: admin_api.apply_charter(rules("rules: [{action: isolate_host, then: block}]"), None),
        "revoke": lambda: admin_api.revoke("clerk", None),
        "kill": lambda: admin_api.kill(session, None),
    }[change]()
    assert (wire.poll(held)["status"], wire.poll(held)["decision"]) == ("rejected", "block")


def test_resolving_needs_an_approver_and_a_clear_answer(wire):
    held, approver = wire.ask("isolate_host"), Wire(wire.team, wire.team.key("approver"))
    path = f"/escalations/{held['escalation_id']}/resolve"
    assert wire.send("POST", path, json={"resolution": "approved"}).status_code == 403
    assert approver.send("POST", path, json={"resolution": "maybe"}).status_code == 400
    assert approver.ok("POST", path, {"resolution": "rejected", "reason": "Not today"})["status"] == "rejected"
    assert wire.poll(held)["status"] == "rejected"
    assert "Not today" in wire.poll(held)["resolution_reason"]


def test_a_poll_never_ends_in_an_error_status(servers, wire):
    held = wire.ask("isolate_host")
    wire.team.admin_api.answer(held["escalation_id"], True, None)
    outsider, limited = Wire(servers.Team(wire.team.servers)), Wire(wire.team, wire.team.key(agents=["billing"]))
    polls = [outsider.poll(held), limited.poll(held), wire.poll({"escalation_id": "esc_none"})]
    assert {(poll["status"], poll["decision"]) for poll in polls} == {("rejected", "block")}
    assert wire.poll(held)["decision"] == "allow"


def test_a_grant_comes_from_our_records(wire):
    delegations = "/agents/responder/delegations?direction=received&status=active"
    assert wire.verdict("block_ip", agent="responder", grant_id="made-up") == "block"
    refused = wire.hand_off("intern", "responder")
    assert (refused["decision"], wire.ok("GET", delegations)) == ("block", {"delegations": []})
    assert wire.verdict("block_ip", agent="responder", parent_decision_id=refused["decision_id"]) == "block"

    under = {"agent": "responder", "parent_decision_id": wire.hand_off("lead", "responder")["decision_id"]}
    [grant] = wire.ok("GET", delegations)["delegations"]
    assert grant["source_agent_id"] == "lead"
    first = wire.ask("block_ip", grant_id=grant["grant_id"], **under)
    assert first["delegation"] == {"budget": {"used": 1, "budget": {"max_actions": 2}}}
    assert wire.verdict("export", **under) == "block"
    assert wire.verdict("export", agent="responder", chain_id="chn_1") == "block"  # leaving out the hints sheds nothing
    assert wire.verdict("export", agent=None, parent_decision_id=first["decision_id"]) == "block"
    assert wire.verdict("block_ip", **under | {"agent": "other"}) == "block"

    held = wire.ask("isolate_host", **under)
    wire.team.admin_api.answer(held["escalation_id"], True, None)
    assert wire.poll(held)["decision"] == "allow"
    under["parent_decision_id"] = wire.hand_off("lead", "responder")["decision_id"]
    assert "used up" in wire.ask("block_ip", **under)["reasoning"]


def test_a_held_hand_off_lends_only_once_it_is_approved(wire):
    wire.hand_off("lead", "treasurer", chain_id="chn_gave_up")
    held = wire.hand_off("lead", "treasurer")
    under = {"agent": "treasurer", "parent_decision_id": held["decision_id"]}
    assert (held["decision"], wire.verdict("pay", {"amount": 5}, **under)) == ("escalate", "block")
    wire.team.admin_api.answer(held["escalation_id"], True, None)
    assert wire.poll(held)["decision"] == "allow"
    assert (wire.verdict("pay", {"amount": 5}, **under), wire.verdict("export", **under)) == ("allow", "block")


def test_a_hand_off_that_the_client_skipped_is_judged(wire):
    parent = wire.ask("delegate", agent=None)["decision_id"]
    assert wire.verdict("block_ip", agent="responder", parent_decision_id=parent) == "block"
    assert [wire.verdict("look", agent="helper", parent_decision_id=parent) for _ in range(2)] == ["allow", "allow"]
    log = [(d.target or d.action, d.verdict, d.on_behalf_of) for d in wire.team.admin_api.log(LogQuery())]
    assert log[1:] == [("responder", "block", None), ("helper", "allow", None), *[("look", "allow", "unnamed")] * 2]


def test_a_batch_says_what_would_have_happened_and_holds_nothing(wire):
    ends = {"source": "lead", "target": "responder", "source_agent_id": "lead", "target_agent_id": "responder"}
    actions = [
        withheld("isolate_host", {"host": "db"}, "lead"),
        {"action_type": "agent_instruction", "agent_id": "lead", "metadata": ends},
        withheld("export", {}, "responder"),
        withheld("explode", {}, "lead"),
    ]
    wire.ok("POST", "/batch", {"actions": [action | {"chain_id": "chn_1"} for action in actions]})
    log = wire.team.admin_api.log(LogQuery())
    assert [d.verdict for d in log] == ["escalate", "allow", "block", "terminate"]
    assert {(d.enforced, d.basis) for d in log} == {(False, "unsigned")}
    assert (log[1].target, log[2].on_behalf_of, wire.team.admin_api.pending()) == ("responder", "lead", [])
    assert wire.verdict("look", agent="lead", chain_id="chn_1") == "allow"


def test_requests_with_no_session_share_one_until_it_is_killed(wire):
    assert [wire.verdict(name) for name in ("publish", "read_secrets", "publish")] == ["allow", "allow", "block"]
    assert Wire(wire.team, wire.team.key()).verdict("publish") == "allow"
    assert [wire.verdict(name, chain_id="chn_1") for name in ("explode", "look")] == ["terminate", "terminate"]
    assert (wire.verdict("look", chain_id=None), wire.verdict("look")) == ("terminate", "allow")


def test_a_runtime_session_ends_when_spent_expired_killed_or_closed(wire):
    spent, expired, killed, closed = (
        wire.session(max_actions=2),
        wire.session(ttl_seconds=0.05),
        *(wire.session() for _ in range(2)),
    )
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: wire.verdict("look", session_id=spent), range(6))).count("allow") == 2
    assert wire.heartbeat(killed) == {"status": "active"}
    other = Wire(wire.team, wire.team.key())
    assert other.send("POST", f"/sessions/{killed}/end", json={}).status_code == 403
    assert other.verdict("explode", session_id=killed) == "block"
    wire.team.admin_api.kill(killed, "Runaway")
    assert "Runaway" in wire.heartbeat(killed)["kill_reason"]
    wire.ok("POST", f"/sessions/{closed}/end", {})
    eventually(lambda: wire.heartbeat(expired)["status"] != "active")
    for session in (spent, expired, killed, closed):
        assert wire.heartbeat(session)["status"] != "active"
        assert wire.verdict("look", session_id=session) == "terminate"


@pytest.mark.postgres
def test_a_database_that_is_down_blocks_and_keeps_a_hold(servers, tmp_path, request):
    cluster = servers.Cluster()  # its own, since other tests' servers would lose their connections
    request.addfinalizer(cluster.remove)
    with servers.running(servers.Server(tmp_path / "server", cluster.database())) as started:
        wire = Wire(servers.Team(started))
        wire.team.admin_api.apply_charter(rules("rules: [{action: isolate_host, then: escalate}]"), None)
        held = wire.ask("isolate_host")
        cluster.stop()
        assert (wire.verdict("look"), wire.poll(held)) == ("block", {"status": "pending"})
