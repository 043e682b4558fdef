from contextlib import suppress

import pytest
from msgspec import Raw
from msgspec.structs import replace

import xybern
from benchmarks import ledgers
from tests.support import ALLOW_ALL, rules
from xybern.model.decided import entry_of
from xybern.model.evaluation import Evaluation
from xybern.model.names import first_id_at, record_id
from xybern.model.record import Content
from xybern.model.request import Request
from xybern.workspace import ingest
from xybern.workspace.admin.general import WorkspaceAdmin
from xybern.workspace.simulation import recorded_calls
from xybern.workspace.workspace import Workspace

HOLD_PAYMENTS = rules("rules: [{action: pay, then: escalate}]")


def attempt(action, arguments=None):
    with suppress(xybern.PolicyBlocked):
        xybern.authorize(action, arguments, agent="bot")


def changes(admin_api, text, after=None):
    result = admin_api.replay(text, after)
    assert result.total == result.unchanged + result.changed + result.hashed + result.masked + result.untraced
    return {(change.rule, change.was, change.now): change.count for change in result.changes}


def desk_with(*calls):
    """Each call is its time, and its content."""
    workspace = Workspace.in_memory()
    actions = [(Request("bot", "pay", {}, record_id(), time, "s", "c"), content) for time, content in calls]
    with workspace.writing() as tx:
        ingest.ingest(
            tx,
            [
                entry_of(replace(action, content=content), Evaluation("allow", "default", ""))
                for action, content in actions
            ],
        )
    return WorkspaceAdmin(workspace, "test")


@pytest.fixture(scope="module")
def lifelike():
    workspace = Workspace.in_memory()
    ledgers.fill(workspace, 3000)
    return WorkspaceAdmin(workspace, "test")


def test_the_charter_in_force_changes_nothing(lifelike):
    result = lifelike.replay(ledgers.CHARTER, None)
    assert (result.total, result.unchanged) == (3000, 3000)


def test_a_draft_holds_nothing_that_was_allowed(lifelike, monkeypatch):
    draft = lifelike.learn(None)
    assert "allow" not in {was for _, was, _ in changes(lifelike, draft.text)}
    monkeypatch.setattr(recorded_calls, "_MAX_CHAINS", 0)  # so that chains are forgotten midway, and looked up again
    assert lifelike.learn(None) == draft


def test_grants_follow_the_recorded_handoffs(lifelike):
    lent = ledgers.CHARTER + "handoffs: [{id: once, to: billing, lend: {actions: ['*'], max_actions: 1}}]"
    (change,) = [change for change in lifelike.replay(lent, None).changes if change.was == "allow"]
    assert (change.rule, change.now) == ("once", "block")
    assert [example.decision.action for example in change.examples] == ["refund"] * 3


def test_history_and_budgets_are_replayed_and_nothing_is_spent(govern):
    govern(mode="observe")
    for steps in ["read", "send"], ["send", "send", "send"]:
        with xybern.session():
            for step in steps:
                attempt(step)
    text = rules("""
        rules: [{id: tainted, action: send, when: {session.did: {has: read}}, then: block}]
        budgets: [{id: two, action: send, max: 2, then: escalate}]
    """)
    admin_api = govern.admin_api
    records = admin_api.status().records
    assert (
        changes(admin_api, text)
        == changes(admin_api, text)
        == {("tainted", "allow", "block"): 1, ("two", "allow", "escalate"): 1}
    )
    assert admin_api.status().records == records and not admin_api.pending()


def test_windows_slide_at_the_records_own_times():
    admin_api = desk_with(*((1e9 + seconds, None) for seconds in (0, 30, 59, 61, 200)))
    assert changes(admin_api, rules("budgets: [{id: b, max: 2, window: 1m}]")) == {("b", "allow", "block"): 1}


def test_a_new_terminate_ends_the_rest_of_its_session(govern):
    govern(mode="observe")
    for steps in ["look", "wipe", "look"], ["look"]:
        with xybern.session():
            for step in steps:
                attempt(step)
    text = rules("rules: [{id: end, action: wipe, then: terminate}]")
    assert changes(govern.admin_api, text) == {("end", "allow", "terminate"): 2}


@pytest.mark.parametrize("approved", [True, False])
def test_a_held_call_counts_once_and_is_learned_only_if_approved(govern, approved):
    govern(HOLD_PAYMENTS)
    attempt("pay")
    attempt("pay")
    govern.answer(approved)
    attempt("pay")
    assert len(govern.log()) == 3
    assert changes(govern.admin_api, ALLOW_ALL) == {("default", "escalate", "allow"): 1}
    assert govern.admin_api.learn(None).calls == approved


def test_a_hold_that_expired_counts_once(govern):
    govern(rules("rules: [{action: pay, then: escalate, expires: 1s}]"), escalation_wait=60)
    attempt("pay")
    assert govern.verdicts() == [("pay", "escalate"), ("pay", "block")]
    assert govern.admin_api.replay(ALLOW_ALL, None).total == 1


def test_a_refusal_under_the_id_of_a_rule_that_once_held_another_call_is_kept(govern):
    govern(rules("rules: [{id: pay, action: pay, when: {args.amount: 1}, then: escalate}]"), escalation_wait=0)
    with xybern.session():
        attempt("pay", {"amount": 1})
        govern(rules("rules: [{id: pay, action: pay, then: block, reason: Nobody answered esc_1}]"))
        attempt("pay", {"amount": 2})
    assert changes(govern.admin_api, ALLOW_ALL) == {
        ("default", "escalate", "allow"): 1,
        ("default", "block", "allow"): 1,
    }


def test_refusals_that_no_charter_made_are_left_out(govern):
    govern(rules("rules: [{id: limits, action: pay, then: block}, {id: end, action: wipe, then: terminate}]"))
    with xybern.session():
        attempt("shell", {"command": "xybern enforce off"})
        attempt("save", {"text": "x" * 2_000_000})
        for action in "pay", "wipe", "look":
            attempt(action)
    assert len(govern.log()) == 5
    assert changes(govern.admin_api, ALLOW_ALL) == {
        ("default", "block", "allow"): 1,
        ("default", "terminate", "allow"): 1,
    }


def test_links_are_followed_afresh_by_each_replay_and_each_live_call(govern, tmp_path):
    (tmp_path / "project").mkdir()
    text = rules(f"rules: [{{unless: {{args.path: {{under: {tmp_path}/project}}}}, then: block}}]")
    govern(text)
    paths = [f"{tmp_path}/project/{name}" for name in ("notes", "notes/today", "notes/../secret")]
    for path in paths:
        attempt("read", {"path": path})
    assert changes(govern.admin_api, text) == {}

    (tmp_path / "project/notes").symlink_to(tmp_path)
    attempt("read", {"path": paths[1]})
    assert [verdict for _, verdict in govern.verdicts()] == ["allow", "allow", "allow", "block"]
    assert changes(govern.admin_api, text) == {("line 3", "allow", "block"): 3}


def test_a_masked_value_matters_only_to_a_rule_that_reads_it(govern):
    govern(mode="observe")
    attempt("login", {"user": "ana", "password": "hunter2"})
    result = govern.admin_api.replay(rules("rules: [{unless: {args.password: hunter2}, then: block}]"), None)
    assert (result.masked, result.changed) == (1, 0)
    assert govern.admin_api.replay(rules("rules: [{when: {args.user: ana}, then: block}]"), None).changed == 1


def test_hashed_calls_are_counted_apart_and_still_use_up_budgets():
    admin_api = desk_with((1e9, Content(arguments_sha256="0" * 64)), (1e9 + 1, Content(arguments=Raw(b'{"amount":1}'))))
    result = admin_api.replay(rules("rules: [{when: {args.amount: {gt: 5}}, then: block}]\nbudgets: [{max: 1}]"), None)
    assert (result.hashed, result.changed) == (1, 1)
    assert admin_api.replay(rules("rules: [{action: pay, then: block}]"), None).changed == 2
    draft = admin_api.learn(None)
    assert draft.hashed == 1 and "redact=False" in draft.gaps[0] and "redact=False" in draft.text


def test_both_can_start_from_a_moment_and_report_progress(govern):
    govern(mode="observe")
    with xybern.session(prompt="Pay Acme"):
        attempt("look")
        attempt("pay", {"payee": "Acme"})
    admin_api, told = govern.admin_api, []
    admin_api.progress = lambda done, total: told.append((done, total))
    first = govern.log()[0]
    assert (
        admin_api.learn(first.id).calls == 1 and admin_api.learn(first_id_at(first.time.replace(year=2000))).calls == 2
    )
    assert changes(admin_api, rules("rules: [{unless: {args.payee: {in_prompt: true}}, then: block}]"), first.id) == {}
    assert told and all(done == total for done, total in told)
