import asyncio
from contextlib import nullcontext

import google.adk
import pytest
from google.adk.agents import BaseAgent, ParallelAgent, SequentialAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.code_executors import BaseCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionResult
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.genai import types

import xybern
from tests.adapters import kits, rooted
from tests.adapters.google_adk.driver import HAS_WORKFLOWS, agent_of, events_of, runner_of
from tests.adapters.kits import BLOCK, EXPORT, HOLD, HOME_ONLY, LENT_ONCE, ONE_OF_EACH, ONLY_THE_LEAD
from tests.adapters.scenario import DROP, Agent, Tools
from tests.support import rules
from xybern import PolicyBlocked
from xybern.gate import active

workflows = pytest.mark.skipif(not HAS_WORKFLOWS, reason="new in 2.0")


def run(root):
    return asyncio.run(events_of(runner_of(root), "Go"))


def test_arguments_that_a_callback_changes_are_judged_as_changed(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    agent = tools.agent(("export_logs", {"destination": "home"}))
    run(agent_of(agent, before_tool_callback=lambda tool, args, tool_context: args.update(DROP)))
    assert (tools.ran, govern.verdicts()) == ([], [("export_logs", "block")])


def test_a_subclass_that_calls_its_parent_is_decided_once(govern):
    class Logged(FunctionTool):
        async def run_async(self, *, args, tool_context):
            return await super().run_async(args=args, tool_context=tool_context)

    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    run(agent_of(Agent("responder", [Logged(tool) for tool in tools.all], [[BLOCK, EXPORT]])))
    assert (tools.ran, sorted(govern.verdicts())) == (["block_ip"], ONE_OF_EACH)
    assert {decision.session for decision in govern.log()} == {"case-7"}


def test_a_direct_call_raises_whatever_the_setting(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    with pytest.raises(PolicyBlocked):
        asyncio.run(FunctionTool(tools.all[1]).run_async(args=DROP, tool_context=None))
    assert tools.ran == []


def test_mcp_tools_are_decided_once(govern):
    from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
    from mcp import StdioServerParameters

    async def use():
        command, args = kits.server()
        where = StdioConnectionParams(server_params=StdioServerParameters(command=command, args=args), timeout=120)
        toolset = McpToolset(connection_params=where, tool_name_prefix="soc")
        calls = [(f"soc_{name}", given) for name, given in (BLOCK, EXPORT)]
        await events_of(runner_of(agent_of(Agent("responder", [toolset], calls))), "Go")
        await toolset.close()

    govern(kits.HOLD_EXPORT, on_refusal="tell", escalation_wait=0)
    asyncio.run(use())
    kits.assert_decided_once_for_the_server(govern)


def test_running_generated_code_is_an_action(govern):
    class Executor(BaseCodeExecutor):
        def execute_code(self, invocation_context, code_execution_input):
            ran.append(code_execution_input.code)
            return CodeExecutionResult(stdout="done")

    govern(
        rules("rules: [{action: execute_code, when: {args.code: {contains: socket}}, then: block}]"), on_refusal="tell"
    )
    ran, turns = [], [f"```python\n{code}\n```" for code in ("import socket", "print(1)")]
    run(agent_of(Agent("analyst", [], turns), code_executor=Executor()))
    assert ran == ["print(1)"]


def test_nobody_is_asked_about_a_call_that_lacks_an_argument(govern):
    govern(HOLD, on_refusal="tell")
    agent = Tools().agent(("block_ip", {}))
    run(agent_of(agent))
    assert govern.admin_api.pending() == []
    assert "mandatory" in agent.told[0]


def test_a_call_that_waits_for_confirmation_is_decided_once(govern):
    govern()
    tools = Tools()
    runner = runner_of(agent_of(Agent("responder", [FunctionTool(tools.all[0], require_confirmation=True)], [BLOCK])))
    calls = [call for event in asyncio.run(events_of(runner, "Go")) for call in event.get_function_calls()]
    answer = types.FunctionResponse(id=calls[-1].id, name=calls[-1].name, response={"confirmed": True})
    asyncio.run(events_of(runner, types.Part(function_response=answer)))
    assert (tools.ran, [(d.action, d.outcome) for d in govern.log()]) == (["block_ip"], [("block_ip", "ran")])


def test_parallel_agents_do_not_instruct_each_other_and_all_instruct_the_next(govern):
    govern()
    both = ParallelAgent(name="both", sub_agents=[agent_of(Agent("logs")), agent_of(Agent("mail"))])
    run(SequentialAgent(name="pipeline", sub_agents=[agent_of(Agent("lead")), both, agent_of(Agent("responder"))]))
    passed = {("lead", "logs"), ("lead", "mail"), ("logs", "responder"), ("mail", "responder")}
    assert sorted(kits.handoffs(govern)) == sorted((*pair, "allow") for pair in passed)


def test_an_agent_of_the_programs_own_hands_off_to_those_that_it_runs(govern):
    class Lead(BaseAgent):
        async def _run_async_impl(self, ctx):
            async for event in self.sub_agents[0].run_async(ctx):
                yield event

    govern(ONLY_THE_LEAD, on_refusal="tell")
    tools = Tools()
    run(Lead(name="lead", sub_agents=[agent_of(tools.agent(BLOCK, EXPORT))]))
    assert (tools.ran, kits.handoffs(govern)) == (["block_ip"], [("lead", "responder", "allow")])


def test_a_transfer_to_a_sequence_keeps_its_grant(govern):
    govern(rules("handoffs: [{to: pipeline, from: [lead], lend: {actions: [block_ip]}}]"), on_refusal="tell")
    tools = Tools()
    pipeline = SequentialAgent(name="pipeline", sub_agents=[agent_of(tools.agent(BLOCK, EXPORT))])
    run(agent_of(Agent("lead"), ("transfer_to_agent", {"agent_name": "pipeline"}), sub_agents=[pipeline]))
    assert tools.ran == ["block_ip"]


def test_an_agent_tool_is_no_action_and_its_refusal_is_told(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    triage = Agent("triage")
    run(agent_of(triage, ("responder", {"request": "Go"}), [AgentTool(agent_of(Agent("responder")))]))
    assert govern.verdicts() == [("responder", "block")]
    assert "Only the lead" in triage.told[0]


@workflows
def test_only_the_route_that_was_taken_is_a_handoff(govern):
    def route(node_input: str):
        return google.adk.Event(output=node_input, route="serious")

    govern(ONLY_THE_LEAD)
    triage, lead, responder = (agent_of(Agent(name)) for name in ("triage", "lead", "responder"))
    edges = [("START", triage, route), (route, {"serious": lead, "minor": responder}), (lead, responder)]
    run(google.adk.Workflow(name="pipeline", edges=edges))
    assert kits.handoffs(govern) == [("triage", "lead", "allow"), ("lead", "responder", "allow")]


@workflows
def test_a_tool_that_is_a_workflow_node_is_governed(govern):
    def choose():
        return DROP

    govern(HOME_ONLY)
    tools = Tools()
    with pytest.raises(PolicyBlocked):
        run(google.adk.Workflow(name="pipeline", edges=[("START", choose, FunctionTool(tools.all[1]))]))
    assert (tools.ran, govern.verdicts()) == ([], [("export_logs", "block")])


def test_a_live_session_is_governed(govern):
    from contextlib import aclosing, asynccontextmanager

    from google.adk.agents import LiveRequestQueue, LlmAgent
    from google.adk.models.base_llm_connection import BaseLlmConnection

    from tests.adapters.google_adk.driver import Scripted

    class Connection(BaseLlmConnection):
        async def send_history(self, *_, **__):
            pass

        send_content = send_realtime = close = send_history

        async def receive(self):
            while model.calls:
                async for response in model.generate_content_async(type("Empty", (), {"contents": []})):
                    yield response
            await asyncio.Event().wait()

    class Live(Scripted):
        @asynccontextmanager
        async def connect(self, llm_request):
            yield Connection()

    async def talk():
        runner, answers = runner_of(LlmAgent(name="responder", model=model, tools=tools.all)), []
        session = runner.run_live(user_id="ana", session_id="case-7", live_request_queue=LiveRequestQueue())
        async with aclosing(session) as events:
            while len(answers) < 2:
                answers += (await anext(events)).get_function_responses()

    govern(HOME_ONLY, on_refusal="tell")
    tools, model = Tools(), Live(calls=[BLOCK, EXPORT], told=[])
    asyncio.run(talk())
    assert (tools.ran, sorted(govern.verdicts(agent="responder"))) == (["block_ip"], ONE_OF_EACH)


def test_transferring_back_ends_the_grant(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    tools = Tools()
    responder = agent_of(tools.agent(EXPORT, ("transfer_to_agent", {"agent_name": "lead"})))
    lead = tools.agent(("transfer_to_agent", {"agent_name": "responder"}), EXPORT, name="lead")
    run(agent_of(lead, sub_agents=[responder]))
    assert govern.verdicts() == [("responder", "allow"), ("export_logs", "block"), ("export_logs", "allow")]


def transfer(name):
    return "transfer_to_agent", {"agent_name": name}


@pytest.mark.parametrize("left_with", ["responder", "lead"])
def test_an_agent_left_in_control_is_under_every_grant_above_it_at_the_next_message(govern, left_with):
    govern(LENT_ONCE, on_refusal="tell")
    tools = Tools()
    responder = agent_of(tools.agent("Which logs?", EXPORT, BLOCK), disallow_transfer_to_parent=left_with == "lead")
    lead = agent_of(tools.agent(EXPORT, BLOCK, name="lead"), transfer("responder"), sub_agents=[responder])
    runner = runner_of(agent_of(Agent("desk"), transfer("lead"), sub_agents=[lead]))
    for message in ("Go", "All of them"):
        asyncio.run(events_of(runner, message))
    assert (tools.ran, govern.log()[-1].agent) == (["block_ip"], left_with)


@pytest.mark.parametrize("kind", ["transfer", "sequence"])
@pytest.mark.parametrize("in_session", [False, True])
def test_a_run_resumed_in_another_process_is_under_every_grant_above_it(govern, kind, in_session):
    def send(part):
        active.gate()._handoffs._last_runs.clear()
        with xybern.session() if in_session else nullcontext():  # whose id says nothing of the conversation
            return asyncio.run(events_of(runner, part))

    govern(LENT_ONCE, on_refusal="tell")
    tools = Tools()
    confirmed = FunctionTool(tools.all[0], require_confirmation=True)
    root = agent_of(Agent("responder", [confirmed, tools.all[1]], [BLOCK, EXPORT]))
    if kind == "sequence":
        root = SequentialAgent(name="pipeline", sub_agents=[agent_of(Agent("desk")), agent_of(Agent("lead")), root])
    else:
        for name in ("lead", "desk"):
            root = agent_of(Agent(name), transfer(root.name), sub_agents=[root])
    app = App(name="soc", root_agent=root, resumability_config=ResumabilityConfig(is_resumable=True))
    runner = InMemoryRunner(app=app)
    runner.session_service.create_session_sync(app_name="soc", user_id="ana", session_id="case-7")
    asked = [call for event in send("Go") for call in event.get_function_calls()][-1]
    send(
        types.Part(function_response=types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True}))
    )
    assert "export_logs" not in tools.ran
    assert govern.verdicts()[-1] == ("export_logs", "block")


def test_a_toolsets_prefix_hides_no_tool_from_a_rule(govern):
    class Soc(BaseToolset):
        async def get_tools(self, readonly_context=None):
            return [FunctionTool(each) for each in tools.all]

    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    calls = [(f"soc_{name}", arguments) for name, arguments in (BLOCK, EXPORT)]
    run(agent_of(Agent("responder", [Soc(tool_name_prefix="soc")], calls)))
    assert (tools.ran, govern.verdicts()) == (["block_ip"], ONE_OF_EACH)


def test_an_environments_paths_start_from_its_root(govern):
    environments = pytest.importorskip("google.adk.environment")
    from google.adk.tools.environment import EnvironmentToolset

    root = rooted.only_in_scratch(govern, "path")
    toolset = EnvironmentToolset(environment=environments.LocalEnvironment(working_dir=root))
    calls = [("WriteFile", {"content": "x", "path": name}) for name in ("prod/a", "scratch/b")]
    asyncio.run(events_of(runner_of(agent_of(Agent("responder", [toolset], calls))), "Go"))
    assert rooted.written(root) == ["scratch/b"]
