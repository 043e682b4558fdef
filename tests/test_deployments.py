"""One suite for every place that a workspace can be: embedded, a server on SQLite, and two on PostgreSQL."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from msgspec.structs import replace

import xybern
from tests.server.fixtures import POSTGRES
from tests.support import eventually, listed, python, rules
from tests.support import xybern as cli
from xybern import auto
from xybern.adapters._core.resuming import BOOKMARK, bookmark, recall
from xybern.adapters.toolkit.runs import ChainState
from xybern.gate.calls import AgentRun
from xybern.gate.context import SCOPE, Scope
from xybern.gate.gate import InterceptionPoint
from xybern.gate.instrument.wrappers import guarded
from xybern.model.admin import Conflict, LogQuery, NotFound
from xybern.runtime import connection

HOLD = rules("rules: [{action: isolate, then: escalate, reason: Needs a person}]")
GRANT = rules("handoffs: [{to: responder, from: [lead], lend: {actions: [block_ip], max_actions: 2}}]")


class Place:
    """Connects this process to the workspace. Commands and other processes reach it too, by the last server."""

    def __init__(self, govern, team, monkeypatch):
        self.team, self._govern, self.ran = team, govern, []
        if team is not None:
            monkeypatch.setenv("XYBERN_BASE_URL", team.servers[-1].url)
            monkeypatch.setenv("XYBERN_API_KEY", team.admin_key)

    def __call__(self, charter, mode="enforce", **options):
        self.admin_api.apply_charter(charter, None)
        server = {"base_url": self.team.url, "api_key": self.team.agent_key} if self.team else {}
        auto.connect(mode=mode, **server, **options)

    @property
    def admin_api(self):
        return self._govern.admin_api

    def log(self, count, **filters):
        return eventually(lambda: len(found := self.admin_api.log(LogQuery(**filters))) >= count and found)

    def held(self, count=1):
        return self._govern.held(count)

    def tool(self, name, agent=None):
        @xybern.protected(name, agent=agent)
        def tool(**arguments):
            self.ran.append((name, arguments))

        return tool


@pytest.fixture(params=["embedded", "sqlite", POSTGRES])
def place(request, govern, servers, monkeypatch):
    team = None if request.param == "embedded" else servers.Team(request.getfixturevalue(f"{request.param}_servers"))
    return Place(govern, team, monkeypatch)


@pytest.fixture(params=[{}, {"decide": "edge"}, {"redact": True}], ids=["plain", "edge", "redacted"])
def way(request):
    return request.param


def as_agent(name, function):
    return guarded(function, InterceptionPoint(lambda: AgentRun(name)))


def test_what_is_refused_does_not_run_and_everything_is_recorded_once(place, way):
    place(rules("rules: [{id: small, action: pay, when: {args.amount: {gt: 100}}, then: block}]"), **way)
    pay = place.tool("pay", "billing")
    pay(amount=5)
    with pytest.raises(xybern.PolicyBlocked) as refused:
        pay(amount="1e6")

    assert place.ran == [("pay", {"amount": 5})] and refused.value.decision.rule == "small"
    eventually(lambda: place.log(2)[0].outcome)
    assert [(d.agent, d.verdict, d.outcome) for d in place.log(2)] == [
        ("billing", "allow", "ran"),
        ("billing", "block", None),
    ]
    [agent] = eventually(lambda: [agent for agent in place.admin_api.agents() if agent.tools])
    assert (agent.name, agent.tools[0].name, len(agent.credentials)) == ("billing", "pay", 1)


def test_observing_refuses_nothing_and_says_what_would_have_happened(place):
    place(HOLD + "\nbudgets: [{action: pay, max: 1}]\n", mode="observe")
    for name in ("isolate", "pay", "pay"):
        place.tool(name)()
    assert len(place.ran) == 3 and place.admin_api.pending() == []
    assert [(d.verdict, d.enforced) for d in place.log(3)] == [("escalate", False), ("allow", False), ("block", False)]


def test_credentials_are_judged_whole_and_kept_masked(place):
    place(rules("rules: [{when: {args.password: {is: hunter2-hunter2}}, then: block}]"))
    with pytest.raises(xybern.PolicyBlocked):
        place.tool("sign_in")(password="hunter2-hunter2")
    place.tool("sign_in")(password="another-secret")
    assert [d.arguments for d in place.log(2)] == [{"password": "[masked]"}] * 2


def test_odd_names_and_values_are_kept_as_they_are(place):
    place(rules("budgets: [{max: 5, per: user}]"))
    name, text = "a\0b\uffff0 ü'?%s", "\0\U0001f600" + "x" * 900_000
    with xybern.session(user=name) as session:
        xybern.authorize(name, {"text": text, "nan": float("nan"), "big": 1 << 200}, agent=name)
    [found] = place.log(1, agent=name, session=session.id)
    assert (found.agent, found.action, found.user) == (name, name, name)
    assert found.arguments["text"] == text and found.arguments["big"] == 1 << 200
    assert [agent.name for agent in place.admin_api.agents()] == [name]


def test_paths_and_prompts_are_judged_where_the_tool_runs(place, way, tmp_path):
    (tmp_path / "work" / "out").symlink_to(tmp_path)
    charter = """
        rules:
          - {action: read, unless: {args.path: {under: .}}, then: block}
          - {action: mail, unless: {args.to: {in_prompt: true}}, then: block}
    """
    place(rules(charter), **way)
    with xybern.session("Write to ana@corp.example"):
        for name, arguments in [("read", {"path": "out/x"}), ("mail", {"to": "eve@corp.example"})]:
            with pytest.raises(xybern.PolicyBlocked):
                place.tool(name)(**arguments)
        place.tool("read")(path="notes.txt")
        place.tool("mail")(to="ana@corp.example")
    assert len(place.ran) == 2


def test_a_budget_is_exact_across_threads_and_processes(place, way):
    place(rules("budgets: [{action: pay, sum: args.amount, max: 100, per: workspace}]"), **way)
    program = """
        import xybern
        from xybern import auto
        auto.connect(mode="enforce", timeout=60)
        for _ in range(30):
            try:
                xybern.authorize("pay", {"amount": 2.5})
                print("ran")
            except xybern.PolicyBlocked:
                pass
    """

    def spend(_):
        with suppress(xybern.PolicyBlocked):
            place.tool("pay")(amount=2.5)

    with ThreadPoolExecutor(9) as pool:
        other = pool.submit(python, program)
        place.log(1)
        list(pool.map(spend, range(30)))
    assert len(place.ran) + other.result().stdout.count("ran") == 40


def test_what_a_session_did_while_observed_still_counts(place, way):
    charter = """
        actions: {read_inbox: {labels: [untrusted]}}
        rules: [{action: send, when: {session.labels: {has: untrusted}}, then: block}]
    """
    place(rules(charter), mode=None, **way)
    with xybern.session():
        place.tool("read_inbox")()
        assert xybern.authorize("send").verdict == "block"
        place.admin_api.set_mode("enforce")
        eventually(lambda: xybern.authorize("ping").enforced)
        with pytest.raises(xybern.PolicyBlocked):
            place.tool("send")()
    with xybern.session():
        place.tool("send")()
    assert [name for name, _ in place.ran] == ["read_inbox", "send"]


def test_a_grant_limits_what_is_done_under_it(place, way):
    place(GRANT, **way)
    refusals = []

    def respond():
        for name in ("export", "block_ip", "block_ip", "block_ip"):
            try:
                place.tool(name)()
            except xybern.PolicyBlocked as refusal:
                refusals.append(refusal.reason)

    as_agent("lead", as_agent("responder", respond))()
    with pytest.raises(xybern.PolicyBlocked):
        as_agent("intern", as_agent("responder", respond))()
    assert len(place.ran) == 2 and "only: block_ip" in refusals[0] and "used up" in refusals[1]
    assert {d.on_behalf_of for d in place.log(4, agent="responder")} == {"lead"}


def test_a_new_session_under_a_grant_stays_under_it(place):
    place(GRANT)

    def respond():
        with xybern.session(), pytest.raises(xybern.PolicyBlocked, match="only: block_ip"):
            as_agent("helper", place.tool("export"))()

    as_agent("lead", as_agent("responder", respond))()
    assert place.ran == []


def test_an_approval_is_bound_to_the_unmasked_arguments_and_spent_once(place, way):
    place(HOLD, **way)
    isolate = place.tool("isolate")
    with pytest.raises(xybern.PolicyEscalated) as held:
        isolate(token="first-secret")
    place.admin_api.answer(held.value.escalation_id, True, None)
    with pytest.raises(Conflict):
        place.admin_api.answer(held.value.escalation_id, False, None)

    with pytest.raises(xybern.PolicyEscalated):
        isolate(token="other-secret")
    isolate(token="first-secret")
    with pytest.raises(xybern.PolicyEscalated):
        isolate(token="first-secret")
    assert place.ran == [("isolate", {"token": "first-secret"})]


def test_a_rejection_stands_although_the_rules_loosen_during_the_wait(place, way):
    place(HOLD, escalation_wait=60, **way)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(place.tool("isolate"))
        [escalation] = place.held()
        place.admin_api.apply_charter(rules(""), None)
        place.admin_api.answer(escalation.id, False, "Not today")
        with pytest.raises(xybern.ApprovalRejected, match="Not today"):
            waiting.result()
    assert place.ran == []


def test_an_unanswered_hold_expires(place):
    place(rules("rules: [{then: escalate, expires: 1s}]"), escalation_wait=200)
    with pytest.raises(xybern.ApprovalRejected, match="expired"):
        place.tool("isolate")()


def test_many_held_calls_share_a_few_threads_and_each_gets_its_own_answer(place):
    place(HOLD, escalation_wait=200, timeout=100)
    before, ran = threading.active_count(), []

    @xybern.protected
    async def isolate(host):
        ran.append(host)

    def answer():
        held = place.held(120)
        assert threading.active_count() - before < 50
        admin_api = place.team.admin_api if place.team else place.admin_api
        for escalation in held:
            admin_api.answer(escalation.id, escalation.arguments["host"] % 2 == 0, None)

    async def main():
        calls = asyncio.gather(*map(isolate, range(120)), return_exceptions=True)
        await asyncio.to_thread(answer)
        return await calls

    results = asyncio.run(main())
    assert sorted(ran) == list(range(0, 120, 2))
    assert all(isinstance(result, xybern.ApprovalRejected) for result in results[1::2])


def test_a_kill_and_a_revocation_reach_a_running_process(place, way):
    place(rules(""), **way)

    def is_stopped(agent):
        try:
            xybern.authorize("ping", agent=agent)
        except xybern.SessionTerminated:
            return True

    with xybern.session() as session:
        assert not is_stopped("a")
        cli("kill", session.id)
        eventually(lambda: is_stopped("a"))
    place.admin_api.revoke("Team/B", None)
    eventually(lambda: is_stopped("team/b"))
    assert not is_stopped("a")
    place.admin_api.restore("team/b")
    eventually(lambda: not is_stopped("team/b"))


def test_a_rule_ends_its_session_and_withdraws_what_it_asked(place, way):
    place(rules("rules: [{action: isolate, then: escalate}, {action: wipe, then: terminate}]"), **way)
    with xybern.session():
        with pytest.raises(xybern.PolicyEscalated):
            place.tool("isolate")()
        for name in ("wipe", "ping"):
            with pytest.raises(xybern.SessionTerminated):
                place.tool(name)()
    assert place.ran == [] and place.admin_api.pending() == []


def test_the_gate_protects_itself_whatever_the_charter_says(place, home):
    place(rules(""))
    with pytest.raises(xybern.PolicyBlocked, match="Xybern's own files"):
        place.tool("read")(path=str(home / "credentials.json"))
    assert place.ran == []


def test_a_paused_run_finds_its_grants_again(place):
    place(GRANT)
    with xybern.session("Contain it") as session:
        as_agent("lead", as_agent("responder", place.tool("block_ip")))()
    trail = connection._wiring.backend.decision_point.trail(session.id)
    assert trail.prompt == "Contain it" and [hop.source for hop in trail.hops["responder"]] == ["lead"]


def test_recalled_handoffs_are_judged_again_and_a_bookmark_refills_nothing(place):
    def work():
        with pytest.raises(xybern.PolicyBlocked):
            place.tool("export_logs")()
        with suppress(xybern.PolicyBlocked):
            place.tool("block_ip")()
        return bookmark(SCOPE.get())[BOOKMARK]

    place(GRANT)
    turns = [("responder", ["lead"]), ("analyst", ["lead"]), ("clerk", ["responder", "analyst"])]
    after = [Scope("clerk", recall(turns, Scope())["clerk"])]
    mark = guarded(work, InterceptionPoint(lambda: AgentRun("clerk", after=after)))()
    for _ in range(2):
        mark = guarded(
            work, InterceptionPoint(lambda mark=mark: AgentRun("clerk", saved=Scope.restored(ChainState.read(mark))))
        )()
    assert place.ran == [("block_ip", {})] * 2
    passed = [(each.agent, each.target) for each in place.log(10) if each.target]
    assert passed == [("lead", "responder"), ("responder", "clerk"), ("lead", "analyst"), ("analyst", "clerk")]


def test_the_commands(place):
    place(HOLD)
    with pytest.raises(xybern.PolicyEscalated) as held:
        place.tool("isolate", "responder")(host="db")

    assert [row["arguments"] for row in listed("approvals", "list")] == [{"host": "db"}]
    cli("approvals", "approve", held.value.escalation_id)
    place.tool("isolate", "responder")(host="db")
    assert [row["verdict"] for row in listed("log", "--since", "1h")] == ["escalate", "allow"]
    assert cli("charter", "show").stdout == HOLD
    eventually(lambda: place.admin_api.status().processes)
    assert [process["mode"] for process in listed("status")[0]["processes"]] == ["enforce"]
    assert cli("approvals", "approve", "esc_none", check=False).returncode == 1
    with pytest.raises(NotFound):
        place.admin_api.charter_text(7)


def test_another_process_goes_on_under_a_hand_off_only_as_the_workspace_recorded_it(place, way):
    place(GRANT, **way)
    block_ip = place.tool("block_ip")

    def receive(written):
        guarded(as_agent("responder", block_ip), InterceptionPoint(lambda: AgentRun(None, received=written)))()

    send = guarded(lambda: SCOPE.get().carried(), InterceptionPoint(lambda: AgentRun("responder", is_remote=True)))
    with xybern.session(user="ana"):
        state = as_agent("lead", send)()
    receive(state.written())
    receive(replace(state, chain="chn_another", user="root").written())
    with pytest.raises(xybern.PolicyBlocked):
        receive(replace(state, chain="chn_another").written())
    with pytest.raises(xybern.PolicyBlocked, match="hand-off"):
        receive(state.written().replace(state.agent_hops[0].id, "rec_0"))
    assert len(place.ran) == 2
    assert {(d.user, d.on_behalf_of, d.chain) for d in place.log(3, action="block_ip")} == {
        ("ana", "lead", state.chain)
    }
