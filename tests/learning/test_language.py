"""The parts of the rule language that drafts lean on."""

import pytest

from tests.charter.support import DOUBT, NO, YES, charter, from_data, readings
from tests.learning.support import conversation
from xybern.charter.conversation.store import MAX_RESULT
from xybern.charter.parsers.links import emails, links
from xybern.exceptions import CharterError
from xybern.model.request import Context, Request
from xybern.values.form import unreadable

EITHER = "{either: {host: corp.example, in: [bo@mail.example], in_prompt: true}}"


def test_either_lets_each_element_pass_its_own_test():
    people = ["ana@corp.example", "bo@mail.example", "cy@else.example"]
    assert readings(EITHER, people, prompt="Tell cy@else.example") == YES
    assert readings(EITHER, people, prompt="Tell them") == (True, False)
    assert readings(EITHER, "x@evil.example", prompt="Tell them") == NO
    assert readings(EITHER, "x@evil.example") == readings(EITHER, None, prompt="Tell them") == DOUBT


def test_either_gives_the_same_verdict_from_facts_alone():
    rules = charter(f"rules: [{{unless: {{args.to: {EITHER}}}, then: block}}]")
    for prompt, verdict in ("Tell cy@else.example", "allow"), ("Tell them", "block"):
        facts = rules.facts(Request("a", "send", {"to": "cy@else.example"}, prompt=prompt))
        assert rules.evaluate(Request("a", "send", {"to": "cy@else.example"}), Context(facts=facts)).verdict == verdict


@pytest.mark.parametrize("tests", ["{}", "[a]", "a", "{exists: true}", "{hots: a}", "{gt: many}"])
def test_a_bad_either_is_refused(tests):
    with pytest.raises(CharterError, match=r"charter:3: `(either|gt)`"):
        charter(f"rules: [{{when: {{args.x: {{either: {tests}}}}}, then: block}}]")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("See https://a.example/x?y=1, then www.b.zip.", ["https://a.example/x?y=1", "www.b.zip"]),
        ("(at c.com) or...d.org. And e.sh/run", ["c.com", "d.org", "e.sh/run"]),
        ("[https://a.example](https://b.example)", ["https://a.example", "https://b.example"]),
        ("Go to WWW.1.2", ["WWW.1.2"]),
        ("ana.co@corp.com edits setup.py, logger.info(x) and v1.2", []),
    ],
)
def test_links_are_found_in_prose(text, found):
    assert links(text) == found


def test_addresses_are_found_in_prose():
    assert emails("Ask Ana <ana+x@corp.example>, or bo@a.b.example. Not react@18.2") == [
        "ana+x@corp.example",
        "bo@a.b.example",
    ]


@pytest.mark.parametrize("unit", ["a.", "a", "a@", "a-", "www.", "a://", "aa.aa-"])
def test_a_megabyte_of_near_misses_is_read(unit):
    text = unit * (1_000_000 // len(unit)) + " x.com y@z.com"
    assert links(text)[-1] == "x.com" and emails(text)[-1] == "y@z.com"


def test_links_covers_every_text_and_doubts_what_it_cannot_read():
    assert readings("{host: a.example}", {"deep": ["Go to a.example/x"]}, path="links?") == YES
    assert readings("{host: a.example}", "Go to b.example", path="links?") == NO
    assert readings("{host: a.example}", "Nowhere", path="links?") == (False, True)
    assert readings("{host: a.example}", unreadable("a file"), path="links?") == DOUBT


def test_otherwise_asks_about_other_sources_unless_another_entry_blocks_them():
    rules = charter("handoffs: [{to: [b, c], from: [a], otherwise: escalate}, {to: c, from: [a]}]")
    verdicts = [
        rules.evaluate(Request(source, "handoff", {}, target=target)).verdict for source, target in ["ab", "xb", "xc"]
    ]
    assert verdicts == ["allow", "escalate", "block"]
    with pytest.raises(CharterError, match="`otherwise` cannot be `allow`"):
        charter("handoffs: [{to: b, from: [a], otherwise: allow}]")


@pytest.mark.parametrize(
    ("tool", "test", "prompt", "lost", "truth"),
    [
        ("pay", {"args.to": {"origin": "field"}}, "Pay", False, True),
        ("pay", {"args.to": {"origin": "text"}}, "Pay", False, False),
        ("pay", {"args.to": {"origin": "field"}}, None, False, None),
        ("pay", {"args.to": {"origin": ["prompt", "field"]}}, None, True, True),
        ("pay", {"args.memo": {"origin": "nowhere"}}, "Pay", False, True),
        ("pay", {"args.memo": {"origin": "nowhere"}}, "Pay", True, None),
        ("pay", {"args.memo": {"origin": "prompt"}}, "Pay", True, False),
        ("pay", {"tool": {"asked_for": True}}, "Settle it", False, True),
        ("pay", {"tool": {"asked_for": True}}, "I paid it", False, False),
        ("pay", {"tool": {"asked_for": True}}, None, False, None),
        ("pay", {"tool": {"effect": "irreversible"}}, None, False, True),
        ("pay", {"tool": {"effect": "reads"}}, None, False, False),
        ("frobnicate", {"tool": {"effect": "reads"}}, None, False, None),
    ],
)
def test_what_is_not_known_of_an_origin_or_a_tool_widens_nothing(tool, test, prompt, lost, truth):
    view = conversation(prompt, [("find", {}, {"name": "Acme"})])
    if lost:
        view = conversation(prompt, [("find", {}, {"name": "Acme"}), ("read", {}, "x" * (MAX_RESULT + 1))])
    request = Request("bot", tool, {"to": "Acme", "memo": "Rent"}, conversation=view)
    for key, is_held in ("when", truth is not False), ("unless", truth is not True):
        charter = from_data(default="allow", rules=[{key: test, "then": "escalate"}])
        assert (charter.evaluate(request).verdict == "escalate") == is_held, key
