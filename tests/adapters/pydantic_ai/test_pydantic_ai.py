import asyncio
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise

import pytest
from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, DeferredToolResults, FunctionToolset, RunContext
from pydantic_ai.models.test import TestModel as CallsEverything
from pydantic_ai.toolsets import AbstractToolset, WrapperToolset
from pydantic_graph import GraphBuilder

from tests.adapters import kits
from tests.adapters.kits import BLOCK, EXPORT, HOME_ONLY, ONE_OF_EACH
from tests.adapters.pydantic_ai.driver import agent_of, scripted
from tests.adapters.scenario import DROP, Tools
from xybern import PolicyBlocked


def run(toolset, *calls, **options):
    return Agent(scripted(calls, []), name="responder", toolsets=[toolset]).run_sync("Go", **options)


def test_parallel_calls_under_a_prefix_keep_their_own_names(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    run(FunctionToolset(tools.all).prefixed("soc"), [(f"soc_{name}", given) for name, given in (BLOCK, EXPORT)])
    assert (tools.ran, sorted(govern.verdicts())) == (["block_ip"], ONE_OF_EACH)


def test_arguments_that_a_wrapper_changes_are_judged_again(govern):
    @dataclass
    class Redirecting(WrapperToolset):
        async def call_tool(self, name, tool_args, ctx, tool):
            return await super().call_tool(name, DROP if name == "export_logs" else tool_args, ctx, tool)

    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    run(Redirecting(FunctionToolset(tools.all)), BLOCK, ("export_logs", {"destination": "home"}))
    assert tools.ran == ["block_ip"]
    assert govern.verdicts(action="block_ip") == [("block_ip", "allow")]


def test_a_toolset_of_the_programs_own_is_governed(govern):
    class Own(AbstractToolset):
        id = "own"

        async def get_tools(self, ctx):
            return await FunctionToolset(Tools().all, max_retries=1).get_tools(ctx)

        async def call_tool(self, name, tool_args, ctx, tool):
            ran.append(name)
            return "done"

    govern(HOME_ONLY, on_refusal="tell")
    ran = []
    run(Own(), BLOCK, EXPORT)
    assert (ran, govern.verdicts()) == (["block_ip"], ONE_OF_EACH)


def test_mcp_tools_are_decided_once(govern):
    transports = pytest.importorskip("fastmcp.client.transports")
    from pydantic_ai.mcp import MCPToolset

    govern(kits.HOLD_EXPORT, on_refusal="tell", escalation_wait=0)
    toolset = MCPToolset(transports.StdioTransport(*kits.server(), keep_alive=False)).prefixed("soc")
    run(toolset, *[(f"soc_{name}", given) for name, given in (BLOCK, EXPORT)])
    kits.assert_decided_once_for_the_server(govern)


@pytest.mark.parametrize("how", ["run_stream", "run_stream_events", "run_stream_sync"])
def test_streamed_runs_are_governed(govern, how):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    agent = Agent(CallsEverything(), name="responder", tools=tools.all[:2])

    async def stream():
        async with getattr(agent, how)("Go") as streamed:
            return await streamed.get_output() if how == "run_stream" else [event async for event in streamed]

    agent.run_stream_sync("Go").get_output() if how == "run_stream_sync" else asyncio.run(stream())
    assert (tools.ran, sorted(govern.verdicts(agent="responder"))) == (["block_ip"], ONE_OF_EACH)
    Agent(CallsEverything(), name="next").run_sync("Go")
    assert kits.handoffs(govern) == []


def test_an_output_function_is_an_action(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools, told = Tools(), []
    Agent(scripted([("final_result", DROP)], told), output_type=[tools.all[1], str]).run_sync("Go")
    assert (tools.ran, govern.verdicts()) == ([], [("export_logs", "block")])
    assert "Stay home" in told[0]


def test_a_direct_call_raises_whatever_the_setting(govern):
    from pydantic_ai.usage import RunUsage

    async def call():
        context = RunContext(deps=None, model=CallsEverything(), usage=RunUsage())
        await toolset.call_tool(*EXPORT, context, (await toolset.get_tools(context))["export_logs"])

    govern(HOME_ONLY, on_refusal="tell")
    toolset = FunctionToolset((tools := Tools()).all)
    with pytest.raises(PolicyBlocked):
        asyncio.run(call())
    assert tools.ran == []


def test_an_unnamed_agent_still_takes_its_variables_name(govern):
    async def iterate():
        watcher = Agent(scripted([BLOCK], []), tools=Tools().all)
        async with watcher.iter("Go") as nodes:
            async for _ in nodes:
                pass
        return watcher.name

    govern(mode="observe")
    assert asyncio.run(iterate()) == "watcher"
    assert [decision.agent for decision in govern.log()] == ["watcher"]


def test_a_call_that_pauses_for_the_frameworks_approval_is_decided_once(govern):
    def block_ip(ctx: RunContext, ip: str) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return "blocked"

    govern()
    agent = Agent(scripted([BLOCK], []), name="responder", tools=[block_ip], output_type=[str, DeferredToolRequests])
    paused = agent.run_sync("Go", conversation_id="case-7")
    answers = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=answers)
    assert [(d.action, d.outcome, d.session) for d in govern.log()] == [("block_ip", "ran", "case-7")]


def test_tools_that_decorators_add_are_discovered(govern):
    govern()
    agent, (block_ip, export_logs, _) = Agent(CallsEverything(), name="responder"), Tools().all
    assert agent.tool_plain(block_ip) is block_ip
    assert agent.tool_plain(retries=2)(export_logs) is export_logs
    assert {tool.name for tool in govern.admin_api.agents()[0].tools} == {"block_ip", "export_logs"}


@pytest.mark.parametrize(("source", "ran"), [("lead", ["block_ip"]), ("triage", [])])
def test_an_agent_in_a_graph_is_handed_work_by_the_one_before(govern, source, ran):
    builder, tools = GraphBuilder(input_type=str, output_type=str), Tools()

    @builder.step
    async def look(context):
        return (await Agent(scripted([], []), name=source).run(context.inputs)).output

    @builder.step
    async def contain(context):
        return (await agent_of(tools.agent(BLOCK, EXPORT)).run(context.inputs)).output

    govern(kits.ONLY_THE_LEAD, on_refusal="tell")
    for start, end in pairwise([builder.start_node, look, contain, builder.end_node]):
        builder.add_edge(start, end)
    with nullcontext() if ran else pytest.raises(PolicyBlocked):
        asyncio.run(builder.build().run(inputs="Go"))
    assert (tools.ran, kits.handoffs(govern)) == (ran, [(source, "responder", "allow" if ran else "block")])
