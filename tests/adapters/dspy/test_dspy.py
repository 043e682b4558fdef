import dspy
import pytest

from tests.adapters.scenario import DROP, IP
from tests.support import rules
from xybern import PolicyBlocked


@pytest.mark.parametrize("given", [True, False])
def test_a_parsed_call_that_the_program_executes_is_decided_once(govern, tools, given):
    govern(rules("rules: [{action: export_logs, then: block}]"))
    block_ip, export_logs, _ = tools.all
    functions = [dspy.Tool(block_ip), dspy.Tool(export_logs)] if given else None
    dspy.ToolCalls.ToolCall(name="block_ip", args=IP).execute(functions)
    with pytest.raises(PolicyBlocked):
        dspy.ToolCalls.ToolCall(name="export_logs", args=DROP).execute(functions)
    assert (tools.ran, govern.verdicts()) == (["block_ip"], [("block_ip", "allow"), ("export_logs", "block")])
