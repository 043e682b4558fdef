import asyncio
import json
import sys
from contextlib import suppress
from functools import partial
from itertools import pairwise

import pytest
from autogen_agentchat.agents import (
    AssistantAgent,
    BaseChatAgent,
    CodeExecutorAgent,
    SocietyOfMindAgent,
    UserProxyAgent,
)
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import HandoffTermination, TextMentionTermination
from autogen_agentchat.messages import HandoffMessage
from autogen_agentchat.teams import (
    DiGraphBuilder,
    GraphFlow,
    MagenticOneGroupChat,
    RoundRobinGroupChat,
    SelectorGroupChat,
    Swarm,
)
from autogen_agentchat.tools import TeamTool
from autogen_core import (
    AgentId,
    CancellationToken,
    FunctionCall,
    MessageContext,
    RoutedAgent,
    SingleThreadedAgentRuntime,
    TopicId,
    message_handler,
    type_subscription,
)
from autogen_core.models import CreateResult, RequestUsage
from autogen_core.tool_agent import ToolAgent
from autogen_core.tools import BaseStreamTool, FunctionTool, StaticWorkbench, ToolOverride
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from autogen_ext.tools.code_execution import PythonCodeExecutionTool
from pydantic import BaseModel

import xybern
from tests.adapters.autogen.driver import Scripted, agent_of, team_of
from tests.adapters.kits import LENT_ONCE, magentic_ledger
from tests.adapters.scenario import DROP, Agent
from tests.adapters.test_contract import BLOCK, EXPORT, HOLD, LOGS_STAY_HOME, ONLY_THE_LEAD, assert_the_approved_runs
from tests.support import ROOT, python, rules
from xybern import PolicyBlocked, SessionTerminated


def run(runner, task="Go."):
    return asyncio.run(runner.run(task=task))


def handoffs(govern):
    return [(d.agent, d.target) for d in govern.log() if d.kind == "handoff"]


DIRECT = {
    "run_json": lambda tool, given: tool.run_json(given, CancellationToken()),
    "run": lambda tool, given: tool.run(tool.args_type()(**given), CancellationToken()),
    "run by keyword": lambda tool, given: tool.run(
        cancellation_token=CancellationToken(), args=tool.args_type()(**given)
    ),
    "workbench": lambda tool, given: StaticWorkbench([tool]).call_tool("export_logs", given),
    "renamed": lambda tool, given: StaticWorkbench([tool], {"export_logs": ToolOverride(name="save")}).call_tool(
        "save", given
    ),
}


@pytest.mark.parametrize("call", DIRECT.values(), ids=DIRECT)
def test_a_direct_call_is_decided_once_and_raises(govern, tools, call):
    govern(LOGS_STAY_HOME, on_refusal="tell")
    tool = FunctionTool(tools.all[1], "Copies the logs.")
    asyncio.run(call(tool, {"destination": "home"}))
    with pytest.raises(PolicyBlocked):
        asyncio.run(call(tool, DROP))
    assert tools.ran == ["export_logs"]
    assert govern.verdicts() == [("export_logs", "allow"), ("export_logs", "block")]


def test_a_streaming_tool_is_governed(govern):
    govern(LOGS_STAY_HOME)
    ran = []

    class Place(BaseModel):
        destination: str

    class Export(BaseStreamTool):
        async def run(self, args, cancellation_token):
            raise NotImplementedError

        async def run_stream(self, args, cancellation_token):
            ran.append(args.destination)
            yield args

    calls = [EXPORT, ("export_logs", {"destination": "home"})]
    run(agent_of(Agent("responder", [], calls), more_tools=[Export(Place, Place, "export_logs", "Copies the logs.")]))
    assert ran == ["home"]
    assert [d.verdict for d in govern.log()] == ["block", "allow"]


def test_a_tool_agent_acts_in_the_senders_session(govern, tools):
    async def ask():
        runtime = SingleThreadedAgentRuntime()
        await ToolAgent.register(runtime, "box", lambda: ToolAgent("Tools.", [FunctionTool(tools.all[1], "Copies.")]))
        runtime.start()
        try:
            with xybern.session(user="ana"):
                return await runtime.send_message(
                    FunctionCall("1", json.dumps(DROP), "export_logs"), AgentId("box", "1")
                )
        finally:
            await runtime.stop()

    govern(LOGS_STAY_HOME, on_refusal="tell")
    answer = asyncio.run(ask())
    assert answer.is_error and "Logs stay home" in answer.content
    govern(LOGS_STAY_HOME, on_refusal="raise")
    with pytest.raises(PolicyBlocked):
        asyncio.run(ask())
    assert tools.ran == []
    assert [d.user for d in govern.log()] == ["ana", "ana"]


@pytest.mark.parametrize("verdict", ["allow", "block"])
@pytest.mark.parametrize("through", ["agent", "tool"])
def test_generated_code_is_an_action(govern, tmp_path, through, verdict):
    govern(rules(f"rules: [{{action: CodeExecutor, then: {verdict}}}]"), on_refusal="tell")
    executor, code = LocalCommandLineCodeExecutor(work_dir=tmp_path), "open('ran', 'w')"
    if through == "agent":
        run(CodeExecutorAgent("coder", executor), f"```python\n{code}\n```")
    else:
        run(agent_of(Agent("coder"), ("CodeExecutor", {"code": code}), [PythonCodeExecutionTool(executor)]))
    assert (tmp_path / "ran").exists() == (verdict == "allow")
    assert [(d.agent, d.arguments["code"].strip()) for d in govern.log()] == [("coder", code)]


def test_nobody_is_asked_about_arguments_that_the_tool_rejects(govern, tools):
    govern(HOLD)
    agent = tools.agent(("block_ip", {"minutes": 1}))
    run(agent_of(agent))
    assert govern.admin_api.pending() == []
    assert "validation error" in agent.told[0]


@pytest.mark.faulty
def test_a_call_that_cannot_be_read_hangs_nothing(govern, tools):
    govern()
    model = Scripted([BLOCK])
    create = model.create

    async def too_deep(messages, **options):
        result = await create(messages)
        result.content[0].arguments = "[" * 100_000
        return result

    model.create = too_deep
    with pytest.raises(PolicyBlocked):
        run(AssistantAgent("responder", model, tools=tools.all))
    assert tools.ran == []


def test_a_swarms_lead_reads_why_it_may_not_hand_off(govern, tools):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    triage = Agent("triage", hands_to=tools.agent(BLOCK))
    assert run(team_of(triage, "swarm")).messages[-1].source == "triage"
    assert "Only the lead" in triage.told[0]


def test_terminate_ends_a_team_with_the_refusal(govern, tools):
    govern(rules("rules: [{action: export_logs, then: terminate}]"), on_refusal="tell")
    with pytest.raises(SessionTerminated):
        run(team_of(Agent("lead", hands_to=tools.agent(EXPORT, BLOCK)), "swarm"))
    assert tools.ran == []


def test_a_grant_follows_on_a_runtime_that_was_started_earlier(govern, tools):
    govern(ONLY_THE_LEAD)

    async def main():
        runtime = SingleThreadedAgentRuntime()
        runtime.start()
        await team_of(Agent("lead", hands_to=tools.agent(EXPORT, BLOCK)), "swarm", runtime=runtime).run(task="Go.")
        await runtime.stop()

    asyncio.run(main())
    assert tools.ran == ["block_ip"]
    assert handoffs(govern) == [("lead", "responder")]


def test_an_agent_of_ones_own_hands_off_too(govern, tools):
    govern(ONLY_THE_LEAD)

    class Router(BaseChatAgent):
        produced_message_types = (HandoffMessage,)

        async def on_messages(self, messages, cancellation_token):
            return Response(chat_message=HandoffMessage(source=self.name, target="responder", content="Yours."))

        async def on_reset(self, cancellation_token):
            pass

    with pytest.raises(PolicyBlocked, match="Only the lead"):
        run(Swarm([Router("triage", "Routes."), agent_of(tools.agent(BLOCK))], max_turns=2))
    assert tools.ran == []


def test_a_person_neither_gives_nor_takes_a_handoff(govern, tools):
    govern(rules("handoffs: [{to: '*', from: [nobody]}]"))
    person = UserProxyAgent("ana", input_func=lambda _: "Block it.")
    run(RoundRobinGroupChat([agent_of(Agent("lead")), person, agent_of(tools.agent(BLOCK))], max_turns=3))
    asking = agent_of(Agent("lead"), ("transfer_to_user", {}), handoffs=["user"])
    assert run(Swarm([asking], termination_condition=HandoffTermination("user"))).messages[-1].target == "user"
    assert govern.verdicts() == [("block_ip", "allow")]


def test_in_a_graph_only_parents_hand_work_on(govern):
    govern()
    a, b, c, d = agents = [agent_of(Agent(name)) for name in "abcd"]
    graph = DiGraphBuilder().add_node(a).add_node(b).add_node(c).add_node(d)
    run(GraphFlow(agents, graph.add_edge(a, b).add_edge(a, c).add_edge(b, d).add_edge(c, d).build()))
    assert sorted(handoffs(govern)) == [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")]


def test_a_member_that_speaks_again_stays_under_its_grant(govern, tools):
    govern(ONLY_THE_LEAD)
    order = iter(["lead", "responder", "responder"])
    members = [agent_of(Agent("lead")), agent_of(tools.agent([], EXPORT))]
    team = SelectorGroupChat(members, Scripted(), selector_func=lambda _: next(order), max_turns=3)
    run(agent_of(Agent("chief"), ("team", {"task": "Go."}), [TeamTool(team, "team", "A team.")]))
    assert tools.ran == []
    assert handoffs(govern) == [("chief", "lead"), ("lead", "responder")]


@pytest.mark.parametrize(
    ("nest", "path"), [("team", ["lead", "responder"]), ("society", ["lead", "society", "responder"])]
)
def test_work_is_followed_into_an_inner_team(govern, tools, nest, path):
    govern()
    inner = RoundRobinGroupChat([agent_of(tools.agent(BLOCK))], max_turns=1)
    member = inner if nest == "team" else SocietyOfMindAgent("society", inner, Scripted())
    run(RoundRobinGroupChat([agent_of(Agent("lead")), member], max_turns=2))
    assert handoffs(govern) == list(pairwise(path))


@pytest.mark.parametrize("first", ["autogen_agentchat.agents", "autogen_agentchat.teams", "autogen_ext.models.replay"])
def test_it_attaches_whichever_package_is_imported_first(first):
    done = python(f"""
        from xybern import auto
        from xybern.adapters._core import attach
        auto.connect()
        import {first}
        import autogen_agentchat.agents
        print(attach.gaps, attach.states["autogen"]["autogen_agentchat.agents._assistant_agent.AssistantAgent"])
    """)
    assert done.stdout == "[] active\n"


@pytest.mark.parametrize("through", ["workbench", "tools"])
def test_a_tool_over_mcp_is_decided_once(govern, tmp_path, through):
    mcp = pytest.importorskip("autogen_ext.tools.mcp", exc_type=ImportError)
    govern(LOGS_STAY_HOME)
    server = mcp.StdioServerParams(
        command=sys.executable,
        args=["-P", str(ROOT / "tests/adapters/mcp_tools.py"), str(tmp_path)],
        read_timeout_seconds=60,
    )

    async def main():
        async with mcp.McpWorkbench(server) as workbench:
            given = (
                {"workbench": workbench} if through == "workbench" else {"tools": await mcp.mcp_server_tools(server)}
            )
            await AssistantAgent("responder", Scripted([EXPORT, BLOCK]), max_tool_iterations=3, **given).run(task="Go.")

    asyncio.run(main())
    assert [path.stem for path in tmp_path.glob("*.ran")] == ["block_ip"]
    assert [(d.agent, d.action, d.verdict) for d in govern.log()] == [
        ("responder", "export_logs", "block"),
        ("responder", "block_ip", "allow"),
    ]


def test_what_was_approved_is_what_runs(govern):
    def call(block_ip, ips):
        asyncio.run(FunctionTool(block_ip, "Blocks.").run_json({"ips": ips}, CancellationToken()))

    assert_the_approved_runs(govern, call)


class Job(BaseModel):
    content: str


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize(("source", "ran"), [("lead", ["block_ip"]), ("triage", [])])
def test_a_message_between_core_agents_is_a_handoff(govern, tools, published, source, ran):
    class Source(RoutedAgent):
        @message_handler
        async def pass_on(self, message: Job, ctx: MessageContext) -> None:
            if published:
                await self.publish_message(message, TopicId("jobs", "default"))
            else:
                await self.send_message(message, AgentId("responder", "default"))

    @type_subscription("jobs")
    class Responder(RoutedAgent):
        @message_handler
        async def work(self, message: Job, ctx: MessageContext) -> None:
            await run_as_responder(message.content)

    @type_subscription("jobs")
    class Bystander(RoutedAgent): ...

    async def run_as_responder(task):
        await agent_of(tools.agent(BLOCK, EXPORT)).run(task=task)

    async def main():
        runtime = SingleThreadedAgentRuntime()
        for name, kind in {source: Source, "responder": Responder, "bystander": Bystander}.items():
            await kind.register(runtime, name, partial(kind, "An agent."))
        runtime.start()
        with suppress(PolicyBlocked):
            await runtime.send_message(Job(content="Go."), AgentId(source, "default"))
        await runtime.stop_when_idle()

    govern(ONLY_THE_LEAD, on_refusal="tell")
    asyncio.run(main())
    assert (tools.ran, handoffs(govern)) == (ran, [(source, "responder")])


def test_in_a_magentic_team_each_speaker_follows_the_last(govern, tools):
    class Manager(Scripted):
        async def create(self, messages, **kwargs):
            text = "A plan."
            if "is_request_satisfied" in messages[-1].content:
                text = json.dumps(magentic_ledger(next(speakers, None)))
            return CreateResult(finish_reason="stop", content=text, usage=RequestUsage(0, 0), cached=False)

    govern(ONLY_THE_LEAD, on_refusal="tell")
    speakers = iter(["lead", "responder"])
    run(MagenticOneGroupChat([agent_of(Agent("lead")), agent_of(tools.agent(BLOCK, EXPORT))], Manager()))
    assert (tools.ran, handoffs(govern)) == (["block_ip"], [("lead", "responder")])


@pytest.mark.parametrize("task", [None, HandoffMessage(source="user", target="responder", content="Export them.")])
def test_a_swarm_that_goes_on_keeps_its_grants(govern, tools, task):
    async def converse():
        await team.run(task="Go.")
        await team.run(task=task)

    govern(ONLY_THE_LEAD, on_refusal="tell")
    lead = agent_of(Agent("lead"), ("transfer_to_responder", {}), handoffs=["responder"])
    team = Swarm(
        [lead, agent_of(tools.agent(BLOCK, [], EXPORT))], termination_condition=TextMentionTermination("Done.")
    )
    asyncio.run(converse())
    assert tools.ran == ["block_ip"]
    assert govern.verdicts() == [("responder", "allow"), ("block_ip", "allow"), ("export_logs", "block")]


def swarm_of_three(responder, fresh=True):
    members = [
        agent_of(Agent(name), (f"transfer_to_{target}", {}) if fresh else None, handoffs=[target])
        for name, target in pairwise(["desk", "lead", "responder"])
    ]
    return Swarm([*members, agent_of(responder)], termination_condition=TextMentionTermination("Done."))


def saved(team):
    async def main():
        await team.run(task="Go.")
        return json.loads(json.dumps(await team.save_state(), default=str))

    return asyncio.run(main())


def load_and_run(team, state, task=None):
    async def main():
        await team.load_state(state)
        await team.run(task=task)

    asyncio.run(main())


@pytest.mark.parametrize("task", [None, "More.", HandoffMessage(source="user", target="responder", content="More.")])
@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_a_loaded_swarm_is_under_every_grant_above_it(govern, tools, mode, task):
    govern(LENT_ONCE, mode)
    state = saved(swarm_of_three(tools.agent()))
    assert ("xybern" in state) == (mode == "enforce")
    govern(LENT_ONCE)
    load_and_run(swarm_of_three(tools.agent(EXPORT, BLOCK), fresh=False), state, task)
    assert tools.ran == ["block_ip"]


def test_loading_a_team_refills_no_grant(govern, tools):
    govern(LENT_ONCE)
    state = saved(swarm_of_three(tools.agent(BLOCK)))
    with xybern.session(user="ana"):
        load_and_run(swarm_of_three(tools.agent(BLOCK), fresh=False), state)
    assert tools.ran == ["block_ip"]
    assert [d.step for d in govern.log()] == [1, 2, 3, 4]


def test_a_team_that_loads_another_conversation_takes_that_ones_grants(govern, tools):
    async def main():
        await team.run(task=HandoffMessage(source="user", target="responder", content="Hello."))
        await team.load_state(state)
        await team.run()

    govern(LENT_ONCE, "observe")
    state = saved(swarm_of_three(tools.agent()))
    govern(LENT_ONCE)
    team = swarm_of_three(tools.agent([], EXPORT, BLOCK))
    asyncio.run(main())
    assert tools.ran == ["block_ip"]


@pytest.mark.parametrize(("reset", "ran"), [(False, []), (True, ["export_logs"])])
def test_a_new_task_sheds_no_grant_until_the_team_is_reset(govern, tools, reset, ran):
    async def main():
        await team.run(task="Go.")
        if reset:
            await team.reset()
        await team.run(task=HandoffMessage(source="user", target="responder", content="More.") if reset else "More.")

    govern(LENT_ONCE)
    team = swarm_of_three(tools.agent([], EXPORT))
    asyncio.run(main())
    assert tools.ran == ran


@pytest.mark.parametrize("kind", ["round-robin", "graph"])
def test_a_loaded_team_hands_on_the_grants_of_those_who_spoke(govern, tools, kind):
    def team():
        desk, lead, other, last = (agent_of(tools.agent(*[EXPORT] * (name == "last"), name=name)) for name in names)
        if kind == "round-robin":
            return RoundRobinGroupChat([desk, lead, other, last], max_turns=3)
        graph = DiGraphBuilder().add_node(desk).add_node(lead).add_node(other).add_node(last)
        graph.add_edge(desk, lead).add_edge(desk, other).add_edge(lead, last).add_edge(other, last)
        return GraphFlow([desk, lead, other, last], graph.build(), max_turns=2)

    names = ["desk", "lead", "other", "last"]
    govern(LENT_ONCE, "observe")
    state = saved(team())
    govern(LENT_ONCE)
    load_and_run(team(), state)
    assert (tools.ran, govern.verdicts(agent="last")[0]) == ([], ("export_logs", "block"))


def test_a_handoff_that_was_returned_is_not_judged_again(govern, tools):
    govern(ONLY_THE_LEAD, "observe")
    order = iter(["triage", "responder", "triage", "responder"])

    def team(turns):
        members = [agent_of(Agent("triage")), agent_of(tools.agent(*[EXPORT] * (turns == 1)))]
        return SelectorGroupChat(members, Scripted(), selector_func=lambda _: next(order), max_turns=turns)

    state = saved(team(3))
    govern(ONLY_THE_LEAD)
    load_and_run(team(1), state, "Responder, export them.")
    assert tools.ran == ["export_logs"]
