"""A key is its maker's: it approves as them, and it and their approvals go with their access."""

import html
import re
import socket

import pytest

from tests.server.signer import Signer
from tests.support import rules, xybern
from xybern.model.access import Unauthenticated
from xybern.model.admin import Conflict, LogQuery
from xybern.model.record import admin_entry
from xybern.workspace.ledger import tree
from xybern.workspace.state import escalations

CHARTER = rules("""
    actions: {read: {labels: [untrusted]}}
    rules:
      - {action: wire, then: escalate, approvers: 2}
      - {action: send, when: {session.labels: {has: untrusted}}, then: block}
      - {action: wipe, then: terminate}
""")


@pytest.fixture(autouse=True)
def charter(team):
    team.admin_api.apply_charter(CHARTER, None)


def made_in_settings(person, role):
    return re.search(r"xb_\w{40,}", person.submit("/settings/keys", role=role, name=f"{role} key").text)[0]


def logged_in(team, person, role="agent"):
    login = team.api("POST", "/auth/device/start", json={"hostname": "laptop", "role": role}).json()
    person.submit("/device", code=login["user_code"], answer="approve", workspace=team.name)
    given = team.api("POST", "/auth/device/poll", json={"device_code": login["device_code"]}).json()
    return given["api_key" if role == "agent" else "cli_key"]


def keys_of(team, admin):
    """Admin keys from Settings, a login, a login's command, and another key."""
    settings, login = made_in_settings(admin, "admin"), logged_in(team, admin, "admin")
    command = team.admin_api_for(login).create_key("admin", "ci", None, None).secret
    return [settings, login, command, team.admin_api_for(command).create_key("admin", None, None, None).secret]


def works(team, key):
    return team.api("GET", "/me", key).status_code == 200


def approve(person, id):
    return person.submit(f"/inbox/{id}", answer="approve").status_code


def test_a_person_and_every_key_that_they_made_are_one_approver(team):
    ana, signer = team.person(), Signer(team)
    keys, held = keys_of(team, ana), signer.decide("wire").json()["escalation_id"]
    assert [answer.by for answer in team.admin_api_for(keys[-1]).answer(held, True, None).answers] == [ana.name]
    for key in keys:
        with pytest.raises(Conflict, match=f"{ana.name} has already approved"):
            team.admin_api_for(key).answer(held, True, None)
    assert approve(ana, held) == 409 and signer.decide("wire").json()["verdict"] == "escalate"

    team.admin_api_for(made_in_settings(team.person(), "approver")).answer(held, True, None)
    assert signer.decide("wire").json()["verdict"] == "allow"
    with team.operator() as admin_api, admin_api.workspace.reading() as tx:
        [(_, first, _), _] = tree.changes(tx, ["escalation.approve"])
    assert (first.user, first.sender) == (ana.name, team.api("GET", "/me", keys[-1]).json()["key"]["id"])


def test_keys_made_with_the_database_are_those_of_the_account_that_made_them(team):
    held = Signer(team).decide("wire").json()["escalation_id"]
    team.admin_api.answer(held, True, None)
    with pytest.raises(Conflict, match="operator has already approved"):
        team.admin_api_for(team.key("approver")).answer(held, True, None)


def test_the_lists_say_whose_a_key_is_and_removal_revokes_all_of_theirs(team):
    ana, bo = team.person(), team.person()
    keys, others = [*keys_of(team, ana), made_in_settings(ana, "agent")], made_in_settings(bo, "admin")
    invitation, env = team.admin_api_for(keys[-2]).invite("admin"), team.env(team.admin_key)
    assert bo.get("/settings/keys").text.count(f"made by {ana.name}") == 4
    assert xybern("keys", "list", env=env).stdout.count(ana.name) == 6
    assert "agent key" in html.unescape(bo.get("/settings").text)

    assert xybern("people", "remove", ana.name, env=env).stdout.count("Revoked key_") == 6
    assert not any(works(team, key) for key in keys) and works(team, others)
    assert ana.get(invitation).status_code == 404


def test_demotion_revokes_the_keys_above_the_new_role_for_good(team):
    ana, bo = team.person(), team.person()
    admin = made_in_settings(ana, "admin")
    keys = [
        admin,
        *(team.admin_api_for(admin).create_key(role, None, None, None).secret for role in ("approver", "agent")),
    ]
    for role, expected in ("approver", [0, 1, 1]), ("agent", [0, 0, 1]), ("admin", [0, 0, 1]):
        bo.submit("/settings/people/role", name=ana.name, role=role)
        assert [works(team, key) for key in keys] == expected
    assert works(team, made_in_settings(ana, "admin"))


@pytest.mark.parametrize("by_key", [True, False])
def test_a_request_that_is_still_arriving_when_its_sender_is_removed_changes_nothing(team, by_key):
    ana = team.person()
    if by_key:
        target, body = "PUT /api/v1/mode", '{"mode": "enforce"}'
        proof = f"x-api-key: {made_in_settings(ana, 'admin')}"
    else:
        token = re.search(r'name="csrf" value="(\w+)"', ana.get("/").text)[1]
        target, body = "POST /mode", f"mode=enforce&csrf={token}"
        proof = "cookie: " + "; ".join(map("=".join, ana.cookies.items()))
    head = [f"{target} HTTP/1.1", f"host: 127.0.0.1:{team.server.port}", proof, f"content-length: {len(body)}"]
    with socket.create_connection(("127.0.0.1", team.server.port)) as connection:
        connection.sendall("\r\n".join([*head, "expect: 100-continue", "", ""]).encode())
        assert b"100 Continue" in connection.recv(1000)
        team.admin_api.remove_person(ana.name)
        connection.sendall(body.encode())
        assert connection.recv(1000).split()[1] == (b"401" if by_key else b"303")
    assert team.admin_api.status().mode == "observe"


def test_a_key_outlives_the_key_that_made_it(team):
    old = team.admin_api.create_key("admin", None, None, None)
    new = team.admin_api_for(old.secret).create_key("admin", None, None, None)
    team.admin_api.revoke_key(old.key.id)
    assert works(team, new.secret) and new.key.maker == "operator"


@pytest.mark.parametrize("loss", ["remove", "role"])
def test_an_approval_stops_counting_when_its_giver_may_no_longer_approve(team, loss):
    ana, bo, cy, signer = team.person(), team.person(), team.person(), Signer(team)
    half, whole, spent = (signer.decide("wire", {"n": n}).json()["escalation_id"] for n in range(3))
    team.admin_api_for(made_in_settings(ana, "approver")).answer(half, True, None)
    for id in whole, spent:
        assert approve(ana, id) == approve(bo, id) == 200
    assert signer.decide("wire", {"n": 2}).json()["verdict"] == "allow"

    bo.submit(f"/settings/people/{loss}", name=ana.name, role="agent")
    approve(bo, half)
    assert [signer.decide("wire", {"n": n}).json()["verdict"] for n in range(2)] == ["escalate"] * 2
    assert len(team.admin_api.escalation(spent).answers) == 2
    approve(cy, whole)
    assert signer.decide("wire", {"n": 1}).json()["reason"] == f"Approved by {bo.name} and {cy.name}"
    assert team.admin_api.verify_ledger().flaw is None


def test_a_keys_sessions_are_not_those_of_its_makers_logins(team):
    ana = team.person()
    login, made, sibling = (
        Signer(team, key=key) for key in (logged_in(team, ana), *(made_in_settings(ana, "agent") for _ in range(2)))
    )
    made.decide("read")
    verdicts = [signer.decide("send").json()["verdict"] for signer in (login, sibling, Signer(team))]
    assert verdicts == ["allow", "block", "block"]
    made.decide("wipe")
    assert sibling.decide().json()["verdict"] == "allow"
    assert [decision.action for decision in team.admin_api_for(login.key).log(LogQuery())] == ["send"]


def test_whoever_joins_under_a_removed_persons_name_does_not_see_their_calls(team):
    first = team.person("agent")
    content = {"arguments": {}, "prompt": "Private", "salt": "salt"}
    old = Signer(team, key=logged_in(team, first)).decide("earlier_call", content=content).json()["id"]
    team.admin_api.remove_person(first.name)

    second = team.person("agent", first.name)
    key = logged_in(team, second)
    assert team.api("GET", "/trail?session=s", key).json()["prompt"] is None
    Signer(team, key=key).decide("later_call", chain="later")
    for path in "/", "/activity", "/activity/export.json":
        assert "earlier_call" not in second.get(path).text
    assert "later_call" in second.get("/activity").text
    assert [second.get(path).status_code for path in (f"/activity/{old}", "/activity/chain?id=c")] == [404, 404]
    assert [decision.action for decision in team.admin_api_for(key).log(LogQuery())] == ["later_call"]


def test_keys_that_an_earlier_version_left_to_a_removed_person_are_revoked(team):
    ana = team.person()
    kept = made_in_settings(ana, "admin")
    with team.operator() as admin_api:
        left = admin_api.keys()[-1]
        with admin_api.workspace.writing() as tx:
            tx.entries.append(admin_entry("person.remove", ana.name, "operator", {}))
        admin_api.person = left.principal
        later = admin_api.create_key("admin", None, None, None).secret
    for key in kept, later:
        with pytest.raises(Unauthenticated, match="revoked"):
            team.admin_api_for(key).set_mode("observe")


def test_an_approval_stored_under_a_keys_own_name_is_its_makers(team):
    ana, held = team.person(), Signer(team).decide("wire").json()["escalation_id"]
    made_in_settings(ana, "approver")
    with team.operator() as admin_api:
        principal = admin_api.keys()[-1].principal
        with admin_api.workspace.writing() as tx:
            escalations.record_answer(tx, held, True, None, principal)
    assert approve(ana, held) == 409
    team.admin_api.remove_person(ana.name)
    assert team.admin_api.escalation(held).answers == []
