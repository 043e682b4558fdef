import pytest

import xybern as sdk
from tests.support import listed, xybern
from xybern.cli.charter import TEMPLATES
from xybern.learning.risk import risk_of
from xybern.model.agents import Tool


@pytest.mark.parametrize("template", TEMPLATES)
def test_each_template_is_clean_and_passes_its_own_tests(template):
    xybern("charter", "init", "--template", template)
    xybern("charter", "check", "--strict")
    assert " 0 failed" in xybern("charter", "test").stdout


def test_an_inferred_risk_is_shown_and_allows_nothing(govern):
    govern("{charter: 1, default: block, actions: {ping: {risk: low}}, rules: [{when: {risk: low}, then: allow}]}")
    sdk.authorize("ping")
    with pytest.raises(sdk.PolicyBlocked):
        sdk.authorize("list_orders")
    govern.admin_api.apply_charter(sdk.Charter.load("rules.yaml").text, None)
    [agent] = listed("agents")
    assert {tool["name"]: tool["risk"] for tool in agent["tools"]} == {"ping": "low", "list_orders": "low, inferred"}


@pytest.mark.parametrize(
    ("name", "annotations", "expected"),
    [
        ("weather", None, "unknown"),
        ("weather", {"readOnlyHint": True}, "low, inferred"),
        ("get_rid_of", {"destructiveHint": True}, "high, inferred"),
        ("delete_user", {"readOnlyHint": True}, "high, inferred"),
    ],
)
def test_annotations_raise_a_risk_but_never_lower_it(name, annotations, expected):
    assert risk_of(Tool(name, annotations=annotations), None) == expected
