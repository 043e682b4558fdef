import asyncio

import pytest

import xybern
from tests.adapters.scenario import DROP, IP, Agent, Tools, run
from tests.adapters.xyberos import driver
from tests.support import rules

NO_EXPORT = rules("rules: [{action: export_logs, then: block}]")

only_v1 = pytest.mark.skipif(driver.V2, reason="1.x only")
only_v2 = pytest.mark.skipif(not driver.V2, reason="2.x only")


@only_v1
@pytest.mark.parametrize("way", ["sync", "async"])
def test_the_brains_tool_is_judged_by_the_prompt_that_it_acts_on(govern, way):
    from xyberos import create_app
    from xyberos.contracts.tool import Tool
    from xyberos.llm import CallableLLM
    from xyberos.tools import ToolRunner

    govern(NO_EXPORT, on_refusal="tell")
    ran = []

    class Export(Tool):
        name = "export_logs"

        def execute(self, context, **arguments):
            ran.append(context.prompt)

    app = create_app(llm=CallableLLM(str), tool_runner=ToolRunner([Export()]))
    with pytest.raises(xybern.PolicyBlocked):
        asyncio.run(app.achat("export_logs away")) if way == "async" else app.chat("export_logs away")
    assert (ran, [decision.arguments for decision in govern.log()]) == ([], [{"prompt": "export_logs away"}])


@only_v1
@pytest.mark.parametrize(
    ("sender", "read", "verdicts"),
    [("lead", ["message", "turn"], [("lead", "allow")]), ("triage", [], [("triage", "block")] * 2)],
)
def test_a_handoff_is_judged_once_by_its_true_sender_before_it_is_read(govern, sender, read, verdicts):
    from xyberos.agents import MultiAgentRuntime, RoleAgent, handoff, post
    from xyberos.runtime.context import CognitiveContext

    govern(rules("handoffs: [{to: responder, from: [lead]}]"), on_refusal="tell")
    seen = []
    first = RoleAgent(sender, "role", run=lambda context: post(context, handoff("responder", "Go", sender="lead")))
    second = RoleAgent("responder", "role", lambda context: seen.append("turn"), lambda _: seen.append("message"))
    MultiAgentRuntime([first, second]).run(CognitiveContext("Go"))
    assert seen == read
    assert [(d.agent, d.verdict) for d in govern.log()] == verdicts


@only_v2
def test_terminate_inside_a_handler_ends_the_loop_that_swallows_it(govern):
    govern(rules("rules: [{action: export_logs, then: terminate}]"), on_refusal="tell")

    def block_ip(ip):
        """Block an address."""
        xybern.authorize("export_logs", DROP)

    agent = Agent("responder", [block_ip], [("block_ip", IP)])
    with pytest.raises(xybern.SessionTerminated):
        run(driver, agent, "async")
    assert len(agent.told) == 1


@only_v2
def test_nobody_is_asked_about_arguments_that_the_set_would_reject(govern):
    govern(rules("rules: [{action: block_ip, then: escalate}]"))
    tools = Tools()
    run(driver, tools.agent(("block_ip", {})), "async")
    assert (tools.ran, govern.admin_api.pending()) == ([], [])
