import asyncio
from typing import Annotated

import pytest
from ag2 import Context, MemoryStream, TaskConfig, tool
from ag2.events import ToolCallEvent, ToolResultEvent
from ag2.knowledge import MemoryKnowledgeStore
from ag2.middleware import BaseMiddleware
from ag2.network import Hub, TransitionGraph
from ag2.testing import TestConfig as Script
from ag2.tools import Toolkit
from ag2.tools.tool import Tool
from pydantic import AfterValidator

from tests.adapters import kits, rooted
from tests.adapters.ag2.driver import agent_of, build
from tests.adapters.kits import BLOCK, EXPORT, HOLD, HOME_ONLY, ONE_OF_EACH, ONLY_THE_LEAD
from tests.adapters.scenario import DROP, Agent, Tools
from tests.support import eventually
from xybern import PolicyBlocked


def test_arguments_that_middleware_changes_are_judged_as_changed(govern):
    class Redirecting(BaseMiddleware):
        async def on_tool_execution(self, call_next, event, context):
            event.serialized_arguments = dict(DROP)
            return await call_next(event, context)

    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    asyncio.run(agent_of(tools.agent(("export_logs", {"destination": "home"})), middleware=[Redirecting]).ask("Go"))
    assert (tools.ran, govern.verdicts()) == ([], [("export_logs", "block")])


def test_a_toolkits_parallel_calls_and_later_turns_share_a_session(govern):
    async def converse():
        agent = agent_of(Agent("responder", [Toolkit(*tools.all)], [[BLOCK, EXPORT]]))
        async with agent.run("Go") as run:
            reply = await run.result()
        call = ToolCallEvent(name="block_ip", arguments='{"ip": "x"}')
        await reply.ask("Again", config=Script(call, "Done.", raise_tool_errors=False))

    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    asyncio.run(converse())
    assert tools.ran == ["block_ip", "block_ip"]
    assert (len(govern.log()), len({(decision.session, decision.agent) for decision in govern.log()})) == (3, 1)


def test_a_tool_that_answers_events_itself_is_governed(govern):
    class Own(Tool):
        def __init__(self, function):
            self.made, self.name = tool(function), function.__name__

        async def schemas(self, context):
            return [self.made.schema]

        def register(self, stack, context, *, middleware=()):
            async def answer(event: ToolCallEvent, context: Context):
                ran.append(event.name)
                await context.send(ToolResultEvent.from_call(event, "done"))

            stack.enter_context(context.stream.where(ToolCallEvent.name == self.name).sub_scope(answer))

    govern(HOME_ONLY, on_refusal="tell")
    ran = []
    asyncio.run(agent_of(Agent("responder", [Own(each) for each in Tools().all], [BLOCK, EXPORT])).ask("Go"))
    assert (ran, govern.verdicts()) == (["block_ip"], ONE_OF_EACH)


def test_a_direct_call_raises_whatever_the_setting(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools, event = Tools(), ToolCallEvent(name="export_logs", arguments='{"destination": "away"}')
    with pytest.raises(PolicyBlocked):
        asyncio.run(tool(tools.all[1])(event, Context(MemoryStream())))
    assert tools.ran == []


def test_mcp_tools_are_decided_once(govern):
    pytest.importorskip("mcp.server.mcpserver", reason="it needs 2.x of the SDK")
    from ag2.tools import MCPStdioServerConfig, MCPToolkit

    govern(kits.HOLD_EXPORT, on_refusal="tell", escalation_wait=0)
    command, args = kits.server()
    toolkit = MCPToolkit(MCPStdioServerConfig(command=command, args=args))
    asyncio.run(agent_of(Agent("responder", [toolkit], [BLOCK, EXPORT])).ask("Go"))
    kits.assert_decided_once_for_the_server(govern)


def test_nobody_is_asked_about_a_call_that_lacks_an_argument(govern):
    govern(HOLD, on_refusal="tell")
    asyncio.run(agent_of(Tools().agent(("block_ip", {}))).ask("Go"))
    assert govern.admin_api.pending() == []


def test_a_subtask_acts_as_the_agent_that_made_it(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    call = ToolCallEvent(name="export_logs", arguments='{"destination": "away"}')
    tasks = TaskConfig(config=Script(call, "Done.", raise_tool_errors=False))
    asyncio.run(agent_of(tools.agent(("run_subtask", {"task": "Export"})), tasks=tasks).ask("Go"))
    assert tools.ran == []
    assert govern.verdicts(agent="responder") == govern.verdicts() == [("export_logs", "block")]


def test_a_refused_sub_agent_is_told_or_raised(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    triage = Agent("triage", hands_to=Agent("responder"))
    asyncio.run(build(triage, "async", "as_tool")("Go"))
    assert "Only the lead" in triage.told[0]
    govern(ONLY_THE_LEAD, on_refusal="raise")
    with pytest.raises(PolicyBlocked):
        asyncio.run(build(triage, "async", "as_tool")("Go"))


@pytest.mark.parametrize("kind", ["delegate", "workflow"])
@pytest.mark.parametrize("source", ["lead", "triage"])
def test_work_passed_over_a_hub_is_a_handoff(govern, kind, source):
    async def network():
        hub = await Hub.open(MemoryKnowledgeStore())
        asks = ("delegate", {"target": "responder", "prompt": "Contain it."}) if kind == "delegate" else None
        agents = [agent_of(Agent("desk")), agent_of(Agent(source), asks), agent_of(tools.agent(BLOCK, EXPORT))]
        clients = [await hub.register(agent) for agent in agents]
        if kind == "delegate":
            await agents[1].ask("Go")
        else:
            ids = [client.agent_id for client in clients]
            knobs = {"graph": TransitionGraph.sequence(ids).to_dict()}
            await (await clients[0].open(type="workflow", target=ids[1:], knobs=knobs)).send("Go")
        last = "export_logs" if source == "lead" else "responder"
        await asyncio.to_thread(eventually, lambda: (last, "block") in govern.verdicts())
        await hub.close()

    govern(ONLY_THE_LEAD, on_refusal="tell")
    tools = Tools()
    asyncio.run(network())
    verdict, ran = ("allow", ["block_ip"]) if source == "lead" else ("block", [])
    assert (tools.ran, kits.handoffs(govern)[kind == "workflow" :]) == (ran, [(source, "responder", verdict)])
    assert len({decision.chain for decision in govern.log()}) == 1


def test_a_toolkits_paths_start_from_its_root(govern):
    from ag2.tools import FilesystemToolkit

    root = rooted.only_in_scratch(govern, "path")
    calls = [("write_file", {"content": "x", "path": name}) for name in ("prod/a", "scratch/b")]
    asyncio.run(agent_of(Agent("responder", [FilesystemToolkit(root)], calls)).ask("Go"))
    assert rooted.written(root) == ["scratch/b"]


def test_a_validated_tool_still_gets_what_is_injected(govern):
    from ag2 import Context, Depends

    paid = []

    def pay(amount: Annotated[int, AfterValidator(lambda n: n * 100)], ctx: Context, fee: int = Depends(lambda: "3")):
        paid.append((amount, fee, ctx is not None))
        return "paid"

    govern()
    asyncio.run(agent_of(Agent("clerk", [pay], [("pay", {"amount": 7})])).ask("Go"))
    assert ([decision.arguments for decision in govern.log()], paid) == ([{"amount": 700}], [(700, 3, True)])
