import pytest
from xyodha.tools import Tool

from tests.adapters.scenario import DROP, IP, Agent, Tools
from tests.adapters.xyodha.driver import agent_of
from tests.support import rules
from xybern import PolicyBlocked, SessionTerminated

NO_EXPORT = rules("rules: [{action: export_logs, then: block}]")


class Overriding(Tool):
    def __call__(self, **arguments):
        return self.fn(**arguments)


@pytest.mark.parametrize("kind", [Tool, Overriding])
def test_a_direct_call_raises(govern, kind):
    govern(NO_EXPORT, on_refusal="tell")
    tools = Tools()
    with pytest.raises(PolicyBlocked):
        kind(tools.all[1])(**DROP)
    assert tools.ran == []


def test_an_agent_can_run_again_after_a_refusal_has_ended_its_run(govern):
    govern(NO_EXPORT, on_refusal="raise")
    tools = Tools()
    agent = agent_of(tools.agent(("export_logs", DROP), ("block_ip", IP)), session_id="case-7")
    with pytest.raises(PolicyBlocked):
        agent.run("Go")
    assert agent.messages[-1]["content"][0]["is_error"]
    agent.run("Go on")
    assert (tools.ran, {decision.session for decision in govern.log()}) == (["block_ip"], {"case-7"})


def test_terminate_in_a_sub_agent_ends_the_leads_run(govern):
    govern(rules("rules: [{action: export_logs, then: terminate}]"), on_refusal="tell")
    tools = Tools()
    lead = Agent("lead", tools.all, [("block_ip", IP)], hands_to=tools.agent(("export_logs", DROP)))
    with pytest.raises(SessionTerminated):
        agent_of(lead).run("Go")
    assert (tools.ran, lead.told) == ([], [])
