"""`charter learn --update` replaces what was drafted, and nothing that a person wrote."""

import json
from pathlib import Path

import pytest

from tests.learning.support import Learned, call
from tests.support import script, xybern
from xybern.charter import Charter
from xybern.learning.updating import updated

CONTACTS = [call(tool, {"to": f"ana@{name}-works.example"}) for tool in ("send_mail", "share") for name in "abc"]
BEFORE = [*CONTACTS, call("pay", {"payee": "Acme", "amount": 10})]
AFTER = [*BEFORE, call("pay", {"payee": "Bolt", "amount": 100}), call("send_mail", {"to": "bo@new.example"})]


def update(text, calls=AFTER):
    return updated(text, Learned(calls).text, "charter.yaml")


def verdict(text, tool, **arguments):
    return Charter.parse(text).decide("bot", tool, arguments).verdict


def test_an_untouched_draft_becomes_the_new_draft():
    assert update(Learned(BEFORE).text) == Learned(AFTER).text


def test_rules_comments_and_sections_that_people_wrote_stay():
    mine = "  # Finance insists.\n  - {action: pay, when: {args.amount: {gt: 150}}, then: block}  # Since March.\n"
    text = Learned(BEFORE).text.replace("  - id: bot-pay\n", mine + "  - id: bot-pay\n")
    text = update(text + "results:\n  - {action: read_*, mask: secret}\n")
    assert mine in text and "mask: secret" in text
    assert [verdict(text, "pay", payee="Bolt", amount=amount) for amount in (100, 200)] == ["allow", "block"]
    assert update(text) == text


def test_an_edited_rule_is_the_persons_and_a_deleted_one_stays_deleted():
    text = Learned(BEFORE).text.replace("le: 30", "le: 15")
    text = text[: text.index("  - id: bot-new-reads")] + text[text.index("  - id: bot-new-changes") :]
    for _ in range(2):
        text = update(text)
        assert verdict(text, "pay", payee="Acme", amount=20) == verdict(text, "get_time") == "escalate"
        assert verdict(text, "send_mail", to="bo@new.example") == "allow"


def test_an_edited_rule_keeps_the_list_that_it_shared_with_a_drafted_one():
    text = Learned(BEFORE).text
    start = text.index("  - id: bot-share")
    assert "*bot-" in text[start:].split("then:")[0]
    text = update(text[:start] + text[start:].replace("then: escalate", "then: block", 1))
    assert [verdict(text, "share", to=to) for to in ("ana@a-works.example", "bo@new.example")] == ["allow", "block"]


@pytest.mark.parametrize(
    "text",
    [
        "charter: 1\ndefault: escalate\nrules:\n- action: pay\n  when: {args.payee: Bolt}\n  then: block",
        "charter: 1\ndefault: escalate\nrules: [{action: pay, when: {args.payee: Bolt}, then: block}]\nbudgets: []\n",
        json.dumps(
            {"charter": 1, "default": "escalate", "rules": [{"when": {"args.payee?": "Bolt"}, "then": "block"}]}
        ),
    ],
)
def test_a_charter_that_was_written_by_hand_gains_the_draft(text):
    text = update(text)
    assert [verdict(text, "pay", payee=payee, amount=5) for payee in ("Acme", "Bolt")] == ["allow", "block"]


def test_an_included_file_stays_a_file_of_its_own():
    Path("base.yaml").write_text("charter: 1\nrules: [{action: pay, then: block}]\n")
    Path("mine.yaml").write_text("charter: 1\ndefault: escalate\ninclude: [base.yaml]\n")
    Path("mine.yaml").write_text(text := update(Charter.load("mine.yaml").text))
    assert "then: block" not in text
    assert verdict(Charter.load("mine.yaml").text, "pay", payee="Acme", amount=5) == "block"


def test_the_command_rewrites_the_file_unless_there_is_nothing_to_learn():
    mine = "charter: 1\ndefault: escalate\nrules:\n  - {action: wipe, then: block}\n"
    path = Path(script(mine, "mine.yaml"))
    assert "no allowed calls" in xybern("charter", "learn", "--update", str(path), check=False).stderr
    assert path.read_text() == mine
    xybern("run", "python", script("import xybern; xybern.authorize('ping', {}, agent='bot')"))
    assert xybern("charter", "learn", "--update", str(path)).stdout == path.read_text()
    assert [verdict(path.read_text(), tool) for tool in ("ping", "wipe")] == ["allow", "block"]
