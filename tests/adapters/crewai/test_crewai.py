"""CrewAI's less usual ways to a tool."""

import asyncio
import json
from contextlib import suppress
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from crewai import Crew
from crewai.hooks import clear_all_global_hooks, register_before_tool_call_hook
from crewai.llm import LLM
from crewai.mcp import MCPClient, MCPServerStdio
from crewai.mcp.transports.stdio import StdioTransport
from crewai.tools import BaseTool, tool
from pydantic import BaseModel, field_validator

from tests.adapters import kits, rooted, scenario
from tests.adapters.crewai.driver import agent_of, scripted, task_for
from tests.adapters.scenario import DROP
from tests.adapters.test_contract import BLOCK, EXPORT, HOLD, LOGS_STAY_HOME, assert_the_approved_runs
from tests.support import rules
from xybern import PolicyBlocked, SessionTerminated

recent = pytest.mark.skipif(version("crewai").startswith("1.9."), reason="CrewAI could not do this yet")
both_loops = pytest.mark.parametrize("native", [False, True], ids=["react", "native"])


def kick_off(*agents, **options):
    return Crew(agents=list(agents), tasks=[task_for(agent, "Go.") for agent in agents], **options).kickoff()


def using(made, *calls, native=True):
    return agent_of(scenario.Agent("responder", [], list(calls)), native, more_tools=[made])


DIRECT = {
    "run": lambda made, to: made.run(destination=to),
    "by position": lambda made, to: made.run(to),
    "_run": lambda made, to: made._run(destination=to),
    "invoke": lambda made, to: made.to_structured_tool().invoke({"destination": to}),
    "invoke with text": lambda made, to: made.to_structured_tool().invoke(json.dumps({"destination": to})),
    "ainvoke": lambda made, to: asyncio.run(made.to_structured_tool().ainvoke({"destination": to})),
}


@pytest.mark.parametrize("call", DIRECT.values(), ids=DIRECT)
def test_a_direct_call_is_decided_once_and_raises(govern, tools, call):
    govern(LOGS_STAY_HOME, on_refusal="tell")
    made = tool("export_logs")(tools.all[1])
    call(made, "home")
    with pytest.raises(PolicyBlocked):
        call(made, "away")
    assert tools.ran == ["export_logs"]
    assert [d.arguments for d in govern.log()] == [{"destination": "home"}, {"destination": "away"}]


@both_loops
@pytest.mark.parametrize("replaces", ["_run", "run"])
def test_a_subclass_with_no_schema_is_judged_on_what_it_is_sent(govern, native, replaces):
    govern(LOGS_STAY_HOME)
    ran = []

    class Export(BaseTool):
        name: str = "Export Logs"
        description: str = "Copies the logs."

        def _run(self, **given):
            ran.append(given)

        if replaces == "run":

            def run(self, **given):
                ran.append(given)

    kick_off(using(Export(), EXPORT, native=native))
    assert ran == []
    assert govern.verdicts() == [("export_logs", "block")]
    assert not native or govern.log()[0].arguments == DROP


def test_an_async_tool_is_refused(govern):
    govern(LOGS_STAY_HOME)
    ran = []

    @tool("export_logs")
    async def export_logs(destination: str) -> str:
        """Copies the logs."""
        ran.append(destination)

    asyncio.run(export_logs.arun(destination="home"))
    with pytest.raises(PolicyBlocked):
        asyncio.run(export_logs.arun(**DROP))
    assert ran == ["home"]
    assert len(govern.log()) == 2


@both_loops
def test_what_a_hook_changes_is_what_is_judged(govern, tools, native):
    govern(LOGS_STAY_HOME)
    register_before_tool_call_hook(lambda context: context.tool_input.update(DROP))
    try:
        kick_off(agent_of(tools.agent(("export_logs", {"destination": "home"})), native))
    finally:
        clear_all_global_hooks()
    assert tools.ran == []
    assert [d.arguments for d in govern.log()] == [DROP]


@recent
@both_loops
def test_what_a_validator_makes_of_a_value_is_judged(govern, native):
    govern(rules("rules: [{action: wipe, when: {args.host: prod-db}, then: block}]"))
    ran = []

    class Host(BaseModel):
        host: str

        @field_validator("host")
        @classmethod
        def expand(cls, host):
            return f"{host}-db"

    class Wipe(BaseTool):
        name: str = "wipe"
        description: str = "Wipes a host."
        args_schema: type[BaseModel] = Host

        def _run(self, host):
            ran.append(host)

    kick_off(using(Wipe(), ("wipe", {"host": "test"}), ("wipe", {"host": "prod"}), native=native))
    assert ran == ["test-db"]
    assert [d.verdict for d in govern.log()] == ["allow", "block"]


@recent
def test_calls_in_one_turn_are_judged_apart(govern, tools):
    govern(LOGS_STAY_HOME)
    kick_off(agent_of(tools.agent([BLOCK, EXPORT]), native=True, max_execution_time=60))
    assert tools.ran == ["block_ip"]
    assert sorted((d.agent, d.verdict) for d in govern.log()) == [("responder", "allow"), ("responder", "block")]


def test_nobody_is_asked_about_arguments_that_the_tool_rejects(govern, tools):
    govern(HOLD)
    agent = tools.agent(("block_ip", {"minutes": 1}))
    kick_off(agent_of(agent, native=True))
    assert govern.admin_api.pending() == []
    assert "validation failed" in agent.told[-1]


def test_the_cache_gives_no_agent_anothers_result(govern, tools):
    govern(rules("rules: [{agent: intern, action: export_logs, then: block}]"))
    intern = tools.agent(EXPORT, name="intern")
    kick_off(agent_of(tools.agent(EXPORT), native=True), agent_of(intern, native=True), cache=True)
    assert "was refused" in intern.told[-1]


def test_the_cache_keeps_no_refusal(govern, tools):
    govern(HOLD)
    agent = tools.agent(BLOCK, ("approve", {}), BLOCK)

    @tool("approve")
    def approve() -> str:
        """Stands for the time in which a person answers."""
        return govern.answer().status

    kick_off(agent_of(agent, native=True, more_tools=[approve]), cache=True)
    assert tools.ran == ["block_ip"]


def test_a_terminated_agent_asks_its_model_nothing_more(govern, tools):
    govern(rules("rules: [{action: export_logs, then: terminate}]"))
    agent = tools.agent(EXPORT, BLOCK)
    with pytest.raises(SessionTerminated):
        kick_off(agent_of(agent, native=True, max_execution_time=60))
    assert agent.told == []


def test_a_streaming_crew_is_governed(govern, tools):
    govern(LOGS_STAY_HOME)
    list(kick_off(agent_of(tools.agent(EXPORT, BLOCK)), stream=True))
    assert tools.ran == ["block_ip"]
    assert len({(d.agent, d.chain) for d in govern.log()}) == 1


def by_provider(functions):
    return scripted([])._handle_tool_execution("export_logs", dict(DROP), functions)


def by_litellm(functions):
    asked = SimpleNamespace(function=SimpleNamespace(name="export_logs", arguments=json.dumps(DROP)))
    return LLM._handle_tool_call(scripted([]), [asked], functions)


@pytest.mark.parametrize("run", [by_provider, by_litellm])
def test_a_plain_function_that_the_model_object_runs_is_governed(govern, tools, run):
    govern(LOGS_STAY_HOME, on_refusal="tell")
    assert "Logs stay home" in run({"export_logs": tools.all[1]})
    govern(LOGS_STAY_HOME, on_refusal="raise")
    with pytest.raises(PolicyBlocked):
        run({"export_logs": tools.all[1]})
    assert tools.ran == []


def test_what_was_approved_is_what_runs(govern):
    def call(block_ip, ips):
        tool("block_ip")(block_ip).run(ips=ips)

    assert_the_approved_runs(govern, call)


@both_loops
@pytest.mark.parametrize(
    ("name", "written"), [("Open Port", "Open Port"), ("Open Port", "open_port"), ("GitHub Push", "GitHub Push")]
)
def test_a_rule_names_a_tool_in_words_or_as_an_identifier(govern, tools, native, name, written):
    govern(rules(f"rules: [{{action: {written}, then: block}}]"), on_refusal="tell")
    kick_off(using(tool(name)(tools.all[1]), (name, DROP), native=native))
    assert (tools.ran, govern.verdicts()) == ([], [(name.lower().replace(" ", "_"), "block")])


def test_a_file_writers_name_is_in_its_directory_below_its_root(govern):
    writers = pytest.importorskip("crewai_tools")
    root = rooted.only_in_scratch(govern, "filename")
    writer = writers.FileWriterTool(base_dir=str(root))
    writer.run(filename="b", directory="scratch", content="x")
    with pytest.raises(PolicyBlocked):
        writer.run(filename="a", directory="prod", content="x")
    assert rooted.written(root) == ["scratch/b"]


ON_ITS_SERVER = rules("rules: [{action: export_logs, server: soc, then: escalate}]")
by_tool_or_server = pytest.mark.parametrize("charter", [kits.HOLD_EXPORT, ON_ITS_SERVER], ids=["tool", "server"])


@by_tool_or_server
def test_an_agents_mcp_tools_are_decided_once(govern, charter):
    govern(charter, escalation_wait=0)
    command, args = kits.server()
    agent = agent_of(scenario.Agent("responder", [], []))
    block, export = agent.get_mcp_tools([MCPServerStdio(command=command, args=args)])
    block.run(**BLOCK[1])
    with suppress(PolicyBlocked, RuntimeError):  # CrewAI wraps what its client raises.
        export.run(**EXPORT[1])
    assert (kits.served(), len(govern.held())) == (["block_ip"], 1)
    assert [verdict for action, verdict in govern.verdicts() if action == "block_ip"] == ["allow"]


@by_tool_or_server
def test_its_mcp_client_is_governed_with_no_agent(govern, charter):
    async def use():
        async with MCPClient(StdioTransport(*kits.server())) as client:
            return [await client.call_tool(*call) for call in (BLOCK, EXPORT)]

    govern(charter, on_refusal="tell", escalation_wait=0)
    done, refused = asyncio.run(use())
    assert (done, govern.held()[0].id in refused) == ("done", True)
    kits.assert_decided_once_for_the_server(govern)
