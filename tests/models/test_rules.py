"""Rules on the model call itself: `models`, and budgets on tokens."""

import json

import pytest

import xybern
from tests.models.loops import LOOPS, Program
from tests.support import rules
from xybern import Charter, CharterError, PolicyBlocked

BLOCK = ("block_ip", {"to": "203.0.113.7"})
KEY = "ghp_" + "aB3dE5gH7" * 4
ask = LOOPS["httpx2"]


def test_a_model_that_the_agent_may_not_use_is_not_called(govern, provider, loop):
    govern(rules("models: [{can: [local-*], reason: Data stays here}]"), on_refusal="tell")
    with pytest.raises(PolicyBlocked, match="Data stays here"):
        loop(provider, Program())
    assert provider.requests == []
    assert govern.verdicts() == [("(model call)", "block")]


def test_what_is_sent_is_masked(govern, provider, loop):
    govern(rules("models: [{mask: secret}]"))
    provider.turns = [[BLOCK]]
    loop(provider, Program(f"Use {KEY} for this.", result=f"Found\n{KEY}"))
    assert KEY not in json.dumps(provider.requests)
    assert provider.heard("for this.", 0) and provider.heard("Found")


def test_the_call_after_a_token_budget_is_passed_is_not_sent(govern, provider, loop):
    govern(rules("budgets: [{sum: tokens, max: 150}]"))
    provider.turns, program = [[BLOCK]] * 3, Program()
    with pytest.raises(PolicyBlocked, match=r"150 \(tokens\)"):
        loop(provider, program)
    assert (len(provider.requests), program.ran) == (2, [BLOCK] * 2)


def test_each_agent_has_its_own_models(govern, provider):
    charter = rules("models: [{agent: support-*, can: gpt-5*}, {can: [claude, gpt-5*]}]")
    govern(charter, agent="billing")
    assert ask(provider, Program()) == "Done."
    govern(charter, agent="support-eu")
    with pytest.raises(PolicyBlocked, match=r"support-eu may use only these models: gpt-5\*"):
        ask(provider, Program())


def test_a_request_is_refused_for_what_is_left_after_masking(govern, provider):
    govern(rules("models: [{mask: secret, block: [pii, secret]}]"))
    provider.turns = [[BLOCK]]
    with pytest.raises(PolicyBlocked, match=r"holds pii$"):
        ask(provider, Program(f"Use {KEY}.", result="It is ana@mail.example"))
    assert len(provider.requests) == 1
    assert govern.log()[-1].arguments == {"model": "claude", "found": ["pii"]}


def test_observing_records_what_would_be_refused_and_sends_it_as_it_is(govern, provider):
    govern(rules("models: [{can: other, mask: secret}]"), mode="observe")
    assert ask(provider, Program(KEY)) == "Done."
    assert provider.heard(KEY)
    assert govern.verdicts() == [("(model call)", "block")]


def test_each_user_has_tokens_of_their_own_and_tools_spend_none(govern, provider):
    govern(rules("budgets: [{sum: tokens, max: 50, per: user, window: 1d}]"))
    for user in ("ana", "bo"):
        with xybern.session(user=user):
            ask(provider, Program())
            xybern.authorize("look")
            with pytest.raises(PolicyBlocked):
                ask(provider, Program())
    assert len(provider.requests) == 2


def test_a_token_budget_for_each_session_follows_the_conversation(govern, provider):
    govern(rules("budgets: [{sum: tokens, max: 50, per: session}]"))
    for _ in range(2):
        provider.turns = [[BLOCK]]
        with pytest.raises(PolicyBlocked):
            ask(provider, Program())
    assert len(provider.requests) == 2


def test_telling_the_model_of_a_refusal_spends_tokens_too(govern, provider):
    govern(rules("rules: [{then: block}]\nbudgets: [{sum: tokens, max: 150}]"), on_refusal="tell")
    provider.turns = [[BLOCK]] * 3
    with pytest.raises(PolicyBlocked, match="tokens"):
        ask(provider, Program())
    assert len(provider.requests) == 2


def test_a_reply_with_no_count_is_counted_by_its_size(govern, provider):
    govern(rules("budgets: [{sum: tokens, max: 1000}]"))
    provider.turns = [json.dumps({"content": [{"type": "text", "text": "word" * 1000}], "stop_reason": "end"}).encode()]
    ask(provider, Program())
    with pytest.raises(PolicyBlocked):
        ask(provider, Program())


def test_other_rules_and_budgets_leave_model_calls_alone(govern, provider):
    govern("charter: 1\ndefault: block\nbudgets: [{max: 0}, {sum: tokens, max: 500}]\nrules: [{then: block}]")
    assert ask(provider, Program()) == "Done."
    with pytest.raises(PolicyBlocked):
        xybern.authorize("(model call)", {"model": "claude"})


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("models: [{agent: a}]", "add `can`, `mask` or `block`"),
        ("models: [{block: nonsense}]", "no detector"),
        ("budgets: [{sum: tokens, max: 5, action: refund}]", "remove `action`"),
        ("budgets: [{sum: tokens, max: 5, per: args.order}]", "has no arguments"),
    ],
)
def test_mistakes_are_named(text, fault):
    with pytest.raises(CharterError, match=fault):
        Charter.parse(rules(text))
