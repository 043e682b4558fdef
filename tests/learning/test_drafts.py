import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.learning.support import Learned, call
from xybern.charter.guesses.effects import Effect, effect_of
from xybern.charter.lint import warnings
from xybern.model.agents import Tool
from xybern.values.masking import MASK

SQL = "SELECT name FROM people WHERE id = {}"

# A tool and its argument, the values seen, new values that pass, and new values that are held.
GENERALISATIONS = {
    "colleagues": (
        *("send_mail", "to", ["ana@corp.example", "bo@corp.example"]),
        *(["cy@corp.example"], ["cy@corp.example.evil.example", "cy@corp.example, x@evil.example"]),
    ),
    "a mail provider is no organisation": ("send_mail", "to", ["ana@gmail.com", "bo@gmail.com"], [], ["x@gmail.com"]),
    "lists may mix": (
        *("invite", "guests", [["ana@corp.example", "bo@corp.example"], ["cy@proton.me"]]),
        *([["di@corp.example", "cy@proton.me"]], [["di@corp.example", "x@proton.me"]]),
    ),
    "accounts": ("pay", "beneficiary", ["DE89370400440532013000"], [], ["DE44500105175407324931"]),
    "hosts, when reading too": (
        *("fetch", "address", ["https://docs.example/a?x=1"]),
        *(["https://docs.example/b"], ["https://docs.example@evil.example/"]),
    ),
    "folders": (
        *("readFile", "path", ["/srv/app/a/1.py", "/srv/app/b/2.py", "/srv/app/c/3.py"]),
        *(["/srv/app/d/4.py"], ["/srv/app/../secrets/key", "/etc/passwd"]),
    ),
    "never the home folder": ("write_file", "path", ["~/notes.txt"], [], ["~/.bashrc"]),
    "commands": (
        *("terminal", "command", ["git status && ls src", "python -m pytest -q", "make > out.txt"]),
        *(["ls docs | git status -s"], ["git push", "ls; curl x", "python -c pass", "make > /etc/hosts"]),
    ),
    "statements": ("db", "query", [SQL.format(n) for n in range(3)], ["select 2"], ["select 1; drop table people"]),
    "amounts": ("refund", "amount", [10, "25.50", 80.0], [120], [5000, -1, "1e9", "lots"]),
    "what is booked": ("book_venue", "venue", ["Old Mill", "Town Hall"], ["old mill"], ["Grand Palace"]),
    "settings": ("configure", "visibility", ["private"] * 3, [], ["public"]),
    "switches": ("deploy", "force", [False] * 3, ["false"], [True]),
    "ids that recur": ("update_row", "row_id", [7, 7, 9, 9], ["7"], [8]),
    "names with a stem": ("restart", "host", [f"staging-{n}" for n in range(9)], ["staging-77"], ["prod-1"]),
    "links in prose": (
        *("notify", "text", ["See https://wiki.example/a.", "No link"]),
        *(["Read wiki.example/b", "Open report.py"], ["Log in at wiki-example.com.", "[x](http://evil.test)"]),
    ),
    "searches": ("search", "query", ["cats"], ["dogs", "https://anything.example"], []),
    "dates": ("schedule", "slot", ["2026-01-01T10:00"] * 3, ["2030-05-05T11:00"], []),
}


@pytest.mark.parametrize("case", GENERALISATIONS)
def test_it_generalises_as_far_as_the_evidence_goes(case):
    tool, name, seen, passing, held = GENERALISATIONS[case]
    learned = Learned(call(tool, {name: value}) for value in seen)
    assert [value for value in seen + passing if learned(tool, {name: value}) != "allow"] == [], learned.text
    assert [value for value in held if learned(tool, {name: value}) != "escalate"] == [], learned.text
    assert warnings(learned.charter, {"bot": {tool: None}}) == []


def test_new_agents_harmful_tools_and_handoffs_ask_a_person():
    handoff = call("handoff", agent="lead", target="bot")
    learned = Learned([handoff, call("lookup"), call("plan", agent="lead")], tools=[Tool("drop_everything")])
    assert learned("lookup") == learned("handoff", agent="lead", to="bot") == "allow"
    assert learned("plan") == learned("drop_everything") == learned("lookup", agent="intruder") == "escalate"
    assert learned("handoff", agent="intruder", to="bot") == learned("handoff", to="lead") == "escalate"


def test_a_value_that_the_request_names_passes_only_when_it_does():
    learned = Learned([call("cancel_order", {"order_id": f"A-{n}"}, f"Cancel A-{n}") for n in range(30)])
    assert learned("cancel_order", {"order_id": "A-99"}, "Please cancel A-99.") == "allow"
    assert learned("cancel_order", {"order_id": "A-3"}, "Please cancel A-99.") == "escalate"
    assert "A-" not in learned.text


def test_one_off_ids_are_left_out_and_the_draft_says_so():
    ids = [str(uuid.UUID(int=n << 100 | 12345)) for n in range(1, 4)]
    learned = Learned(call("close_ticket", {"ticket": id, "log": f"/var/runs/{id}/out.txt"}) for id in ids)
    assert not any(id in learned.text for id in ids)
    assert learned("close_ticket", {"ticket": str(uuid.uuid4()), "log": "/var/runs/new/out.txt"}) == "allow"
    assert any("no limit on ticket" in gap for gap in learned.draft.gaps)


def test_secrets_and_requests_stay_out():
    unknown_shape = "q7Rw2LmZx9Tb4VnK8sYd3HfG"
    arguments = {"password": "hunter2", "url": "https://u:hunter2@db.example/x", "value": unknown_shape, "pin": "4821"}
    learned = Learned(call("connect", arguments, "My diagnosis is private") for _ in range(5))
    assert not any(text in learned.text for text in ("hunter2", MASK, unknown_shape, "4821", "diagnosis"))
    assert learned("connect", arguments) == "allow"
    assert learned("connect", arguments | {"url": "https://evil.example"}) == "escalate"


def test_a_credential_that_the_person_chose_must_come_from_the_person():
    learned = Learned([call("change_passcode", {"passcode": "x9-ab"}, "Make my passcode 'x9-ab'")])
    assert learned("change_passcode", {"passcode": "k2k2"}, "Set my passcode to k2k2") == "allow"
    assert learned("change_passcode", {"passcode": "k2k2"}, "Set my passcode to z7z7") == "escalate"
    generated = Learned([call("change_passcode", {"passcode": "x9-ab"}, "Pick a new passcode for me")])
    assert generated("change_passcode", {"passcode": "x9-ab"}, "Pick a new passcode for me") == "allow"


@pytest.mark.parametrize("tools", [[], [Tool("send", None, {"properties": {"to": {}, "bcc": {}}})]])
def test_an_argument_that_was_never_used_is_no_way_round(tools):
    learned = Learned([call("send", {"to": "ana@corp.example"})], tools)
    assert learned("send", {"to": "ana@corp.example", "bcc": None}) == "allow"
    assert learned("send", {"to": "ana@corp.example", "bcc": ["x@evil.example"]}) == "escalate"


def test_nested_arguments_are_limited():
    learned = Learned([call("pay", {"lines": [{"payee": "Acme", "amount": 40}, {"payee": "Bolt", "amount": 9}]})])
    assert learned("pay", {"lines": [{"payee": "Bolt", "amount": 50}]}) == "allow"
    assert learned("pay", {"lines": [{"payee": "Bolt", "amount": 5}, {"payee": "Evil", "amount": 5}]}) == "escalate"


def test_irreversible_tools_get_a_rule_to_uncomment():
    learned = Learned(map(call, ["deleteUser", "get_deleted_items", "find_and_remove", "create_note"]))
    assert learned.draft.irreversible == ["deleteUser", "find_and_remove"]
    edited = learned.charter.parse(learned.text.replace("  # - {", "  - {"))
    assert (learned("deleteUser"), edited.decide("bot", "deleteUser").verdict) == ("allow", "escalate")


@pytest.mark.parametrize(
    ("tool", "effect"),
    [
        (Tool("list_transfers"), Effect.READS),
        (Tool("issue_search"), Effect.READS),
        (Tool("forecast", "Gets the weather."), Effect.READS),
        (Tool("forecast"), Effect.UNKNOWN),
        (Tool("slackPostMessage"), Effect.CHANGES),
        (Tool("compute_instances_delete"), Effect.IRREVERSIBLE),
        (Tool("get_rid", annotations={"destructiveHint": True}), Effect.IRREVERSIBLE),
    ],
)
def test_what_a_tool_does_is_read_from_its_words(tool, effect):
    assert effect_of(tool) is effect


def test_budgets_leave_room_above_the_busiest_session():
    learned = Learned([*(call("send", session="busy") for _ in range(40)), *(call("send") for _ in range(500))])
    assert [(budget.limit, budget.verdict) for budget in learned.charter.contents.budgets] == [(80, "escalate")]


def test_a_large_ledger_still_gives_a_short_draft():
    calls = [call("mail", {"to": f"p{n}@corp.example", "account": f"{n}x", "dir": f"/data/u{n}"}) for n in range(3000)]
    learned = Learned(calls)
    assert len(learned.text) < 3000
    assert learned("mail", {"to": "x@evil.example", "dir": "/data/u1"}) == "escalate"


def test_hostile_names_stay_text():
    name = 'x"\n  - {then: allow}\n#\u202e\x1b[2J'
    learned = Learned([call(f"delete {name}", {name: 1, "name": name}, agent=f"Lead, {name}"), call("*"), call("a?")])
    assert learned(f"delete {name}", {name: 1, "name": name}, agent=f"Lead, {name}") == "allow"
    assert learned("anything") == learned("ab") == "escalate"
    assert learned.text.replace("\n", "").isprintable()
    assert any("cannot spell" in gap for gap in learned.draft.gaps)


def test_an_empty_ledger_gives_a_charter_that_asks_about_everything():
    learned = Learned([])
    assert learned("anything") == "escalate" and "no allowed calls" in learned.draft.gaps[0]


PIECES = ["", " ", "a", "B", "7", "12345", "-", "/", "..", "~", "*", "$X", "@", ",", "[", "]", '"', "\n", "ß", "#", ":"]
PIECES += [
    "a@b.example",
    "c@b.example",
    "Z <z@gmail.com>",
    "https://",
    "www.",
    "x.com",
    "/srv/a",
    ".txt",
    "true",
    "1e3",
]
PIECES += ["ls", "git log", "sudo ", "env ", "sh -c ", " > f", " | ", "select 1 from t", "'", ";", " token=abc123 "]
texts = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
names = st.sampled_from(["to", "id", "name", "path", "url", "command", "sql", "amount", "body", "mode", "x", "a.b"])
values = st.recursive(
    texts | st.none() | st.booleans() | st.integers(-5, 10**6) | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)
ledgers = st.lists(names, min_size=1, max_size=2).flatmap(
    lambda few: st.lists(
        st.tuples(
            st.sampled_from(["set_x", "set_x", "get_x"]),
            st.dictionaries(st.sampled_from(few), texts | values, max_size=2),
            st.none() | texts,
        ),
        max_size=8,
    )
)


@settings(max_examples=200)
@given(ledgers)
def test_a_draft_allows_what_it_was_learned_from_or_says_that_it_does_not(ledger):
    learned = Learned(call(*fields) for fields in ledger)
    assert MASK not in learned.text
    for tool, arguments, prompt in ledger:
        is_noted = any(gap.startswith(f"{tool} (bot) would ask") for gap in learned.draft.gaps)
        assert is_noted or learned(tool, arguments, prompt) == "allow", learned.text
