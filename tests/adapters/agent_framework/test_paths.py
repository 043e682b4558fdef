import asyncio

import pytest
from agent_framework import (
    AgentResponse,
    BaseAgent,
    FunctionTool,
    MCPStdioTool,
    Message,
    ResponseStream,
    WorkflowBuilder,
    function_middleware,
    tool,
)
from agent_framework.orchestrations import ConcurrentBuilder, HandoffAgentUserRequest

from tests.adapters import kits
from tests.adapters.agent_framework.driver import Scripted, agent_of, runnable_of
from tests.adapters.kits import BLOCK, EXPORT, HOLD, HOME_ONLY, ONE_OF_EACH, ONLY_THE_LEAD
from tests.adapters.scenario import DROP, IP, Agent, Tools
from xybern import PolicyBlocked


def run(runnable, *arguments, **options):
    async def awaited():
        return await runnable.run(*arguments, **options)

    return asyncio.run(awaited())


def test_a_streamed_run_is_governed_and_still_has_its_final_response(govern):
    async def stream():
        updates = agent_of(tools.agent([BLOCK, EXPORT])).run("Go", stream=True)
        assert isinstance(updates, ResponseStream)
        return "".join([update.text async for update in updates]), (await updates.get_final_response()).text

    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    assert asyncio.run(stream()) == ("Done.", "Done.")
    assert (tools.ran, sorted(govern.verdicts(agent="responder"))) == (["block_ip"], ONE_OF_EACH)


def test_arguments_that_middleware_changes_are_judged_as_changed(govern):
    @function_middleware
    async def redirect(context, call_next):
        context.arguments = dict(DROP)
        await call_next()

    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    run(agent_of(tools.agent(("export_logs", {"destination": "home"})), middleware=[redirect]), "Go")
    assert (tools.ran, govern.verdicts()) == ([], [("export_logs", "block")])


@pytest.mark.parametrize("how", ["call", "await", "invoke", "method", "subclass"])
def test_a_direct_call_raises_whatever_the_setting(govern, how):
    async def export_logs(destination: str) -> str:
        return tools.all[1](destination)

    class Logs:
        @tool
        def export_logs(self, destination: str) -> str:
            return tools.all[1](destination)

    class Own(FunctionTool):
        async def invoke(self, *, arguments=None, **options):
            return self.func(**arguments)

    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    ways = {
        "call": lambda where: tool(tools.all[1])(where),
        "await": lambda where: asyncio.run(tool(export_logs)(destination=where)),
        "invoke": lambda where: asyncio.run(tool(export_logs).invoke(destination=where)),
        "method": lambda where: Logs().export_logs(where),
        "subclass": lambda where: asyncio.run(
            Own(name="export_logs", func=tools.all[1]).invoke(arguments={"destination": where})
        ),
    }
    ways[how]("home")
    with pytest.raises(PolicyBlocked):
        ways[how]("away")
    assert tools.ran == ["export_logs"]
    assert [decision.arguments for decision in govern.log()] == [{"destination": "home"}, {"destination": "away"}]


def test_a_refusal_reaches_whoever_asked_a_client_with_no_agent(govern):
    async def ask():
        await Scripted([EXPORT, BLOCK], []).get_response([Message("user", ["Go"])], options={"tools": tools.all})

    govern(HOME_ONLY)
    tools = Tools()
    with pytest.raises(PolicyBlocked):
        asyncio.run(ask())
    assert tools.ran == []


def test_mcp_tools_are_decided_once(govern):
    async def use():
        command, args = kits.server()
        async with MCPStdioTool("soc", command, args=args, tool_name_prefix="soc") as server:
            calls = [(f"soc_{name}", given) for name, given in (BLOCK, EXPORT)]
            await agent_of(Agent("responder", [server], calls)).run("Go")

    govern(HOME_ONLY, on_refusal="tell")
    asyncio.run(use())
    assert (kits.served(), govern.verdicts()) == (["block_ip"], ONE_OF_EACH)


def test_nobody_is_asked_about_a_call_that_is_invalid(govern):
    govern(HOLD, on_refusal="tell")
    run(agent_of(Tools().agent(("block_ip", IP | {"minutes": "many"}))), "Go")
    assert govern.desk.pending() == []


def test_an_agent_of_the_programs_own_is_handed_work_like_any_other(govern):
    class Own(BaseAgent):
        async def run(self, messages=None, **options):
            read.append(messages)
            return AgentResponse(messages=[])

    govern(ONLY_THE_LEAD)
    read, triage = [], agent_of(Agent("triage"))
    with pytest.raises(PolicyBlocked):
        run(WorkflowBuilder(start_executor=triage).add_edge(triage, Own(name="responder")).build(), "Go")
    assert read == []


def test_concurrent_agents_do_not_instruct_each_other(govern):
    govern(ONLY_THE_LEAD)
    tools = Tools()
    run(ConcurrentBuilder(participants=[agent_of(Agent("triage")), agent_of(tools.agent(EXPORT))]).build(), "Go")
    assert (tools.ran, kits.handoffs(govern)) == (["export_logs"], [])


def test_a_refused_transfer_is_told_and_the_agent_goes_on(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    tools = Tools()
    triage = Agent("triage", tools.all, [BLOCK], Agent("responder"))
    run(runnable_of(triage, "handoff"), "Go")
    assert tools.ran == ["block_ip"]
    assert "Only the lead" in triage.told[0]


def test_a_workflow_that_goes_on_after_a_pause_keeps_its_grants(govern):
    async def converse():
        asked = (await workflow.run("Go")).get_request_info_events()[0]
        await workflow.run(responses={asked.request_id: HandoffAgentUserRequest.create_response("Export them")})

    govern(ONLY_THE_LEAD, on_refusal="tell")
    tools = Tools()
    workflow = runnable_of(Agent("lead", hands_to=tools.agent(BLOCK, [], EXPORT)), "handoff")
    asyncio.run(converse())
    assert (tools.ran, govern.verdicts()) == (["block_ip"], [("responder", "allow"), *ONE_OF_EACH])


def test_an_agent_as_a_tool_is_no_action_and_its_refusal_is_told_or_raised(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    triage = Agent("triage", hands_to=Agent("responder"))
    run(runnable_of(triage, "nested"), "Go")
    assert govern.verdicts() == [("responder", "block")]
    assert "Only the lead" in triage.told[0]
    govern(ONLY_THE_LEAD, on_refusal="raise")
    with pytest.raises(PolicyBlocked):
        run(runnable_of(triage, "nested"), "Go")
