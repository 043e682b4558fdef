"""An approval that has not been spent can be taken back, and ends with its session or agent."""

import os
import pwd

import pytest

import xybern
from tests import support
from tests.support import rules
from xybern import PolicyEscalated
from xybern.model.admin import Conflict


@pytest.fixture
def ran():
    return []


@pytest.fixture
def ask(govern, ran):
    """Calls a tool that needs approval. Gives the id under which it is held, or None if it ran."""
    govern(rules("rules: [{action: wire, then: escalate}, {action: pay, then: escalate, approvers: 2}]"))

    def ask(action="wire"):
        try:
            xybern.protected(action, agent="billing")(lambda: ran.append(action))()
        except PolicyEscalated as held:
            return held.escalation_id
        return None

    return ask


def test_a_withdrawn_approval_leaves_the_call_held_until_it_is_approved_again(govern, ask, ran):
    id = ask()
    with pytest.raises(Conflict, match="no approval"):
        govern.admin_api.withdraw(id, None)
    govern.admin_api.answer(id, True, None)
    assert "held again" in support.xybern("approvals", "withdraw", id, "--reason", "Wrong account").stdout
    assert (ask(), ran) == (id, [])

    govern.admin_api.answer(id, True, None)
    assert (ask(), ran) == (None, ["wire"])
    with pytest.raises(Conflict, match="too late"):
        govern.admin_api.withdraw(id, None)
    assert govern.admin_api.verify_ledger().flaw is None


def test_a_rejection_cannot_be_withdrawn(govern, ask):
    govern.admin_api.answer(id := ask(), False, None)
    with pytest.raises(Conflict, match="rejected"):
        govern.admin_api.withdraw(id, None)


@pytest.mark.parametrize("stop", ["kill", "revoke"])
def test_an_approval_does_not_outlive_a_stop(govern, ask, ran, stop):
    govern.admin_api.answer(id := ask(), True, None)
    name = govern.admin_api.escalation(id).session if stop == "kill" else "billing"
    getattr(govern.admin_api, stop)("someone-else", None)
    assert govern.admin_api.escalation(id).status == "approved"
    getattr(govern.admin_api, stop)(name, None)
    govern.admin_api.restore(name)

    def asks_anew():
        try:
            return ask() not in (None, id)
        except xybern.SessionTerminated:  # This process has not heard of the restoration yet.
            return False

    support.eventually(asks_anew)
    assert (govern.admin_api.escalation(id).status, ran) == ("cancelled", [])


def test_one_account_is_one_approver_whatever_its_environment_says(govern, ask, ran):
    id = ask("pay")
    names = [dict.fromkeys(["LOGNAME", "USER", "LNAME", "USERNAME"], name) for name in ("ana", "cfo")]
    assert [support.xybern("approvals", "approve", id, env=env, check=False).returncode == 0 for env in names] == [1, 0]
    assert [answer.by for answer in govern.admin_api.escalation(id).answers] == [pwd.getpwuid(os.getuid()).pw_name]
    assert (ask("pay"), ran) == (id, [])
