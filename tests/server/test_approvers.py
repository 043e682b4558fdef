"""Only the people whom a rule names can approve, and nobody approves a call that is made for them."""

from itertools import permutations

import pytest

import xybern
from tests import support
from tests.support import rules
from xybern import auto
from xybern.exceptions import ConfigError
from xybern.model.access import Forbidden
from xybern.model.admin import Conflict, NotFound
from xybern.model.approvers import Approver, Quorum, Requirement
from xybern.runtime.backends import local_user
from xybern.workspace.admin.general import WorkspaceAdmin

CHARTER = rules("""
    rules:
      - {action: note, then: escalate}
      - {action: [pay, both], then: escalate, approvers: {count: 1, from: [Finance]}}
      - {action: both, then: escalate, approvers: {from: security}}
      - {action: wire, then: escalate, approvers: [{from: finance}, {from: security}]}
      - {action: confirm, then: escalate, approvers: {from: requester}}
""")
GROUPS = {"ana": ["finance"], "bo": ["FINANCE"], "cy": ["security"], "di": ["finance", "security"], "ed": []}


def call(action, user=None):
    """Give the id under which it is held, or None if it ran."""
    try:
        with xybern.session(user=user, id="chat"):
            return xybern.protected(action, agent="clerk")(lambda: None)()
    except xybern.PolicyEscalated as held:
        return held.escalation_id


@pytest.fixture(params=[{}, {"decide": "edge"}, {"redact": True}], ids=["plain", "edge", "redacted"])
def people(request, team):
    """Give the admin API of each person, through a key that they made."""
    team.admin_api.apply_charter(CHARTER, None)
    auto.connect(base_url=team.url, api_key=team.agent_key, mode="enforce", **request.param)
    found = {}
    with team.operator() as operator:
        for name, groups in GROUPS.items():
            key = WorkspaceAdmin(operator.workspace, name).create_key("approver", None, None, None)
            found[name] = team.admin_api_for(key.secret)
            team.admin_api.set_groups(name, groups)
    return found


def whose(people, id):
    return [name for name, person in people.items() if id in [held.id for held in person.pending(True)]]


def test_a_standing_approval_ends_with_the_key_that_gave_it(team):
    team.admin_api.apply_charter(CHARTER, None)
    auto.connect(base_url=team.url, api_key=team.agent_key, mode="enforce")
    key = team.admin_api.create_key("approver", "bot", None, None)
    team.admin_api_for(key.secret).answer(call("note", "ana"), True, None, 3600)
    team.admin_api.answer(call("note", "bo"), True, None, 3600)
    team.admin_api.revoke_key(key.key.id)
    assert [call("note", user) is None for user in ("ana", "bo")] == [False, True]


def test_groups_decide_who_answers_and_whose_inbox_a_call_is_in(people):
    id = call("pay")
    assert whose(people, id) == ["ana", "bo", "di"]
    for approved, lasts in (True, None), (False, None), (True, 60):
        with pytest.raises(Forbidden, match="1 person from finance"):
            people["ed"].answer(id, approved, None, lasts)
    people["ana"].answer(id, True, None)
    assert call("pay") is None

    id = call("wire")
    people["ana"].answer(id, True, None)
    assert whose(people, id) == ["cy", "di"]
    with pytest.raises(Conflict, match="security"):
        people["bo"].answer(id, True, None)
    assert call("wire") == id
    people["cy"].answer(id, True, None)
    assert call("wire") is None

    id = call("wire")
    people["di"].answer(id, True, None)
    assert call("wire") == id

    id = call("both")
    with pytest.raises(Conflict, match="alone"):
        people["ana"].answer(id, True, None, 60)
    people["ana"].answer(id, True, None)
    assert call("both") == id
    people["cy"].answer(id, True, None)
    assert call("both") is None


def test_a_requester_approves_only_where_the_rule_asks_them_to_confirm(people):
    for action in "note", "pay":
        id = call(action, user="Ana")
        assert "ana" not in whose(people, id)
        with pytest.raises(Forbidden, match="someone else"):
            people["ana"].answer(id, True, None)
    assert people["ana"].answer(id, False, None).status == "rejected"

    id = call("confirm", user="ana")
    assert (whose(people, id), whose(people, call("confirm"))) == (["ana"], [])
    with pytest.raises(Forbidden, match="the requester"):
        people["bo"].answer(id, True, None)
    people["ana"].answer(id, True, None)
    assert call("confirm", user="ana") is None


def test_leaving_a_group_ends_the_approvals_that_rested_on_it(team, people):
    once, standing, plain = call("pay"), call("pay", user="customer"), call("note")
    for id, lasts in (once, None), (standing, 3600), (plain, None):
        people["ana"].answer(id, True, None, lasts)
    team.admin_api.set_groups("ana", ["support"])
    assert (call("pay"), call("pay", user="customer"), call("note")) == (once, standing, None)
    assert team.admin_api.verify_ledger().flaw is None


def test_a_call_can_still_be_approved_after_its_first_approver_joins_the_other_group(team, people):
    id = call("both")
    people["ana"].answer(id, True, None)
    team.admin_api.set_groups("ana", ["finance", "security"])
    assert (call("both"), whose(people, id)) == (id, ["bo", "cy", "di"])
    people["cy"].answer(id, True, None)
    assert call("both") is None


def test_an_approval_does_not_serve_a_rule_that_now_names_a_group(govern):
    govern(rules("rules: [{action: pay, then: escalate}]"))
    govern.admin_api.answer(call("pay"), True, None)
    govern(CHARTER)
    assert call("pay") is not None


def test_an_embedded_workspace_has_groups_and_its_owner_confirms_for_anyone(govern):
    govern(CHARTER)
    assert "finance" in support.xybern("approvals", "approve", call("pay"), check=False).stderr
    support.xybern("people", "group", local_user(), "finance", "security")
    support.xybern("approvals", "approve", call("pay"), call("confirm", "ana"), call("note", local_user()))
    assert [call("pay"), call("confirm", "ana"), call("note", local_user())] == [None] * 3


def test_groups_are_checked_and_go_with_the_person(team):
    name = team.person("approver").name
    for group in "requester", "a,b", " ", "a\nb":
        with pytest.raises(ConfigError):
            team.admin_api.set_groups(name, [group])
    with pytest.raises(NotFound):
        team.admin_api.set_groups("nobody", ["finance"])
    team.admin_api.set_groups(name, ["finance"])
    assert "finance" in support.xybern("people", "list", env=team.env(team.admin_key)).stdout
    team.admin_api.remove_person(name)
    team.person("approver", name)
    assert [member.groups for member in team.admin_api.people()] == [[]]


def test_the_order_of_answers_does_not_matter():
    requirement = Requirement(((Quorum(1, ("a",)), Quorum(1, ("b",)), Quorum(1, ("c",))),))
    approvers = [Approver(frozenset(groups), False) for groups in ("ab", "bc", "a")]
    assert {requirement.missing(order) for order in permutations(approvers)} == {0}
    assert requirement.missing([approvers[2]] * 3) == 2
