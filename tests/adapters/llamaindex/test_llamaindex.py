import asyncio
import json
from contextlib import nullcontext
from importlib.metadata import version

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, CodeActAgent, ReActAgent
from llama_index.core.llms import ChatMessage, ChatResponse
from llama_index.core.program.function_program import get_function_tool
from llama_index.core.query_engine import CustomQueryEngine
from llama_index.core.tools import BaseTool, FunctionTool, QueryEngineTool, ToolMetadata, ToolOutput, calling
from llama_index.core.workflow import (
    Context,
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)
from pydantic import BaseModel, Field

from tests.adapters.kits import LENT_ONCE
from tests.adapters.llamaindex.driver import Scripted, agent_of, build
from tests.adapters.scenario import IP, Agent
from tests.adapters.test_contract import BLOCK, EXPORT, LOGS_STAY_HOME, ONLY_THE_LEAD, assert_the_approved_runs
from tests.support import rules
from xybern import PolicyBlocked

recent = pytest.mark.skipif(version("llama-index-core").startswith("0.13."), reason="LlamaIndex could not do this yet")


def run(workflow):
    async def main():
        return await workflow.run("Go.")

    return asyncio.run(main())


DIRECT = {
    "__call__": lambda tool, to: tool(destination=to),
    "by position": lambda tool, to: tool(to),
    "call": lambda tool, to: tool.call(destination=to),
    "acall": lambda tool, to: asyncio.run(tool.acall(to)),
}


@pytest.mark.parametrize("call", DIRECT.values(), ids=DIRECT)
def test_a_direct_call_is_decided_once_and_raises(govern, tools, call):
    govern(LOGS_STAY_HOME, on_refusal="tell")
    tool = FunctionTool.from_defaults(tools.all[1])
    call(tool, "home")
    with pytest.raises(PolicyBlocked):
        call(tool, "away")
    assert tools.ran == ["export_logs"]
    assert [d.arguments for d in govern.log()] == [{"destination": "home"}, {"destination": "away"}]


@recent
def test_partial_values_and_field_defaults_are_arguments_and_the_context_is_not(govern):
    govern()

    async def block_ip(ctx: Context, ip: str, zone: str, minutes: int = Field(5)) -> str:
        return "blocked"

    run(agent_of(Agent("responder"), BLOCK, [FunctionTool.from_defaults(block_ip, partial_params={"zone": "eu"})]))
    assert [d.arguments for d in govern.log()] == [IP | {"zone": "eu", "minutes": 5}]


def test_a_value_under_the_wrong_key_is_judged_under_the_right_one(govern, tools):
    govern(rules("rules: [{action: export_logs, when: {args.destination: away}, then: block}]"), on_refusal="tell")
    output = calling.call_tool(FunctionTool.from_defaults(tools.all[1]), {"place": "away"})
    assert output.is_error and tools.ran == []
    assert govern.verdicts() == [("export_logs", "block")]


def of_ones_own(ran):
    class Search(BaseTool):
        metadata = ToolMetadata("Searches.", "search")

        def __call__(self, input):
            ran.append(input)
            return ToolOutput(content="found", tool_name="search", raw_input={}, raw_output="found")

    return Search()


def query_engine(ran):
    class Engine(CustomQueryEngine):
        def custom_query(self, text):
            ran.append(text)
            return "found"

    return QueryEngineTool.from_defaults(Engine(), "search", "Searches.")


@pytest.mark.parametrize("kind", [of_ones_own, query_engine])
@pytest.mark.parametrize("through", ["agent", "call_tool", "acall_tool"])
def test_every_kind_of_tool_is_decided_once(govern, kind, through):
    govern(rules("rules: [{action: search, when: {args.input: salaries}, then: block}]"), on_refusal="tell")
    ran = []
    tool = kind(ran)
    for given in ({"input": "salaries"}, {"input": "holidays"}):
        if through == "agent":
            run(agent_of(Agent("responder"), ("search", given), [tool]))
        elif through == "call_tool":
            calling.call_tool(tool, given)
        else:
            asyncio.run(calling.acall_tool(tool, given))
    assert ran == ["holidays"]
    assert govern.verdicts() == [("search", "block"), ("search", "allow")]


def test_predict_and_call_follows_on_refusal(govern, tools):
    tool = FunctionTool.from_defaults(tools.all[1])
    govern(LOGS_STAY_HOME, on_refusal="tell")
    assert "Logs stay home" in str(Scripted([EXPORT]).predict_and_call([tool], "Go."))
    govern(LOGS_STAY_HOME, on_refusal="raise")
    with pytest.raises(PolicyBlocked):
        asyncio.run(Scripted([EXPORT]).apredict_and_call([tool], "Go."))
    assert tools.ran == []


def test_building_a_structured_answer_is_no_action(govern):
    govern("charter: 1\ndefault: block\n")

    class Summary(BaseModel):
        text: str

    assert calling.call_tool(get_function_tool(Summary), {"text": "Calm."}).raw_output == Summary(text="Calm.")
    assert govern.log() == []


class Speaking(Scripted):
    def chat(self, messages, **kwargs):
        return ChatResponse(message=ChatMessage(role="assistant", content=self.calls.pop(0)))


def test_agents_that_ask_in_text_are_governed(govern, tools):
    govern(rules("rules: [{action: [export_logs, execute], then: block}]"), on_refusal="tell")

    def execute(code: str) -> str:
        """Runs code."""
        tools.ran.append(code)

    asks = 'Thought: next\nAction: export_logs\nAction Input: {"destination": "away"}'
    run(ReActAgent(name="a", tools=tools.all, llm=Speaking([asks, "Thought: over\nAnswer: Done."])))
    run(CodeActAgent(execute, name="b", llm=Speaking(["<execute>print(1)</execute>", "Done."])))
    assert tools.ran == []
    assert [(d.agent, d.action) for d in govern.log()] == [("a", "export_logs"), ("b", "execute")]


@pytest.mark.parametrize("kind", ["nested", "workflow"])
def test_a_lead_reads_why_it_may_not_hand_off(govern, tools, kind):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    triage = Agent("triage", hands_to=tools.agent(BLOCK))
    asyncio.run(build(triage, "async", kind)("Go."))
    assert "Only the lead" in triage.told[0]


@pytest.mark.parametrize("kind", ["nested", "workflow", "next-agent"])
def test_a_held_handoff_blocks_no_loop(govern, tools, kind):
    govern(rules("handoffs: [{to: responder, from: [lead], then: escalate}]"), escalation_wait=60)

    async def main():
        started = asyncio.ensure_future(build(Agent("lead", hands_to=tools.agent(BLOCK)), "async", kind)("Go."))
        await asyncio.to_thread(govern.held)
        await asyncio.gather(started, asyncio.to_thread(govern.answer))

    asyncio.run(main())
    assert tools.ran == ["block_ip"]


def test_a_handoff_that_the_workflow_rejects_is_none(govern, tools):
    govern()
    lead = agent_of(Agent("lead"), ("handoff", {"to_agent": "nobody", "reason": "Go."}))
    run(AgentWorkflow([lead, agent_of(tools.agent())], root_agent="lead"))
    assert govern.log() == []


@pytest.mark.parametrize("saved", [False, pytest.param(True, marks=recent)])
def test_a_tool_that_waits_for_a_person_goes_on_under_its_grant(govern, tools, saved):
    govern(rules("handoffs: [{to: responder, from: [lead], lend: {actions: [confirm]}}]"), on_refusal="tell")

    async def confirm(ctx: Context) -> str:
        """Asks a person."""
        await ctx.wait_for_event(HumanResponseEvent, waiter_id="sure", waiter_event=InputRequiredEvent(prefix="Sure?"))
        tools.ran.append("confirm")
        return "confirmed"

    async def main():
        lead = agent_of(Agent("lead"), ("handoff", {"to_agent": "responder", "reason": "Go."}))
        workflow = AgentWorkflow([lead, agent_of(tools.agent(EXPORT), ("confirm", {}), [confirm])], root_agent="lead")
        handler = workflow.run("Go.")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                break
        if saved:
            context = handler.ctx.to_dict()
            await handler.cancel_run()
            handler = workflow.run(ctx=Context.from_dict(workflow, context))
        handler.ctx.send_event(HumanResponseEvent(response="yes"))
        await handler

    asyncio.run(main())
    assert tools.ran == ["confirm"]
    assert govern.verdicts()[-1] == ("export_logs", "block")
    assert saved or govern.verdicts()[:-1] == [("responder", "allow"), ("confirm", "allow")]


def test_what_was_approved_is_what_runs(govern):
    def call(block_ip, ips):
        FunctionTool.from_defaults(block_ip)(ips=ips)

    assert_the_approved_runs(govern, call)


def test_a_handoff_to_another_frameworks_agent_is_in_the_same_chain(govern, tools):
    other = pytest.importorskip("tests.adapters.openai_agents.driver", exc_type=ImportError)
    govern(ONLY_THE_LEAD, on_refusal="tell")

    async def delegate(task: str) -> str:
        """Pass a task on."""
        return (await other.streamed(other.agent_of(tools.agent(EXPORT, BLOCK)), task)).final_output

    run(agent_of(Agent("lead"), ("delegate", {"task": "Contain it."}), [delegate]))
    assert tools.ran == ["block_ip"]
    assert [d.on_behalf_of for d in govern.log(agent="responder")] == ["lead", "lead"]
    assert len({d.chain for d in govern.log()}) == 1


class Found(Event): ...


class Checked(Event): ...


def passed(govern):
    return sorted(d.agent + d.target for d in govern.log() if d.kind == "handoff")


@pytest.mark.parametrize(("source", "ran"), [("lead", ["block_ip"]), ("triage", [])])
def test_a_step_of_ones_own_workflow_is_handed_work_by_the_step_before(govern, tools, source, ran):
    class Contain(Workflow):
        @step
        async def look(self, event: StartEvent) -> Found:
            await agent_of(Agent(source)).run("Look.")
            return Found()

        @step
        def plain_code(self, event: Found) -> Checked:
            return Checked()

        @step
        async def contain(self, event: Checked) -> StopEvent:
            return StopEvent(await agent_of(tools.agent(BLOCK, EXPORT)).run("Contain it."))

    async def main():
        await Contain().run()

    govern(ONLY_THE_LEAD, on_refusal="tell")
    with nullcontext() if ran else pytest.raises(Exception, match="Only the lead"):
        asyncio.run(main())
    assert (tools.ran, passed(govern), len({d.chain for d in govern.log()})) == (ran, [source + "responder"], 1)


@recent
def test_work_follows_events_as_they_fan_out_and_are_collected(govern):
    class Fan(Workflow):
        @step
        async def look(self, context: Context, event: StartEvent) -> Found | None:
            await agent_of(Agent("a")).run("Look.")
            for name in "bc":
                context.send_event(Found(name=name))

        @step(num_workers=1)
        async def check(self, event: Found) -> Checked:
            await agent_of(Agent(event.name)).run("Check.")
            return Checked()

        @step
        async def join(self, context: Context, event: Checked) -> StopEvent | None:
            if context.collect_events(event, [Checked] * 2) is None:
                return None
            await asyncio.gather(*(agent_of(Agent(name)).run("Sum up.") for name in "de"))
            return StopEvent(await agent_of(Agent("f")).run("Report."))

    async def main():
        await Fan().run()

    govern()
    asyncio.run(main())
    assert passed(govern) == ["ab", "ac", "bd", "be", "cd", "ce", "df", "ef"]


def three_of(responder):
    desk, lead = (
        agent_of(Agent(name), ("handoff", {"to_agent": target, "reason": "Go."}))
        for name, target in [("desk", "lead"), ("lead", "responder")]
    )
    return AgentWorkflow([desk, lead, responder], root_agent="desk")


@pytest.mark.parametrize("context", ["given", "the handler's", "saved"])
@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_an_agent_left_in_control_is_under_every_grant_above_it_at_the_next_message(govern, tools, mode, context):
    async def converse():
        handler = workflow.run("Go.", ctx=Context(workflow) if context == "given" else None)
        await handler
        again = handler.ctx
        if context == "saved":
            saved = json.loads(json.dumps(again.to_dict()))
            assert ("xybern" in saved) == (mode == "enforce")
            again = Context.from_dict(workflow, saved)
        govern(LENT_ONCE, on_refusal="tell")
        workflow.agents["responder"].llm = agent_of(tools.agent(EXPORT, BLOCK)).llm
        await workflow.run("Export them.", ctx=again)

    govern(LENT_ONCE, mode)
    workflow = three_of(agent_of(tools.agent()))
    asyncio.run(converse())
    assert tools.ran == ["block_ip"]


@recent
@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_a_run_saved_while_it_waits_is_under_every_grant_above_it_and_refills_none(govern, tools, mode):
    async def confirm(ctx: Context) -> str:
        """Asks a person."""
        await ctx.wait_for_event(HumanResponseEvent, waiter_id="sure", waiter_event=InputRequiredEvent(prefix="Sure?"))
        return "confirmed"

    async def main():
        handler = workflow.run("Go.")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                break
        saved = json.loads(json.dumps(handler.ctx.to_dict()))
        await handler.cancel_run()
        govern(charter, on_refusal="tell")
        handler = workflow.run(ctx=Context.from_dict(workflow, saved))
        handler.ctx.send_event(HumanResponseEvent(response="yes"))
        await handler

    charter = rules("handoffs: [{to: lead, from: [desk], lend: {actions: [block_ip, confirm], max_actions: 3}}]")
    govern(charter, mode, on_refusal="tell")
    workflow = three_of(agent_of(tools.agent(BLOCK, ("confirm", {}), EXPORT, BLOCK), more_tools=[confirm]))
    asyncio.run(main())
    assert tools.ran == ["block_ip"] * (1 if mode == "enforce" else 2)  # observing spends no enforced grant


@recent
def test_ones_own_workflow_saved_while_it_waits_goes_on_under_its_grants(govern, tools):
    class Contain(Workflow):
        @step
        async def look(self, event: StartEvent) -> InputRequiredEvent:
            await agent_of(Agent("desk")).run("Look.")
            await agent_of(tools.agent(BLOCK, name="lead")).run("Look.")
            return InputRequiredEvent(prefix="Sure?")

        @step
        async def contain(self, event: HumanResponseEvent) -> StopEvent:
            return StopEvent(await agent_of(tools.agent(EXPORT, BLOCK)).run("Contain it."))

    async def main():
        handler = Contain().run()
        await anext(handler.stream_events())
        saved = json.loads(json.dumps(handler.ctx.to_dict()))
        await handler.cancel_run()
        workflow = Contain()
        handler = workflow.run(ctx=Context.from_dict(workflow, saved))
        handler.ctx.send_event(HumanResponseEvent(response="yes"))
        await handler

    govern(LENT_ONCE, on_refusal="tell")
    asyncio.run(main())
    assert (tools.ran, passed(govern)) == (["block_ip"], ["desklead", "leadresponder"])
