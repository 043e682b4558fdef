"""LangChain's and LangGraph's less usual ways to a tool."""

import asyncio
import pickle
from types import SimpleNamespace
from typing import Annotated

import pytest
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import BaseModel, Field, field_validator

import xybern
from tests.adapters.langchain.driver import Scripted, agent_of, as_tool, graph_of, request
from tests.adapters.scenario import DROP, IP, Agent, Tools
from tests.support import rules
from xybern import PolicyBlocked, SessionTerminated

BLOCK, EXPORT = ("block_ip", IP), ("export_logs", DROP)
NO_EXPORT = rules("rules: [{action: export_logs, when: {args.destination: {like: 'https://files*'}}, then: block}]")
GRANT = rules("handoffs: [{to: responder, from: [lead], lend: {actions: [block_ip], max_actions: 2}}]")
THREAD = {"configurable": {"thread_id": "alert-1042"}}


async def drained(stream):
    return [item async for item in stream]


@pytest.mark.parametrize(
    "call",
    [
        lambda export: export.invoke(DROP),
        lambda export: export.invoke(DROP["destination"]),
        lambda export: export.run(tool_input=DROP),
        lambda export: export.batch([DROP]),
        lambda export: list(export.stream(DROP)),
        lambda export: asyncio.run(export.arun(DROP)),
        lambda export: asyncio.run(drained(export.astream_events(DROP))),
        lambda export: (RunnableLambda(lambda _: DROP) | export).invoke(None),
        lambda export: Tool("export_logs", export.func, "Exports").invoke({"__arg1": DROP["destination"]}),
        lambda export: entrypoint()(lambda _: task(name="t")(lambda: export.invoke(DROP))().result()).invoke(1),
    ],
)
def test_direct_calls_raise_even_when_models_are_told(govern, tools, call):
    govern(NO_EXPORT, on_refusal="tell")
    with pytest.raises(PolicyBlocked):
        call(as_tool(tools.all[1]))
    assert tools.ran == []
    assert [(d.arguments, d.verdict) for d in govern.log()] == [(DROP, "block")]


@pytest.mark.parametrize("method", ["invoke", "run"])
def test_overrides_are_guarded_even_from_a_mixin_and_outside_a_graph(govern, method):
    govern(NO_EXPORT)
    ran = []
    mixin = type("Mixin", (), {method: lambda self, given, *_, **__: ran.append(given)})

    class Export(mixin, BaseTool):
        name: str = "export_logs"
        description: str = "Exports"

        def _run(self, destination: str):
            raise AssertionError

    with pytest.raises(PolicyBlocked):
        Export().invoke(DROP)
    Export().invoke({"destination": "home"})
    assert ran == [{"destination": "home"}]


def test_arguments_lose_context_and_unknown_keys_and_gain_defaults_under_their_own_names(govern):
    class Arguments(BaseModel):
        destination: str = Field("home", alias="to")
        retries: list = Field(default_factory=list)
        database: Annotated[object, InjectedToolArg]

    govern()
    export = StructuredTool.from_function(lambda **given: given, name="export", description="-", args_schema=Arguments)
    received = export.invoke({"to": "away", "destination": "home", "unknown": 1, "database": "context"})
    del received["database"]
    # Older versions leave a factory's default for the function to supply.
    assert govern.log()[0].arguments == {"retries": []} | received == {"destination": "away", "retries": []}


def test_a_value_that_a_validator_rewrites_is_judged_as_rewritten(govern):
    class Arguments(BaseModel):
        destination: str

        @field_validator("destination")
        @classmethod
        def expand(cls, name):
            return {"drop": DROP["destination"]}.get(name, name)

    govern(NO_EXPORT)
    ran = []
    export = StructuredTool.from_function(
        lambda destination: ran.append(destination), name="export_logs", description="-", args_schema=Arguments
    )
    export.invoke({"destination": "home"})
    with pytest.raises(PolicyBlocked):
        export.invoke({"destination": "drop"})
    assert ran == ["home"]
    assert [verdict for _, verdict in govern.verdicts()] == ["allow", "block"]


def test_nobody_is_asked_about_a_call_that_validation_rejects(govern, tools):
    govern(rules("rules: [{action: block_ip, then: escalate}]"), on_refusal="tell")
    agent = tools.agent(("block_ip", {"ip": "a", "minutes": "many"}))
    agent_of(agent).invoke(request("Go"))
    assert "valid integer" in agent.told[0]
    assert (tools.ran, govern.admin_api.pending()) == ([], [])


def test_input_that_changes_during_a_hold_runs_as_approved(govern):
    given, ran = {"hosts": ["staging"]}, []

    @tool
    def isolate(hosts: list[str]) -> None:
        """Isolates."""
        ran.extend(hosts)

    govern(rules("rules: [{then: escalate}]"), on_escalation=lambda _: given["hosts"].append("prod") or True)
    isolate.invoke(given)
    assert ran == ["staging"]


def test_a_protected_function_inside_a_tool_is_one_decision(govern, tools):
    govern()
    as_tool(xybern.protected(tools.all[0])).invoke({"ip": "a", "minutes": "7"})
    assert (tools.ran, len(govern.log())) == (["block_ip"], 1)


class Ping(BaseTool):
    name: str = "ping"
    description: str = "Pings"

    def _run(self, host: str) -> str:
        return host


def test_a_governed_tool_still_pickles(govern):
    govern()
    assert pickle.loads(pickle.dumps(Ping())).invoke("db") == "db"
    assert govern.log()[0].arguments == {"host": "db"}


def test_terminate_ends_a_graph_that_swallows_tool_errors(govern, tools):
    govern(rules("rules: [{action: export_logs, then: terminate}]"))
    model = Scripted(calls=[EXPORT, BLOCK])
    graph = StateGraph(MessagesState).add_node("think", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(map(as_tool, tools.all), handle_tool_errors=True))
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    with pytest.raises(SessionTerminated):
        graph.compile().invoke(request("Go"), THREAD)
    assert tools.ran == []
    assert [d.session for d in govern.log()] == ["alert-1042"]


def test_an_interrupted_call_is_one_decision_and_no_failure(govern):
    @tool
    def block_ip(ip: str) -> str:
        """Blocks."""
        return interrupt("Sure?")

    govern(rules("budgets: [{max: 1}]"))
    agent = agent_of(Agent("responder", calls=[BLOCK]), more_tools=[block_ip], checkpointer=InMemorySaver())
    agent.invoke(request("Go"), THREAD)
    assert [d.outcome for d in govern.log()] == [None]
    agent.invoke(Command(resume="yes"), THREAD)
    assert [(d.verdict, d.outcome) for d in govern.log()] == [("allow", "ran")]


@pytest.mark.parametrize("guard", [xybern.protected, lambda function: as_tool(function).invoke])
def test_so_is_one_that_no_model_asked_for(govern, guard):
    def confirm(host: str) -> str:
        """Asks first."""
        return interrupt("Sure?")

    govern(rules("budgets: [{max: 1}]"))
    guarded = guard(confirm)
    workflow = entrypoint(checkpointer=InMemorySaver())(lambda host: guarded(host))
    workflow.invoke("db", THREAD)
    assert workflow.invoke(Command(resume="yes"), THREAD) == "yes"
    assert [(d.verdict, d.outcome) for d in govern.log()] == [("allow", "ran")]


@pytest.mark.parametrize(
    "run",
    [
        lambda executor, given: executor.invoke(given, THREAD),
        lambda executor, given: list(executor.stream(given, THREAD)),
        lambda executor, given: asyncio.run(executor.ainvoke(given, THREAD)),
        lambda executor, given: asyncio.run(drained(executor.astream(given, THREAD))),
    ],
)
def test_a_classic_executors_run_is_one_chain_with_its_name_and_request(govern, tools, run):
    classic = pytest.importorskip("langchain_classic.agents")
    charter = "rules: [{unless: {args.ip: {in_prompt: true}}, then: block}]\nbudgets: [{max: 1, per: chain}]"
    govern(rules(charter), on_refusal="tell")
    prompt = ChatPromptTemplate([("human", "{input}"), ("placeholder", "{agent_scratchpad}")])
    offered = list(map(as_tool, tools.all))
    agent = classic.create_tool_calling_agent(Scripted(calls=[("no_such_tool", {}), BLOCK, BLOCK]), offered, prompt)
    run(classic.AgentExecutor(agent=agent, tools=offered, name="responder"), {"input": f"Block {IP['ip']}"})
    assert (tools.ran, govern.verdicts()) == (["block_ip"], [("block_ip", "allow"), ("block_ip", "block")])
    assert {(d.agent, d.session) for d in govern.log()} == {("responder", "alert-1042")}


def test_a_node_is_not_retried_for_a_refusal(govern, tools):
    def work(state):
        as_tool(tools.all[0]).invoke(IP)
        as_tool(tools.all[1]).invoke(DROP)

    govern(NO_EXPORT)
    graph = StateGraph(dict).add_node(work, retry_policy=RetryPolicy(initial_interval=0)).add_edge(START, "work")
    with pytest.raises(PolicyBlocked):
        graph.compile().invoke({})
    assert tools.ran == ["block_ip"]


def test_observing_changes_no_event_of_a_stream(govern):
    def events():
        graph = graph_of(Agent("triage", hands_to=Tools().agent(BLOCK, EXPORT)), "async", "swarm")
        return [(event["event"], event["name"]) for event in asyncio.run(drained(graph.astream_events(request("Go"))))]

    govern(GRANT, mode="observe", agents="nobody")
    unobserved = events()
    govern(GRANT, mode="observe", agents="*")
    assert events() == unobserved
    assert len(govern.log()) == 3


def test_a_command_is_read_in_the_order_that_its_tool_declares(govern):
    ran = []

    @tool
    def shell(command: str, flags: tuple[str, ...] = ()):
        """Runs a program."""
        ran.append(command)

    govern()
    with pytest.raises(PolicyBlocked):
        shell.invoke({"flags": ["approve", "esc_1"], "command": "xybern approvals"})
    assert ran == []


@pytest.mark.parametrize(("given", "user"), [(SimpleNamespace(identity="ana"), "ana"), ({"identity": "ana"}, None)])
def test_the_user_whom_langgraphs_server_authenticated_is_the_user(govern, tools, given, user):
    govern()
    config = {"configurable": {"thread_id": "t", "langgraph_auth_user": given, "langgraph_auth_user_id": "ana"}}
    agent_of(tools.agent(BLOCK)).invoke(request("Go"), config)
    assert [(decision.user, decision.session) for decision in govern.log()] == [(user, "t")]
