import asyncio
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from agents import (
    Agent,
    AgentHooks,
    ApplyPatchTool,
    Computer,
    ComputerTool,
    CustomTool,
    FunctionTool,
    GuardrailFunctionOutput,
    InputGuardrail,
    LocalShellTool,
    RunHooks,
    Runner,
    RunState,
    ShellTool,
    SQLiteSession,
    function_tool,
    handoff,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.realtime import RealtimeAgent, RealtimeModel, RealtimeRunner
from agents.realtime.model_events import RealtimeModelToolCallEvent
from agents.tool_context import ToolContext
from openai.types import responses
from openai.types.responses.response_output_item import LocalShellCall

from tests.adapters import scenario
from tests.adapters.kits import LENT_ONCE, handoffs
from tests.adapters.openai_agents.driver import Scripted, agent_of, build, lead_of, streamed
from tests.adapters.scenario import DROP, IP
from tests.adapters.test_contract import BLOCK, EXPORT, HOLD, LOGS_STAY_HOME, ONLY_THE_LEAD
from tests.support import rules
from xybern import PolicyBlocked


def run(agent, given="Go.", **options):
    return asyncio.run(Runner.run(agent, given, **options))


def custom(body, **options):
    asked = responses.ResponseCustomToolCall(type="custom_tool_call", call_id="1", name="sql", input="drop table users")
    return CustomTool("sql", "Runs SQL.", lambda _, text: body(), **options), asked, {"input": "drop table users"}


def shell(body, **options):
    action = {"commands": ["rm -rf data"]}
    asked = responses.ResponseFunctionShellToolCall(
        type="shell_call", id="1", call_id="1", status="completed", action=action
    )
    return ShellTool(executor=lambda _: body(), **options), asked, action


def local_shell(body):
    action = {"command": ["rm", "data"], "env": {}, "type": "exec"}
    asked = LocalShellCall(type="local_shell_call", id="1", call_id="1", status="completed", action=action)
    return LocalShellTool(executor=lambda _: body()), asked, action


def patch(body, **options):
    operation = {"type": "delete_file", "path": "notes.txt"}
    asked = responses.ResponseApplyPatchToolCall(
        type="apply_patch_call", id="1", call_id="1", status="completed", operation=operation
    )
    return ApplyPatchTool(editor=SimpleNamespace(delete_file=lambda _: body()), **options), asked, operation


@pytest.mark.parametrize("kind", [custom, shell, local_shell, patch])
@pytest.mark.parametrize("setting", ["observe", "tell", "raise"])
def test_a_local_tool_is_governed(govern, kind, setting):
    ran, told = [], []
    tool, asked, arguments = kind(lambda: ran.append(True) or "It ran.")
    charter = rules(f"rules: [{{action: {tool.name}, then: block, reason: Not today}}]")
    govern(charter, **({"mode": setting} if setting == "observe" else {"on_refusal": setting}))
    agent = Agent(name="responder", model=Scripted([asked], told), tools=[tool])
    if setting == "raise":
        with pytest.raises(PolicyBlocked):
            run(agent)
    else:
        run(agent)
        assert ("It ran." if setting == "observe" else "Not today") in told[0]
    assert ran == [True] * (setting == "observe")
    assert [(d.agent, d.arguments) for d in govern.log()] == [("responder", arguments)]


@pytest.mark.parametrize("kind", [custom, shell, patch])
def test_a_local_tool_that_waits_for_the_sdks_approval_is_decided_once(govern, kind):
    govern()
    ran = []
    tool, asked, _ = kind(lambda: ran.append(True) or "It ran.", needs_approval=True)
    agent = Agent(name="responder", model=Scripted([asked]), tools=[tool])
    run(agent, approved(run(agent)))
    assert ran == [True]
    assert [d.outcome for d in govern.log()] == ["ran"]


def approved(result):
    state = result.to_state()
    state.approve(result.interruptions[0])
    return state


@pytest.mark.parametrize("verdict", ["allow", "block"])
def test_a_computer_action_is_governed(govern, verdict):
    govern(rules(f"rules: [{{action: computer, then: {verdict}}}]"), on_refusal="tell")
    typed = []
    members = dict.fromkeys(Computer.__abstractmethods__, lambda *_: "") | {"type": lambda _, text: typed.append(text)}
    action = {"type": "type", "text": "hello"}
    asked = responses.ResponseComputerToolCall(
        type="computer_call", id="1", call_id="1", status="completed", action=action, pending_safety_checks=[]
    )
    agent = Agent(name="responder", model=Scripted([asked]), tools=[ComputerTool(type("Desk", (Computer,), members)())])
    if verdict == "allow":
        run(agent)
    else:
        with pytest.raises(PolicyBlocked):
            run(agent)
    assert typed == ["hello"] * (verdict == "allow")
    assert [d.arguments for d in govern.log()] == [{"actions": [action]}]


def test_a_tool_built_by_hand_raises_the_refusal_itself(govern):
    govern(LOGS_STAY_HOME)
    ran = []

    async def export(context, text):
        ran.append(text)

    tool = FunctionTool("export_logs", "Copies the logs.", {"type": "object", "properties": {}}, export)
    with pytest.raises(PolicyBlocked):
        run(Agent(name="responder", model=Scripted([EXPORT]), tools=[tool]))
    assert ran == []


def test_a_direct_call_raises(govern, tools):
    govern(LOGS_STAY_HOME, on_refusal="tell")
    text = json.dumps(DROP)
    context = ToolContext(None, tool_name="export_logs", tool_call_id="1", tool_arguments=text)
    with pytest.raises(PolicyBlocked):
        asyncio.run(function_tool(tools.all[1]).on_invoke_tool(context, text))
    assert tools.ran == []


def test_calls_in_one_turn_are_judged_apart_in_the_sdks_session(govern, tools):
    govern(LOGS_STAY_HOME, on_refusal="tell")
    run(agent_of(tools.agent([EXPORT, BLOCK])), session=SQLiteSession("chat-7"))
    assert tools.ran == ["block_ip"]
    assert [d.session for d in govern.log()] == ["chat-7", "chat-7"]


def test_nobody_is_asked_about_arguments_that_the_tool_rejects(govern, tools):
    govern(HOLD)
    agent = tools.agent(("block_ip", {"minutes": 1}))
    run(agent_of(agent))
    assert govern.admin_api.pending() == []
    assert "Invalid JSON input" in agent.told[0]


@pytest.mark.parametrize("kind", ["nested", "as-tool", "native"])
def test_a_lead_reads_why_it_may_not_hand_off(govern, tools, kind):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    triage = scenario.Agent("triage", hands_to=tools.agent(BLOCK))
    assert build(triage, "sync", kind)("Go.").last_agent.name == "triage"
    assert "Only the lead" in triage.told[0]


@pytest.mark.parametrize("kind", ["nested", "as-tool", "native"])
def test_a_held_handoff_blocks_no_loop(govern, tools, kind):
    govern(rules("handoffs: [{to: responder, from: [lead], then: escalate}]"), escalation_wait=60)

    async def main():
        lead = lead_of(scenario.Agent("lead", hands_to=tools.agent(BLOCK)), kind)
        await asyncio.gather(streamed(lead, "Go."), asyncio.to_thread(govern.answer))

    asyncio.run(main())
    assert tools.ran == ["block_ip"]


def test_a_refused_handoff_runs_no_callback(govern, tools):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    route = handoff(agent_of(tools.agent()), on_handoff=lambda _: tools.ran.append("callback"))
    run(agent_of(scenario.Agent("triage"), ("transfer_to_responder", {}), handoffs=[route]))
    assert tools.ran == []
    assert handoffs(govern) == [("triage", "responder", "block")]


def test_a_handoff_that_chooses_another_agent_is_judged_for_that_one(govern, tools):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    route = handoff(agent_of(scenario.Agent("desk")))

    async def choose(*_):
        return agent_of(tools.agent(BLOCK))

    route.on_invoke_handoff = choose
    run(agent_of(scenario.Agent("triage"), ("transfer_to_desk", {}), handoffs=[route]))
    assert tools.ran == []
    assert handoffs(govern)[-1] == ("triage", "responder", "block")


@pytest.mark.parametrize("kind", ["as-tool", "native"])
@pytest.mark.parametrize("where", ["here", "streamed", "another process"])
def test_a_resumed_run_is_still_under_its_grant(govern, tools, kind, where):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    responder = agent_of(tools.agent(BLOCK, EXPORT))
    responder.tools[0].needs_approval = True
    if kind == "native":
        lead = agent_of(scenario.Agent("lead"), ("transfer_to_responder", {}), handoffs=[responder])
    else:
        lead = agent_of(scenario.Agent("lead"), ("ask", {"input": "Go."}), [responder.as_tool("ask", "Asks.")])
    start = streamed if where == "streamed" else Runner.run
    state = approved(asyncio.run(start(lead, "Go.")))
    if where == "another process":
        state = asyncio.run(RunState.from_json(lead, state.to_json()))
    asyncio.run(start(lead, state))
    assert tools.ran == ["block_ip"]
    assert [d.on_behalf_of for d in govern.log(agent="responder")] == ["lead", "lead"]
    assert len({d.chain for d in govern.log()}) == 1
    assert len(handoffs(govern)) == (2 if (kind, where) == ("as-tool", "another process") else 1)


@pytest.mark.parametrize("kind", ["native", "as-tool", "filtered"])
@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_a_saved_run_is_under_every_grant_above_it_and_refills_none(govern, tools, mode, kind):
    govern(LENT_ONCE, mode, on_refusal="tell")
    first = agent_of(tools.agent(BLOCK, EXPORT, BLOCK, BLOCK))
    first.tools[1].needs_approval = True
    for name in ("lead", "desk"):
        if (kind, name) == ("as-tool", "desk"):
            first = agent_of(scenario.Agent(name), ("ask", {"input": "Go."}), [first.as_tool("ask", "Asks.")])
        else:
            route = handoff(first, input_filter=remove_all_tools if kind == "filtered" else None)
            first = agent_of(scenario.Agent(name), (route.tool_name, {}), handoffs=[route])
    saved = approved(run(first)).to_string()
    assert ('"xybern"' in saved) == (mode == "enforce")
    govern(LENT_ONCE, on_refusal="tell")
    run(first, asyncio.run(RunState.from_string(first, saved)))
    assert tools.ran == ["block_ip"] * (1 if mode == "enforce" else 2)  # observing spends no enforced grant


def test_a_paused_run_is_not_taken_for_another_whose_call_has_the_same_id(govern, tools):
    def paused(source):
        asked = responses.ResponseFunctionToolCall(
            type="function_call", call_id="call_0", name="block_ip", arguments=json.dumps(IP)
        )
        first = agent_of(tools.agent(asked, EXPORT))
        first.tools[0].needs_approval = True
        if source:
            first = agent_of(scenario.Agent(source), ("transfer_to_responder", {}), handoffs=[first])
        return first, approved(run(first))

    govern(ONLY_THE_LEAD, on_refusal="tell")
    lent, _ = paused("lead"), paused(None)
    run(*lent)
    assert tools.ran == ["block_ip"]


class Line(RealtimeModel):
    """A realtime connection on which the test plays the model."""

    def __init__(self):
        self.outputs = asyncio.Queue()

    async def connect(self, options):
        pass

    def add_listener(self, listener):
        self.listener = listener

    def remove_listener(self, listener):
        pass

    async def send_event(self, event):
        if hasattr(event, "tool_call"):
            self.outputs.put_nowait(event.output)

    async def close(self):
        pass

    async def ask(self, name, arguments):
        await self.listener.on_event(RealtimeModelToolCallEvent(name, f"call_{name}", json.dumps(arguments)))
        return await asyncio.wait_for(self.outputs.get(), 30)


def talk(tools, source, *calls):
    async def main():
        responder, line = RealtimeAgent("responder", tools=[*map(function_tool, tools.all)]), Line()
        async with await RealtimeRunner(RealtimeAgent(source, handoffs=[responder]), model=line).run():
            return [await line.ask(*call) for call in [("transfer_to_responder", {}), *calls]]

    return asyncio.run(main())


def test_a_realtime_handoff_puts_the_target_under_its_grant(govern, tools):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    _, blocked, exported = talk(tools, "lead", BLOCK, EXPORT)
    assert tools.ran == ["block_ip"]
    assert IP["ip"] in blocked and "was refused" in exported
    assert len({d.chain for d in govern.log()}) == 1


def test_a_realtime_model_reads_why_it_may_not_hand_off(govern, tools):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    assert "Only the lead" in talk(tools, "triage", BLOCK)[0]
    assert tools.ran == []


@pytest.mark.parametrize("kind", [custom, shell, local_shell, patch])
def test_hooks_are_given_the_programs_own_tool(govern, kind):
    class Watching:
        async def on_tool_start(self, context, agent, tool):
            seen.append(tool)

        async def on_tool_end(self, context, agent, tool, result):
            seen.append(tool)

    class OfRun(Watching, RunHooks): ...

    class OfAgent(Watching, AgentHooks): ...

    govern(mode="observe")
    seen, (tool, asked, _) = [], kind(lambda: "It ran.")
    extracts = hasattr(tool, "custom_data_extractor")
    if extracts:
        tool.custom_data_extractor = lambda context: seen.append(context.tool)
    run(Agent(name="responder", model=Scripted([asked]), tools=[tool], hooks=OfAgent()), hooks=OfRun())
    assert [each is tool for each in seen] == [True] * (4 + extracts)


@pytest.mark.parametrize("has_tools", [False, True])
def test_a_guardrails_agent_is_handed_work_only_if_it_can_act(govern, tools, has_tools):
    checker = agent_of(scenario.Agent("checker", tools.all if has_tools else []))

    async def check(context, agent, given):
        await Runner.run(checker, given)
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    govern()
    run(agent_of(tools.agent(BLOCK), input_guardrails=[InputGuardrail(check)]))
    assert tools.ran == ["block_ip"]
    assert handoffs(govern) == ([("responder", "checker", "allow")] if has_tools else [])


def test_a_patchs_relative_path_is_unknown_where_the_editors_root_is(govern):
    edited = []
    editor = SimpleNamespace(delete_file=lambda operation: edited.append(operation.path))
    operation = {"type": "delete_file", "path": "notes"}
    asked = responses.ResponseApplyPatchToolCall(
        type="apply_patch_call", id="1", call_id="1", status="completed", operation=operation
    )
    govern(rules(f"rules: [{{action: apply_patch, unless: {{args.path: {{under: '{Path.cwd()}'}}}}, then: block}}]"))
    with pytest.raises(PolicyBlocked):
        run(Agent("responder", model=Scripted([asked], []), tools=[ApplyPatchTool(editor)]))
    assert edited == []
