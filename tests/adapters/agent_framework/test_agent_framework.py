import asyncio
from typing import Annotated, Never

import agent_framework
import pytest
from agent_framework import (
    AgentExecutorResponse,
    AgentResponse,
    BaseAgent,
    FileCheckpointStorage,
    FunctionTool,
    MCPStdioTool,
    Message,
    ResponseStream,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    function_middleware,
    tool,
)
from agent_framework.orchestrations import (
    ConcurrentBuilder,
    GroupChatBuilder,
    HandoffAgentUserRequest,
    HandoffBuilder,
    SequentialBuilder,
)
from pydantic import AfterValidator

from tests.adapters import kits
from tests.adapters.agent_framework.driver import Scripted, agent_of, runnable_of
from tests.adapters.kits import BLOCK, EXPORT, HOLD, HOME_ONLY, LENT_ONCE, ONE_OF_EACH, ONLY_THE_LEAD
from tests.adapters.scenario import DROP, IP, Agent, Tools
from tests.support import rules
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

    govern(kits.HOLD_EXPORT, on_refusal="tell", escalation_wait=0)
    asyncio.run(use())
    kits.assert_decided_once_for_the_server(govern)


def test_nobody_is_asked_about_a_call_that_is_invalid(govern):
    govern(HOLD, on_refusal="tell")
    run(agent_of(Tools().agent(("block_ip", IP | {"minutes": "many"}))), "Go")
    assert govern.admin_api.pending() == []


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


def in_a_row(storage, *agents):
    """Built anew each time, as another process would."""
    built = [agent_of(agent) for agent in agents]
    return WorkflowBuilder(name="soc", start_executor=built[0], checkpoint_storage=storage).add_chain(built).build()


def checkpoints(storage):
    return sorted(asyncio.run(storage.list_checkpoints(workflow_name="soc")), key=lambda saved: saved.timestamp)


def test_a_workflow_restored_from_a_checkpoint_keeps_its_grants_and_what_they_have_used(govern, tmp_path):
    govern(
        rules("handoffs: [{to: analyst, from: [lead], lend: {actions: [block_ip], max_actions: 1}}]"), on_refusal="tell"
    )
    storage, tools = FileCheckpointStorage(tmp_path / "saved"), Tools()
    run(in_a_row(storage, Agent("lead"), tools.agent(BLOCK, name="analyst"), Agent("responder")), "Go")
    waiting = next(saved for saved in checkpoints(storage) if saved.messages.get("analyst"))
    restored = in_a_row(storage, Agent("lead"), Agent("analyst"), tools.agent(BLOCK, EXPORT))
    run(restored, checkpoint_id=waiting.checkpoint_id)
    assert (tools.ran, govern.verdicts()[-2:]) == (["block_ip"], [("block_ip", "block"), ("export_logs", "block")])
    assert len({decision.chain for decision in govern.log()}) == 1


def test_a_conversation_restored_from_a_checkpoint_keeps_its_grants(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    storage, tools = agent_framework.InMemoryCheckpointStorage(), Tools()
    first = runnable_of(Agent("lead", hands_to=tools.agent(BLOCK)), "handoff")
    asked = run(first, "Go", checkpoint_storage=storage).get_request_info_events()[0]
    saved = asyncio.run(storage.get_latest(workflow_name=first.name))
    restored = runnable_of(Agent("lead", hands_to=tools.agent(EXPORT)), "handoff")
    run(restored, checkpoint_id=saved.checkpoint_id, checkpoint_storage=storage)
    run(restored, responses={asked.request_id: HandoffAgentUserRequest.create_response("Export them")})
    assert (tools.ran, govern.verdicts()) == (["block_ip"], [("responder", "allow"), *ONE_OF_EACH])
    assert [decision.step for decision in govern.log()] == [1, 2, 3]


def test_observing_leaves_checkpoints_alone(govern):
    govern(mode="observe")
    storage = agent_framework.InMemoryCheckpointStorage()
    run(in_a_row(storage, Agent("lead"), Agent("responder")), "Go")
    assert {"xybern" in saved.metadata for saved in checkpoints(storage)} == {False}


def three_as(kind, last):
    """Work goes from desk to lead to the last."""

    @executor(id="tidy")
    async def tidy(response: AgentExecutorResponse, context: WorkflowContext[str]) -> None:
        await context.send_message("Tidied.")

    @executor(id="hand_out")
    async def hand_out(response: AgentExecutorResponse, context: WorkflowContext[Never, str]) -> None:
        await context.yield_output("Looked at.")

    desk, lead, other, responder = (agent_of(agent) for agent in (Agent("desk"), Agent("lead"), Agent("other"), last))
    graph = WorkflowBuilder(name="soc", start_executor=desk)
    if kind == "plain code between":
        return graph.add_chain([desk, tidy, lead, responder]).build()
    if kind == "branches":
        graph.add_edge(desk, other, lambda _: False).add_edge(desk, responder, lambda _: False)
        return graph.add_edge(other, responder).add_chain([desk, lead, responder]).build()
    if kind == "cycle":
        return graph.add_chain([desk, tidy, lead, responder]).add_edge(responder, desk, lambda _: False).build()
    if kind == "inner workflow":
        inner = WorkflowBuilder(name="inner", start_executor=desk, output_from=[hand_out])
        inner = inner.add_chain([desk, lead, hand_out]).build()
        held = agent_framework.WorkflowExecutor(inner, "held")
        return WorkflowBuilder(name="soc", start_executor=held).add_edge(held, responder).build()
    if kind == "sequence":
        return SequentialBuilder(participants=[desk, lead, responder]).build()
    return GroupChatBuilder(
        participants=[responder, other, lead, desk],
        selection_func=lambda state: ["desk", "lead", "responder"][state.current_round],
        max_rounds=3,
    ).build()


@pytest.mark.parametrize("kind", ["plain code between", "branches", "cycle", "inner workflow", "sequence", "group"])
def test_each_checkpoint_saved_while_observing_is_resumed_under_its_grants(govern, kind):
    govern(LENT_ONCE, "observe")
    storage, tools = agent_framework.InMemoryCheckpointStorage(), Tools()
    run(first := three_as(kind, Agent("responder")), "Go", checkpoint_storage=storage)
    govern(LENT_ONCE, on_refusal="tell")
    expected, resumed = kits.handoffs(govern), 0
    for saved in asyncio.run(storage.list_checkpoints(workflow_name=first.name)):
        before, responder = len(kits.handoffs(govern)), tools.agent(EXPORT, BLOCK)
        run(three_as(kind, responder), checkpoint_id=saved.checkpoint_id, checkpoint_storage=storage)
        if responder.told:
            resumed += 1
            assert kits.handoffs(govern)[before:] == expected
    assert resumed > 1 and tools.ran == ["block_ip"] * resumed


def test_a_conversation_saved_while_observing_is_resumed_under_its_grants(govern):
    def conversation(responder):
        options = {"require_per_service_call_history_persistence": True}
        desk = agent_of(Agent("desk"), ("handoff_to_lead", {}), **options)
        members = [desk, agent_of(Agent("lead"), ("handoff_to_responder", {}), **options)]
        return HandoffBuilder(participants=[*members, agent_of(responder, **options)]).with_start_agent(desk).build()

    govern(LENT_ONCE, "observe")
    storage, tools = agent_framework.InMemoryCheckpointStorage(), Tools()
    asked = run(first := conversation(tools.agent()), "Go", checkpoint_storage=storage).get_request_info_events()[0]
    saved = asyncio.run(storage.get_latest(workflow_name=first.name))
    govern(LENT_ONCE, on_refusal="tell")
    restored = conversation(tools.agent(EXPORT, BLOCK))
    run(restored, checkpoint_id=saved.checkpoint_id, checkpoint_storage=storage)
    run(restored, responses={asked.request_id: HandoffAgentUserRequest.create_response("Export them")})
    assert tools.ran == ["block_ip"]


@pytest.mark.parametrize("mode", ["observe", "enforce"])
@pytest.mark.parametrize("where", ["here", "from a checkpoint"])
def test_a_functional_workflow_that_replays_its_steps_keeps_its_grants(govern, mode, where):
    @agent_framework.step
    async def ask(name: str, whole: bool) -> AgentResponse | str:
        response = await agent_of(Agent(name)).run("Look.")
        return response if whole else response.text

    async def flow(text: str, ctx: agent_framework.RunContext) -> None:
        for name in ("desk", "lead"):
            await ask(name, (mode, where) == ("observe", "from a checkpoint"))  # which has nothing else to go by
        await ctx.request_info("Sure?", str, request_id="sure")
        await agent_of(tools.agent(EXPORT, BLOCK)).run(text)

    def built():
        made = agent_framework.workflow(flow)
        return made.build() if hasattr(made, "build") else made

    govern(LENT_ONCE, mode)
    storage, tools, first = agent_framework.InMemoryCheckpointStorage(), Tools(), built()
    run(first, "Go", checkpoint_storage=storage)
    govern(LENT_ONCE, on_refusal="tell")
    if where == "here":
        run(first, responses={"sure": "yes"})
    else:
        saved = asyncio.run(storage.get_latest(workflow_name=first.name))
        run(built(), checkpoint_id=saved.checkpoint_id, checkpoint_storage=storage, responses={"sure": "yes"})
    assert tools.ran == ["block_ip"]


def test_in_a_functional_workflow_agents_side_by_side_follow_the_one_before(govern):
    async def wait(seconds: float) -> None:
        """Wait."""
        await asyncio.sleep(seconds)

    @agent_framework.workflow
    async def flow(text: str) -> None:
        await agent_of(Agent("a")).run(text)
        await asyncio.gather(*(agent_of(Agent(name, [wait], [("wait", {"seconds": 0.2})])).run(text) for name in "bc"))
        await agent_of(Agent("d")).run(text)

    govern()
    run(flow.build() if hasattr(flow, "build") else flow, "Go")
    assert sorted(source + target for source, target, _ in kits.handoffs(govern)) == ["ab", "ac", "bd", "cd"]


def test_work_is_followed_through_a_workflow_that_stands_in_for_an_agent(govern):
    govern()
    inner = WorkflowBuilder(start_executor=agent_of(Agent("b"))).build().as_agent()
    first, team, last = agent_of(Agent("a")), agent_framework.AgentExecutor(inner, id="team"), agent_of(Agent("c"))
    run(WorkflowBuilder(start_executor=first).add_chain([first, team, last]).build(), "Go")
    assert kits.handoffs(govern) == [("a", "b", "allow"), ("b", "c", "allow")]


def test_what_was_validated_before_the_middleware_is_not_validated_again(govern):
    from agent_framework import FunctionTool, function_middleware

    if not hasattr(FunctionTool, "_prepare_arguments"):
        pytest.skip("earlier releases themselves validate a call twice")
    paid = []

    def pay(amount: Annotated[int, AfterValidator(lambda amount: amount * 100)]) -> str:
        paid.append(amount)
        return "paid"

    @function_middleware
    async def passing(context, call_next):
        await call_next()

    govern(mode="observe")
    asyncio.run(agent_of(Agent("clerk", [pay], [("pay", {"amount": 7})])).run("Go", middleware=[passing]))
    assert ([decision.arguments for decision in govern.log()], paid) == ([{"amount": 700}], [700])
