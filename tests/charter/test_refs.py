"""`{ref: PATH}` and the user's attributes, in both readings of doubt."""

import pytest

from tests.charter.support import truth
from xybern.charter import Charter
from xybern.exceptions import CharterError


@pytest.mark.parametrize(
    ("condition", "args", "attributes", "expected"),
    [
        ("args.c: {is: {ref: user.id}}", {"c": "c7"}, {"id": "c7"}, True),
        ("args.c: {ref: user.id}", {"c": "7"}, {"id": 7}, True),
        ("args.c: {is: {ref: user.id}}", {"c": "c8"}, {"id": "c7"}, False),
        ("args.c: {is: {ref: user.id}}", {"c": ["c7", "c8"]}, {"id": "c7"}, None),
        ("args.c: {is: {ref: user.id}}", {}, {}, None),
        ("args.c: {is: {ref: user.id}}", {"c": ""}, {"id": ""}, None),
        ("args.c: {is: {ref: user.id}}", {"c": "c7"}, None, None),
        ("args.c: {is: {ref: user}}", {"c": "ana"}, None, True),
        ("args.c: {in: {ref: user.orgs.id}}", {"c": 2}, {"orgs": [{"id": 1}, {"id": 2}]}, True),
        ("args.c: {in: {ref: user.orgs}}", {"c": 2}, {"orgs": []}, False),
        ("args.c: {in: {ref: user.orgs}}", {"c": 2}, {"orgs": [1, None]}, None),
        ("args.c: [shared, {ref: user.id}]", {"c": "shared"}, None, True),
        ("user.orgs: {has: {ref: args.c}}", {"c": "x"}, {"orgs": ["x", "y"]}, True),
        ("user.orgs: {has: {ref: args.c}}", {"c": "z"}, {"orgs": ["x", "y"]}, False),
        ("user.orgs: {has: {ref: args.c}}", {"c": ["x", "z"]}, {"orgs": ["x", "y"]}, None),
        ("args.n: {gt: 0, le: {ref: user.most}}", {"n": 50}, {"most": "50.0"}, True),
        ("args.to: {count: {le: {ref: user.most}}}", {"to": ["a", "b"]}, {"most": 2}, True),
        ("args.to: {count: {gt: 0, lt: 3}}", {"to": '["a", ["b", "c"]]'}, None, False),
        ("args.to: {count: 0}", {"to": []}, None, True),
        ("args.to: {count: {le: 5}}", {"to": "a, b, c, d, e, f"}, None, None),
        ("args.to: {count: {le: 5}}", {}, None, None),
        ("args.n: {gt: 0, le: {ref: user.most}}", {"n": 0}, {"most": 50}, False),
        ("args.n: {le: {ref: args.paid}}", {"n": 50.01, "paid": 50}, None, False),
        ("args.n: {le: {ref: args.paid}}", {"n": 5, "paid": [1, 50]}, None, None),
        ("args.n: {le: {ref: user.most}}", {"n": 5}, {"most": "lots"}, None),
        (
            "args.to: {either: {is: {ref: user.mail}, host: a.example}}",
            {"to": "x@b.example"},
            {"mail": "x@b.example"},
            True,
        ),
        (
            "args.to: {either: {is: {ref: user.mail}, in_prompt: true}}",
            {"to": "x@b.example"},
            {"mail": "x@b.example"},
            True,
        ),
    ],
)
def test_a_ref_stands_for_its_paths_value(condition, args, attributes, expected):
    assert truth(condition, args, attributes) is expected


def test_the_reason_names_the_attribute_that_is_missing():
    charter = Charter("charter: 1\ndefault: allow\nrules: [{unless: {args.c: {ref: user.id}}, then: block}]")
    assert "user.id could not be read" in charter.decide("a", "t", {"c": 1}).reason


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("{like: {ref: user.id}}", "`like` cannot take a `ref`"),
        ("{under: {ref: user.home}}", "`under` cannot take a `ref`"),
        ("{is: {ref: customer}}", "`customer` is not a path"),
        ("{is: {ref: session.did}}", "cannot stand for `session.did`"),
        ("{is: {ref: user.id, or: 3}}", "has no key `or`"),
        ("{le: [{ref: user.id}]}", "is a list"),
        ("{count: many}", "`count` is `many`"),
        ("{count: {like: 5}}", "has no key `like`"),
        ("{is: {ref: }}", "`ref` is empty"),
    ],
)
def test_a_wrong_ref_is_a_fault(test, message):
    with pytest.raises(CharterError, match=message):
        Charter(f"charter: 1\ndefault: allow\nrules: [{{when: {{args.c: {test}}}, then: block}}]")
