"""The edit that "always" proposes lets one call through, and goes on holding its neighbours."""

import pytest

from xybern import Charter
from xybern.charter.exemptions import propose
from xybern.model.request import NEW_SESSION, Request

CALL = {"to": {"account": "yes"}, "amount": 500, "tags": ["a", "b"]}
OTHER = {"to": {"account": "no"}, "amount": 900, "tags": ["c"]}


def verdict(text, action="pay", arguments=CALL, user=None):
    return Charter.parse(text).evaluate(Request("clerk", action, arguments, user=user), NEW_SESSION).verdict


@pytest.mark.parametrize("default", ["allow", "escalate", "block"])
@pytest.mark.parametrize(
    "rules",
    [
        "rules: [{action: pay, then: escalate}]",
        "rules:\n  - then: escalate\n    when: {args.amount: {gt: 400}}",
        "rules:\n- action: pay\n  unless:\n    args.to.account:\n      - '007'\n      - ours\n  then: escalate",
        "rules:\n  - {then: escalate, unless: {args.tags: x}}\n  - {then: escalate, when: {args.amount: {gt: 1}}}",
    ],
)
def test_it_exempts_the_call_alone_and_keeps_comments(default, rules):
    text = f"# First\ncharter: 1\ndefault: {default}\n{rules}\n# Last\n"
    proposed = propose(text, Request("clerk", "pay", CALL, user="ana"))
    assert verdict(proposed, user="ana") == "allow"
    assert verdict(proposed, user="bo") == verdict(proposed, arguments=OTHER, user="ana") == "escalate"
    assert (proposed.startswith("# First\n"), proposed.endswith("\n# Last\n")) == (True, True)


@pytest.mark.parametrize(
    "rest",
    [
        "default: escalate",
        "default: escalate\nrules:\n",
        "default: block\nrules: [{action: [pay, wire], then: escalate}]",
        "default: allow\nrules:\n- action: pay\n  then: escalate\n  approvers: 2\n- {action: wire, then: escalate}",
    ],
)
def test_a_call_with_no_arguments_is_exempted_by_its_name(rest):
    proposed = propose(f"charter: 1\n{rest}", Request("clerk", "pay", {}))
    assert (verdict(proposed, "pay", {}), verdict(proposed, "wire", {})) == ("allow", "escalate")


@pytest.mark.parametrize("rule", ["{then: block}", "{then: allow}", "{action: 'p*', then: escalate}"])
def test_nothing_is_proposed_where_no_narrow_edit_would_do(rule):
    assert propose(f"charter: 1\ndefault: allow\nrules: [{rule}]", Request("clerk", "pay", {})) is None
