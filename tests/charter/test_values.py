import pickle
from datetime import date
from decimal import Decimal
from pathlib import PurePosixPath

import pytest

from tests.charter.support import DOUBT, NO, YES, charter, readings
from xybern.model.request import Hop
from xybern.values.form import unreadable

LOST = unreadable("object")


@pytest.mark.parametrize(
    ("tests", "value", "expected"),
    [
        ("NO", "no", YES),
        ("0123", 123, NO),
        ("12:30", " 12:30 ", YES),
        ("true", "Yes", YES),
        ("true", 1, YES),
        ("true", 2, DOUBT),
        ("1", True, DOUBT),
        ("1000", "1e3", YES),
        ("[22, ssh]", "http", NO),
        ("{gt: 0.1}", 0.1, NO),
        ("{gt: 9007199254740992}", 9007199254740993, YES),
        ("{gt: 1000}", "1000.00000000000000001", YES),
        ("{gt: 1}", "1e999999999", YES),
        ("{gt: 1}", "Infinity", DOUBT),
        ("{gt: 1}", "0x10", DOUBT),
        ("{like: '1*0'}", 1e22, YES),
        ("{like: 'a*z'}", "A\nZ", YES),
        ("{like: '[ab]'}", "a", NO),
        ("{matches: 'a+'}", "baa", DOUBT),
        ("{matches: 'a+'}", "aa\n", DOUBT),
        ("{matches: 'a+'}", "A", NO),
        ("{longer_than: 8}", '["a", "b", "c"]', DOUBT),
        ("SE", '["SE", NaN]', DOUBT),
        ("SE", "[" * 5000 + "]" * 5000, DOUBT),
        ("{exists: true}", [], YES),
        ("{exists: false}", None, YES),
        ("{has: admin}", '["dev", "Admin"]', YES),
        ("{has: admin}", "admin", DOUBT),
        ("{has: admin}", ["dev", LOST], DOUBT),
    ],
    ids=lambda value: str(value)[:30],
)
def test_values_are_read_leniently(tests, value, expected):
    assert readings(tests, value) == expected


@pytest.mark.parametrize("path", ["args", "args?", "args.x", "args.x?", "args.x.y", "args.x.y?"])
def test_an_unreadable_value_is_unknown_on_every_path(path):
    assert readings("{contains: object}", LOST, path) == DOUBT


@pytest.mark.parametrize("empty", [None, "", [], {}, "[]", [None]])
def test_an_empty_optional_is_never_suspicious_and_always_passes(empty):
    assert readings("{gt: 1}", empty, "args.x?") == (False, True)


def test_a_wrong_shape_is_not_an_absent_optional():
    assert readings("{gt: 1}", "text", "args.x.y?") == DOUBT


def test_keys_inside_a_json_text_are_part_of_args():
    assert readings("{contains: falcon}", '[{"falcon": 1}]', "args") == DOUBT


def test_the_context_of_an_action():
    hops = (Hop("1", "lead", "b", 0), Hop("2", "Team Lead", "agent", 0))
    assert readings("team_lead", 0, "on_behalf_of", hops=hops) == YES
    assert readings("team_lead", 0, "on_behalf_of") == DOUBT
    assert readings("{gt: 1}", 0, "chain.depth", hops=hops) == YES
    assert readings("ana", 0, "user", user="Ana") == YES


@pytest.mark.parametrize(
    ("tests", "value"),
    [
        ("/a/b", PurePosixPath("/a/b")),
        ("2024-05-01", date(2024, 5, 1)),
        ("1.5", Decimal("1.50")),
        ("a", {"a"}),
        ("a", b"a"),
    ],
)
def test_python_values_count_as_their_json_form(tests, value):
    rules = charter(f"rules: [{{when: {{args.x: {tests}}}, then: allow}}]", default="block")
    assert rules.decide("a", "b", {"x": value}).verdict == "allow"


def test_a_bare_value_is_called_input():
    assert charter("rules: [{unless: {args.input: hi}, then: block}]").decide("a", "b", "hi").verdict == "allow"


def test_arguments_over_the_limit_are_blocked():
    deep = []
    for _ in range(70):
        deep = [deep]
    assert "32 MiB" in charter().decide("a", "b", {"x": "x" * 2**25}).reason
    assert charter().decide("a", "b", {"x": deep}).verdict == "block"


def test_a_glob_judges_a_large_value_whole():
    tests = "{like: '*a*a*a*a?a*b*c'}"
    assert readings(tests, "a" * 1_000_000 + "c") == NO
    assert readings(tests, "a" * 1_000_000 + "bc") == YES


def test_a_reason_names_the_path_and_never_the_value():
    rules = charter("rules: [{when: {args.amount: {gt: 5}}, then: block, reason: Too much}]")
    decision = rules.decide("a", "b", {"amount": "swordfish"})
    assert (decision.rule, decision.reason) == ("line 3", "Too much (args.amount could not be read)")


def test_a_charter_can_be_pickled():
    assert pickle.loads(pickle.dumps(charter(default="block"))).decide("a", "b", {}).verdict == "block"
