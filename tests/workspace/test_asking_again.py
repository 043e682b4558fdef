"""A difference that changes nothing about a call needs no new approval, and any other does."""

import pytest

import xybern
from tests.support import rules
from xybern import PolicyEscalated
from xybern.bridges.mcp.catalog import Listed
from xybern.workspace.state import pins
from xybern.workspace.workspace import Workspace


@pytest.mark.parametrize(
    ("tool", "retry", "runs"),
    [
        ("Bash", {"command": "git push", "description": "Publish it, now approved"}, True),
        ("run_shell_command", {"command": "git push"}, True),
        ("Bash", {"command": "git push -f", "description": "Publish it"}, False),
        ("Bash", {"command": "git push", "description": "Publish it", "dangerouslyDisableSandbox": True}, False),
        ("create_job", {"command": "git push", "description": "This is stored with the job"}, False),
    ],
)
def test_an_approval_of_a_command_outlasts_its_caption(govern, tool, retry, runs):
    govern(rules("rules: [{then: escalate}]"))
    ran = []
    call = xybern.protected(tool)(lambda **arguments: ran.append(arguments))
    with pytest.raises(PolicyEscalated) as held:
        call(command="git push", description="Publish it")
    govern.admin_api.answer(held.value.escalation_id, True, None)
    if runs:
        call(**retry)
    with pytest.raises(PolicyEscalated):
        call(**retry)
    assert ran == [retry] * runs


def schema(units, required=("a", "b"), default=(1, 2), description="Converts."):
    unit = {"anyOf": [{"enum": list(units)}, {"type": "null"}]}
    properties = {"a": {"enum": list(units)}, "b": unit, "c": {"default": list(default)}}
    return {"description": description, "inputSchema": {"properties": properties, "required": list(required)}}


@pytest.mark.parametrize(
    ("before", "after", "is_held"),
    [
        (schema("xyz"), schema("zxy", required="ba"), False),
        (schema("xyz"), schema("zxw"), True),
        (schema("xyz"), schema("xyz", default=(2, 1)), True),
        (schema("xy", description="password=Zq7Lm2Xv9K"), schema("yx", description="password=Kd4Tb8Nw3H"), True),
    ],
)
def test_a_pinned_schema_may_list_a_set_in_any_order(before, after, is_held):
    with Workspace.in_memory().writing() as tx:
        assert pins.see(tx, "bot", Listed("units", "convert", before).pin) is None
        assert (pins.see(tx, "bot", Listed("units", "convert", after).pin) is not None) == is_held
