"""Keys, roles, reserved names, and the walls between workspaces."""

import re

import httpx
import pytest

from tests.server.signer import Signer
from tests.support import ALLOW_ALL, eventually, rules
from xybern.model.access import Forbidden, includes
from xybern.model.admin import AdminApi, LogQuery, NotFound
from xybern.protocol.routes import ADMIN_ROUTES
from xybern.server.app import ENDPOINTS

WATCHFUL = rules("""
    actions: {read: {labels: [untrusted]}}
    rules:
      - {action: isolate, then: escalate}
      - {action: send, when: {session.labels: {has: untrusted}}, then: block}
    budgets: [{action: pay, max: 1, per: workspace}]
""")
PROCESS = {"id": "p", "host": "h", "pid": 1, "program": "app", "mode": "observe", "pinned": False, "gaps": []}


def test_every_method_of_the_admin_api_has_a_route():
    assert {route.name for route in ADMIN_ROUTES} == {name for name in vars(AdminApi) if not name.startswith("_")}


def test_every_route_needs_a_key_with_its_role(team):
    keys = {role: team.key(role) for role in ("agent", "approver")}
    for endpoint in ENDPOINTS:
        path = re.sub(r"\{.*?\}", "x", endpoint.path)
        if endpoint.role == "anyone":
            assert path.startswith("/auth/device/")
            continue
        assert team.api(endpoint.method, path, headers={"authorization": ""}).status_code == 401, path
        for role, key in keys.items():
            if not includes(role, endpoint.role):
                assert team.api(endpoint.method, path, key).status_code == 403, path


def test_an_agent_key_neither_approves_nor_changes_rules_nor_reads_others_records(team):
    team.admin_api.apply_charter(WATCHFUL, None)
    mine, theirs = team.key(), team.key()
    held = Signer(team, "a", mine).decide("isolate").json()["escalation_id"]
    Signer(team, "b", theirs).decide("read", session="b's", chain="b", content={"arguments": {}, "prompt": "Private"})
    team.api("POST", "/processes", theirs, json=PROCESS)
    admin_api = team.admin_api_for(mine)

    for change in (
        lambda: admin_api.answer(held, True, None),
        lambda: admin_api.apply_charter(ALLOW_ALL, None),
        admin_api.pending,
    ):
        with pytest.raises(Forbidden):
            change()
    assert (
        [d.agent for d in admin_api.log(LogQuery())]
        == [d.agent for d in admin_api.tail(LogQuery(), 0).decisions]
        == ["a"]
    )
    assert admin_api.status().processes == [] and len(team.admin_api.status().processes) == 1
    assert team.api("POST", "/processes", mine, json=PROCESS | {"alive": False}).status_code == 403
    prompts = [team.api("GET", "/trail?session=b's", key).json()["prompt"] for key in (mine, theirs)]
    assert prompts == [None, "Private"]


def test_a_key_cannot_act_as_an_agent_that_is_reserved_to_another(team):
    team.admin_api.apply_charter(WATCHFUL, None)
    early = Signer(team, "Billing_EU")
    assert early.decide("ping").status_code == 200
    owner = Signer(team, "billing-eu", team.key(agents=["billing-*"]))
    owner.decide("read", session="theirs", chain="theirs")
    held = owner.decide("isolate", session="theirs", chain="theirs").json()["escalation_id"]
    lent = Signer(team, "lead").decide("handoff", target="billing-eu").json()["id"]
    team.admin_api.answer(held, True, None)

    refused = [
        early.register(),
        early.decide(),
        early.send(*early.batch(early.record())),
        Signer(team, "other").decide(hops=[lent]),
        Signer(team, "support", owner.key, register=False).register(),
    ]
    assert [answer.status_code for answer in refused] == [403] * len(refused)
    assert team.api("GET", "/history?session=theirs").json()["session"] == []
    assert team.api("GET", "/trail?session=theirs").json() is None
    assert team.api("POST", "/watch", json={"escalations": [held]}).json()["resolved"] == {held: "cancelled"}
    assert [agent.name for agent in team.admin_api_for(team.agent_key).agents()] == ["lead", "other"]
    assert team.api("GET", "/history?session=theirs", owner.key).json()["session"] == ["label:untrusted"]


def test_a_rule_ends_a_session_only_for_the_key_that_met_it(team):
    team.admin_api.apply_charter(
        rules("rules: [{action: wipe, then: terminate}, {action: isolate, then: escalate}]"), None
    )
    bystander, reserved = Signer(team, "a", team.key()), Signer(team, "b", team.key(agents=["b"]))
    careless, hostile = Signer(team, "c", team.key(agents=["c"])), Signer(team, "a", team.key())
    for signer in (bystander, reserved, careless):
        signer.decide("isolate")
    careless.decide("wipe")
    claimed = {"verdict": "terminate", "rule": "made-up", "reason": "Made up", "fingerprint": "f"}
    hostile.decide(content={"salt": "salt"}, reported=claimed)

    signers = (bystander, reserved, careless, hostile, Signer(team, "c", team.key(agents=["c"])))
    assert [signer.decide().json()["verdict"] for signer in signers] == ["allow"] * 2 + ["terminate"] * 3
    assert [escalation.agent for escalation in team.admin_api.pending()] == ["a", "b"]
    told = [team.api("POST", "/watch", signer.key, json={}).json()["standing"] for signer in (bystander, hostile)]
    assert [(response["killed"], response["killed_only_for"]) for response in told] == [
        ({}, {}),
        ({"s": "Made up"}, {}),
    ]

    team.admin_api.kill("s", None)
    assert {signer.decide().json()["verdict"] for signer in signers} == {"terminate"} and team.admin_api.pending() == []
    team.admin_api.restore("s")
    assert {signer.decide().json()["verdict"] for signer in signers} == {"allow"}
    assert team.admin_api.verify_ledger().flaw is None


def test_parties_that_pick_the_same_session_id_keep_their_own_sessions(team):
    team.admin_api.apply_charter(WATCHFUL.replace("per: workspace", "per: session"), None)
    ours, theirs = Signer(team, "a", team.key(agents=["a"])), Signer(team, "b")
    for name in ("read", "pay"):
        ours.decide(name, chain="ours")
    ours.decide("handoff", target="helper", chain="ours")
    assert [theirs.decide(name).json()["verdict"] for name in ("send", "pay")] == ["allow", "allow"]

    successor = Signer(team, "a", team.key(agents=["a"]))
    assert [successor.decide(name, chain="ours").json()["verdict"] for name in ("send", "pay")] == ["block", "block"]
    theirs.decide("ping")
    assert list(team.api("GET", "/trail?session=s", successor.key).json()["hops"]) == ["helper"]


def test_a_key_stops_at_once_when_it_is_revoked_or_expires(team):
    team.admin_api.apply_charter(ALLOW_ALL, None)
    made = team.admin_api.create_key("agent", "ci", None, None)
    signer = Signer(team, key=made.secret)
    assert signer.decide().status_code == 200
    team.admin_api.revoke_key(made.key.id)
    assert "revoked" in signer.decide().json()["message"] and team.api("GET", "/me", made.secret).status_code == 401

    brief = team.key(seconds=0.2)
    eventually(lambda: "expired" in team.api("GET", "/me", brief).text)


def test_nothing_crosses_workspaces(team, servers):
    other = servers.Team(team.servers)
    for each in (team, other):
        each.admin_api.apply_charter(WATCHFUL + f"# {each.name}", None)
    ours, marker = Signer(team, "secret-agent"), "secret"
    ours.decide("pay")
    ours.decide("read", {"note": marker})
    held = ours.decide("isolate").json()["escalation_id"]
    handed = ours.decide("handoff", target="x").json()["id"]
    team.api("POST", "/processes", json=PROCESS | {"program": marker})
    person, key = (
        team.person(name=f"{marker}-{team.name}").name,
        team.admin_api.create_key("agent", marker, ["x"], None).key,
    )
    team.admin_api.answer(held, True, marker)
    team.admin_api.kill("s", marker)
    team.admin_api.set_mode("enforce")

    for endpoint in ENDPOINTS:
        if endpoint.method == "GET":
            path = re.sub(r"\{.*?\}", handed if "escalation" not in endpoint.path else held, endpoint.path)
            query = (
                {"position": 0} if path.endswith("tail") else {"session": "s"} if path in ("/history", "/trail") else {}
            )
            query |= {"id": handed} if path == "/handoff" else {}
            text = other.api("GET", path, other.admin_key, params=query).text
            assert marker not in text and team.name not in text and 'untrusted"' not in text, path
    response = other.api("POST", "/watch", json={"escalations": [held]}).json()
    assert (response["resolved"], response["standing"]["killed"], response["standing"]["mode"]) == ({}, {}, "observe")
    for termination_scope in (
        lambda admin_api: admin_api.answer(held, False, None),
        lambda admin_api: admin_api.restore("s"),
        lambda admin_api: admin_api.revoke_key(key.id),
        lambda admin_api: admin_api.remove_person(person),
    ):
        with pytest.raises(NotFound):
            termination_scope(other.admin_api)

    assert (
        other.api("POST", "/decisions", headers=(request := ours.question())[2], content=request[1]).status_code == 401
    )
    theirs = Signer(other, "secret-agent")
    assert [theirs.decide(name).json()["verdict"] for name in ("pay", "send", "isolate")] == [
        "allow",
        "allow",
        "escalate",
    ]
    assert Signer(other, "x").decide(hops=[handed]).json()["rule"] == "unknown-handoff"


def test_changes_are_recorded_with_who_made_them_and_no_key_is_stored(lone_team):
    made = lone_team.admin_api.create_key("approver", "on call", None, None)
    lone_team.admin_api_for(made.secret).kill("s", None)
    with lone_team.operator() as admin_api, admin_api.workspace.reading() as tx:
        [(created,), (killed,)] = tx.sql.rows("SELECT envelope FROM ledger ORDER BY position")[-2:]
    assert b"key.create" in created and b'"user":"tests (key_' in created
    assert b"session.kill" in killed and f"on call ({made.key.id})".encode() in killed
    assert made.secret.encode() not in b"".join(file.read_bytes() for file in lone_team.server.home.glob("*.db*"))


def test_guessing_keys_is_slowed_and_shuts_no_good_key_out(lone_team):
    answers = [lone_team.api("GET", "/me", f"xb_guess{n}") for n in range(150)]
    slowed = [answer for answer in answers if answer.status_code == 429]
    assert answers[0].status_code == 401 and slowed and int(slowed[0].headers["retry-after"]) > 0
    assert lone_team.api("GET", "/me").status_code == 200


@pytest.mark.parametrize(
    "query", ["limit=-1", "limit=many", "verdict=maybe", "agnet=x", f"position={10**30}", "position=-1e9"]
)
def test_a_bad_query_is_a_400(team, query):
    path = "/decisions/tail" if "position" in query else "/decisions"
    assert team.api("GET", f"{path}?{query}", team.admin_key).status_code == 400


def test_metrics_are_those_of_the_keys_workspace(team):
    team.admin_api.apply_charter(WATCHFUL, None)
    Signer(team).decide("isolate")

    def scrape(key):
        return httpx.get(f"{team.url}/metrics", headers={"authorization": f"Bearer {key}"}, trust_env=False)

    assert scrape(team.agent_key).status_code == 403
    text = scrape(team.admin_key).text
    assert "xybern_pending_escalations 1.0" in text
    assert 'xybern_decisions_total{mode="enforce",verdict="escalate"} 1.0' in text


def test_a_server_counts_the_decisions_that_other_servers_recorded(lone_team, servers):
    lone_team.admin_api.apply_charter(ALLOW_ALL, None)
    signer = Signer(lone_team)
    signer.decide()
    signer.send(*signer.batch(signer.record(), signer.record()))
    with servers.running(servers.Server(lone_team.server.home)) as [other]:
        text = httpx.get(f"{other.url}/metrics", headers={"x-api-key": lone_team.admin_key}, trust_env=False).text
    counts = dict(re.findall(r'xybern_decisions_total\{mode="(\w+)",verdict="allow"\} (.+)', text))
    assert counts == {"enforce": "1.0", "observe": "2.0"}


def test_openapi_describes_every_route(team):
    text = team.api("GET", "/openapi.json", headers={"authorization": ""})
    described = text.json()
    assert {(method.upper(), path) for path, item in described["paths"].items() for method in item} == {
        (endpoint.method, endpoint.path) for endpoint in ENDPOINTS
    }
    assert set(re.findall(r"#/components/schemas/([^\"]+)", text.text)) <= set(described["components"]["schemas"])
    answer = described["paths"]["/escalations/{id}/answer"]["post"]
    assert answer["requestBody"]["content"]["application/json"]["schema"]["required"] == ["approved"]
