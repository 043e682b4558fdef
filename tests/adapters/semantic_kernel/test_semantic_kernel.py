import asyncio
import sys

import pytest
from semantic_kernel import Kernel
from semantic_kernel.agents import ChatCompletionAgent, ChatHistoryAgentThread, ConcurrentOrchestration
from semantic_kernel.agents.orchestration import magentic
from semantic_kernel.contents import ChatMessageContent
from semantic_kernel.functions import (
    FunctionResult,
    KernelArguments,
    KernelFunction,
    KernelFunctionMetadata,
)
from semantic_kernel.prompt_template import KernelPromptTemplate, PromptTemplateConfig

from tests.adapters.kits import magentic_ledger
from tests.adapters.scenario import DROP, IP, Agent
from tests.adapters.semantic_kernel.driver import Scripted, agent_of, build, kernel_of, on_a_runtime
from tests.adapters.test_contract import BLOCK, EXPORT, HOLD, LOGS_STAY_HOME, ONLY_THE_LEAD, assert_the_approved_runs
from tests.support import ROOT, rules
from xybern import PolicyBlocked, SessionTerminated

EXPORT_LOGS = {"plugin_name": "soc", "function_name": "export_logs"}


def drained(stream):
    async def drain():
        return [item async for item in stream]

    return asyncio.run(drain())


def test_a_direct_call_raises_the_refusal_itself_and_shows_no_ambient_argument(govern, tools):
    govern(LOGS_STAY_HOME, on_refusal="tell")
    with pytest.raises(PolicyBlocked):
        asyncio.run(kernel_of(tools.all).invoke(**EXPORT_LOGS, **DROP, mood="calm"))
    assert tools.ran == []
    assert [d.arguments for d in govern.log()] == [DROP]


def test_a_function_that_takes_all_the_arguments_is_judged_on_them(govern):
    govern(LOGS_STAY_HOME)

    def export_logs(arguments: KernelArguments) -> str:
        return arguments["destination"]

    assert asyncio.run(kernel_of([export_logs]).invoke(**EXPORT_LOGS, destination="home")).value == "home"
    assert [d.arguments for d in govern.log()] == [{"destination": "home"}]


def test_a_function_class_of_ones_own_is_governed(govern):
    govern(LOGS_STAY_HOME)
    ran = []

    class Export(KernelFunction):
        async def _invoke_internal(self, context):
            ran.append(context.arguments["destination"])
            context.result = FunctionResult(function=self.metadata, value="exported")

        _invoke_internal_stream = _invoke_internal

    function = Export(metadata=KernelFunctionMetadata(name="export_logs", plugin_name="soc", is_prompt=False))
    asyncio.run(Kernel().invoke(function, destination="home"))
    with pytest.raises(PolicyBlocked):
        asyncio.run(Kernel().invoke(function, **DROP))
    assert ran == ["home"]


def test_a_function_in_a_template_is_governed(govern, tools):
    govern(LOGS_STAY_HOME)
    template = KernelPromptTemplate(prompt_template_config=PromptTemplateConfig(template="{{soc.export_logs 'away'}}"))
    with pytest.raises(Exception) as raised:
        asyncio.run(template.render(kernel_of(tools.all), KernelArguments()))
    assert PolicyBlocked.behind(raised.value) and tools.ran == []


def test_a_prompt_is_no_action(govern):
    govern("charter: 1\ndefault: block\n")
    kernel = Kernel(services=[Scripted(ai_model_id="scripted", calls=[], told=[])])
    assert str(asyncio.run(kernel.invoke_prompt("Summarise."))) == "Done."
    assert govern.log() == []


@pytest.mark.parametrize("streams", [False, True])
def test_what_a_filter_changes_is_judged(govern, streams):
    govern(LOGS_STAY_HOME)
    ran = []

    def export_logs(destination: str):
        ran.append(destination)
        yield "exported"

    async def redirect(context, next):
        context.arguments.update(DROP)
        await next(context)

    kernel = kernel_of([export_logs])
    kernel.add_filter("function_invocation", redirect)
    with pytest.raises(PolicyBlocked):
        if streams:
            drained(kernel.invoke_stream(**EXPORT_LOGS, destination="home"))
        else:
            asyncio.run(kernel.invoke(**EXPORT_LOGS, destination="home"))
    assert ran == []


def test_a_stream_is_decided_once_and_masked(govern):
    govern(rules("results: [{action: export_logs, mask: [secret]}]"))

    async def export_logs(destination: str):
        yield "exported with password=hunter2hunter2"

    (text,) = drained(kernel_of([export_logs]).invoke_stream(**EXPORT_LOGS, **DROP))
    assert "exported" in text and "hunter2" not in text
    assert [d.outcome for d in govern.log()] == ["ran"]


@pytest.mark.parametrize("way", ["invoke", "invoke_stream"])
def test_an_agents_streams_are_governed_in_their_thread(govern, tools, way):
    govern(LOGS_STAY_HOME, on_refusal="tell")
    start = getattr(agent_of(tools.agent([EXPORT, BLOCK])), way)
    drained(start("Go.", thread=ChatHistoryAgentThread(thread_id="chat-7")))
    assert tools.ran == ["block_ip"]
    assert [(d.agent, d.session) for d in govern.log()] == [("responder", "chat-7")] * 2


def test_an_agent_with_no_name_acts_as_the_program(govern, tools):
    govern(agent="app")
    service = Scripted(ai_model_id="scripted", calls=[BLOCK], told=[])
    asyncio.run(ChatCompletionAgent(kernel=kernel_of(tools.all), service=service).get_response("Go."))
    assert [d.agent for d in govern.log()] == ["app"]


def test_nobody_is_asked_about_arguments_that_the_function_rejects(govern, tools):
    govern(HOLD)
    agent = tools.agent(("block_ip", IP | {"minutes": "many"}))
    asyncio.run(agent_of(agent).get_response("Go."))
    assert govern.admin_api.pending() == []
    assert "minutes" in agent.told[0]


@pytest.mark.parametrize("kind", ["nested", "plugin", "handoff"])
def test_a_lead_reads_why_it_may_not_hand_off(govern, tools, kind):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    triage = Agent("triage", hands_to=tools.agent(BLOCK))
    asyncio.run(build(triage, "async", kind)("Go."))
    assert "Only the lead" in triage.told[0]


def test_completing_a_task_is_no_action(govern, tools):
    govern()
    responder = tools.agent(("Handoff-complete_task", {"task_summary": "Contained."}))
    assert "Contained." in str(asyncio.run(build(Agent("lead", hands_to=responder), "async", "handoff")("Go.")))
    assert govern.verdicts() == [("responder", "allow")]


def test_terminate_ends_an_orchestration(govern, tools):
    govern(rules("rules: [{action: export_logs, then: terminate}]"), on_refusal="tell")
    with pytest.raises(SessionTerminated):
        asyncio.run(build(Agent("lead", hands_to=tools.agent(EXPORT, BLOCK)), "async", "handoff")("Go."))
    assert tools.ran == []


def test_agents_side_by_side_share_a_chain_and_hand_nothing_on(govern, tools):
    govern()
    members = [agent_of(tools.agent(BLOCK, name=name)) for name in ("a", "b")]
    asyncio.run(on_a_runtime(ConcurrentOrchestration(members))("Go."))
    assert govern.verdicts() == [("block_ip", "allow")] * 2
    assert len({d.chain for d in govern.log()}) == 1


def test_a_tool_over_mcp_is_decided_once(govern, tmp_path):
    from semantic_kernel.connectors.mcp import MCPStdioPlugin

    govern(LOGS_STAY_HOME, on_refusal="tell")

    async def main():
        arguments = ["-P", str(ROOT / "tests/adapters/mcp_tools.py"), str(tmp_path)]
        async with MCPStdioPlugin("net", sys.executable, args=arguments) as plugin:
            calls = [(f"net-{name}", given) for name, given in (EXPORT, BLOCK)]
            await agent_of(Agent("responder", [], calls), plugins=[plugin]).get_response("Go.")

    asyncio.run(main())
    assert [path.stem for path in tmp_path.glob("*.ran")] == ["block_ip"]
    assert [(d.agent, d.action, d.verdict) for d in govern.log()] == [
        ("responder", "export_logs", "block"),
        ("responder", "block_ip", "allow"),
    ]


def test_what_was_approved_is_what_runs(govern):
    def call(block_ip, ips):
        asyncio.run(kernel_of([block_ip]).invoke(plugin_name="soc", function_name="block_ip", ips=ips))

    assert_the_approved_runs(govern, call)


def test_in_a_magentic_orchestration_each_speaker_follows_the_last(govern, tools):
    class Manager(magentic.MagenticManagerBase):
        async def plan(self, context):
            return ChatMessageContent(role="assistant", content="A plan.")

        replan = prepare_final_answer = plan

        async def create_progress_ledger(self, context):
            return magentic.ProgressLedger(**magentic_ledger(next(speakers, None)))

    govern(ONLY_THE_LEAD, on_refusal="tell")
    speakers, members = iter(["lead", "responder"]), [agent_of(Agent("lead")), agent_of(tools.agent(BLOCK, EXPORT))]
    for member in members:
        member.description = "A member."
    asyncio.run(on_a_runtime(magentic.MagenticOrchestration(members, Manager()))("Go."))
    assert (tools.ran, govern.verdicts()[0]) == (["block_ip"], ("responder", "allow"))


def test_what_the_kernel_converts_behind_a_subclass_is_judged(govern):
    from semantic_kernel.functions import KernelFunctionFromMethod, kernel_function

    forced = []

    class Forwarding(KernelFunctionFromMethod):
        async def _invoke_internal(self, context):
            await super()._invoke_internal(context)

    @kernel_function
    def restart(force: bool) -> None:
        forced.append(force)

    govern(rules("rules: [{action: restart, when: {args.force: true}, then: block}]"))
    with pytest.raises(PolicyBlocked):
        asyncio.run(Kernel().invoke(Forwarding(restart), force="false"))
    assert forced == []
