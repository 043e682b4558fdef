"""LangChain's and LangGraph's less usual ways to a tool, or to another agent."""

import asyncio
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy, interrupt
from langgraph_supervisor import create_supervisor
from pydantic import BaseModel, Field, field_validator

import xybern
from tests.adapters.langchain.driver import Scripted, agent_of, as_tool, graph_of, request
from tests.adapters.scenario import DROP, IP, Agent, Tools
from tests.support import rules
from xybern import PolicyBlocked, PolicyEscalated, SessionTerminated, auto, connection

BLOCK, EXPORT = ("block_ip", IP), ("export_logs", DROP)
NO_EXPORT = rules("rules: [{action: export_logs, when: {args.destination: {like: 'https://files*'}}, then: block}]")
GRANT = rules("handoffs: [{to: responder, from: [lead], lend: {actions: [block_ip], max_actions: 2}}]")
THREAD = {"configurable": {"thread_id": "alert-1042"}}


@pytest.fixture
def tools():
    return Tools()


def handoffs(govern):
    return [(d.agent, d.target, d.verdict) for d in govern.log() if d.kind == "handoff"]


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


def test_a_value_that_a_validator_rewrites_is_judged_again(govern):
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
    assert [verdict for _, verdict in govern.verdicts()] == ["allow", "allow", "block"]


def test_nobody_is_asked_about_a_call_that_validation_rejects(govern, tools):
    govern(rules("rules: [{action: block_ip, then: escalate}]"), on_refusal="tell")
    agent = tools.agent(("block_ip", {"ip": "a", "minutes": "many"}))
    agent_of(agent).invoke(request("Go"))
    assert "valid integer" in agent.told[0]
    assert (tools.ran, govern.desk.pending()) == ([], [])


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


def lead_with(run_responder, name="lead"):
    delegate = StructuredTool.from_function(lambda: str(run_responder()), name="delegate", description="-")
    return agent_of(Agent(name), first_call=("delegate", {}), more_tools=[delegate])


def test_a_sub_agent_in_the_users_own_pool_is_a_handoff(govern, tools):
    govern(GRANT, on_refusal="tell")
    responder = agent_of(tools.agent(BLOCK, EXPORT))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # its worker exists before the run
        lead_with(lambda: pool.submit(responder.invoke, request("Contain it")).result()).invoke(request("Go"))
    assert (tools.ran, handoffs(govern)) == (["block_ip"], [("lead", "responder", "allow")])


def test_handing_off_again_does_not_refill_a_grant(govern, tools):
    govern(GRANT, on_refusal="tell")
    lead_with(lambda: [agent_of(tools.agent(BLOCK)).invoke(request("Again")) for _ in range(3)]).invoke(request("Go"))
    assert tools.ran == ["block_ip"] * 2


def test_an_unnamed_sub_agent_acts_as_its_caller_and_an_unnamed_caller_as_the_program(govern, tools):
    govern(GRANT, on_refusal="tell", agent="program")
    lead_with(lambda: agent_of(tools.agent(EXPORT, name=None)).invoke(request("-"))).invoke(request("Go"))
    assert [d.agent for d in govern.log()] == ["lead", "lead"]
    lead_with(lambda: agent_of(tools.agent(BLOCK)).invoke(request("-")), name=None).invoke(request("Go"))
    assert (tools.ran, handoffs(govern)) == (["export_logs"], [("program", "responder", "block")])


def test_returning_to_the_supervisor_ends_the_grant(govern, tools):
    govern(GRANT)
    lead = Agent("lead", tools.all, [EXPORT], hands_to=tools.agent(BLOCK))
    graph_of(lead, handoff="supervisor").invoke(request("Go"))
    assert [(d.agent, d.on_behalf_of) for d in govern.log()] == [("lead", None), ("responder", "lead"), ("lead", None)]


def test_a_told_supervisor_goes_on_after_a_refused_transfer(govern, tools):
    govern(GRANT, on_refusal="tell")
    triage = Agent("triage", tools.all, [EXPORT], hands_to=tools.agent(BLOCK))
    graph_of(triage, handoff="supervisor").invoke(request("Go"))
    assert (tools.ran, "refused" in triage.told[0]) == (["export_logs"], True)


def test_a_supervisor_can_hand_to_two_at_once(govern, tools):
    govern(GRANT)
    model = Scripted(calls=[[("transfer_to_responder", {}), ("transfer_to_scribe", {})]])
    team = [agent_of(tools.agent(BLOCK)), agent_of(tools.agent(EXPORT, name="scribe"))]
    create_supervisor(team, model=model, supervisor_name="lead").compile().invoke(request("Go"))
    assert sorted(handoffs(govern)) == [("lead", "responder", "allow"), ("lead", "scribe", "allow")]


def pipeline(*edges, agents, **options):
    graph = StateGraph(MessagesState)
    for name in {name for edge in edges for name in edge} - {START, END}:
        graph.add_node(name, agents.get(name) or agent_of(Agent(name)))
    for edge in edges:
        graph.add_edge(*edge)
    return graph.compile(**options)


def test_parallel_branches_do_not_instruct_each_other_but_both_instruct_their_join(govern):
    govern()
    edges = [(START, "a"), (START, "b"), ("a", "a2"), ("b", "b2"), ("a2", "join"), ("b2", "join")]
    pipeline(*edges, agents={}).invoke(request("Go"))
    assert sorted(handoff[:2] for handoff in handoffs(govern)) == sorted(edges[2:])


def test_a_join_is_instructed_by_branches_of_any_length(govern):
    govern()
    graph = StateGraph(MessagesState).add_node("join", agent_of(Agent("join")))
    for name in ("a", "b", "b2"):
        graph.add_node(name, agent_of(Agent(name)))
    graph.add_edge(START, "a").add_edge(START, "b").add_edge("b", "b2").add_edge(["a", "b2"], "join")
    graph.compile().invoke(request("Go"))
    assert sorted(handoff[:2] for handoff in handoffs(govern)) == [("a", "join"), ("b", "b2"), ("b2", "join")]


def test_another_branch_does_not_hide_who_hands_off_past_a_plain_node(govern, tools):
    govern(GRANT)
    edges = [
        (START, "triage"),
        ("triage", "format"),
        ("format", "responder"),
        (START, "b"),
        ("b", "lead"),
        ("lead", END),
    ]
    agents = {"format": lambda state: None, "responder": agent_of(tools.agent(BLOCK))}
    with pytest.raises(PolicyBlocked):
        pipeline(*edges, agents=agents).invoke(request("Go"))
    assert (tools.ran, handoffs(govern)) == ([], [("b", "lead", "allow"), ("triage", "responder", "block")])


def test_the_last_agent_of_an_unnamed_subgraph_hands_off_to_what_follows_it(govern, tools):
    govern(GRANT, on_refusal="tell")
    agents = {
        "stage": pipeline((START, "a"), ("a", "lead"), agents={}),
        "responder": agent_of(tools.agent(EXPORT, BLOCK)),
    }
    pipeline((START, "stage"), ("stage", "responder"), agents=agents).invoke(request("Go"))
    assert (tools.ran, handoffs(govern)) == (["block_ip"], [("a", "lead", "allow"), ("lead", "responder", "allow")])


def test_agents_side_by_side_in_one_node_instruct_only_what_follows(govern):
    govern()
    both = threading.Barrier(2, timeout=30)
    meet = StructuredTool.from_function(lambda: both.wait(), name="meet", description="-")
    a, b = (agent_of(Agent(name), first_call=("meet", {}), more_tools=[meet]) for name in "ab")
    node = RunnableParallel(a=a, b=b) | (lambda _: request("Sum up")) | agent_of(Agent("c"))
    pipeline((START, "all"), agents={"all": node}).invoke(request("Go"))
    assert sorted(handoff[:2] for handoff in handoffs(govern)) == [("a", "c"), ("b", "c")]


def forget_everything():
    """As a new process would have."""
    connection._wiring.courier.stop()
    connection._wiring.__init__()
    auto.connect(mode="enforce", charter="rules.yaml")


@pytest.mark.parametrize("between", [int, forget_everything])
def test_pausing_before_a_handoff_does_not_skip_its_check(govern, tools, between):
    govern(GRANT)
    agents = {"responder": agent_of(tools.agent(BLOCK))}
    options = {"checkpointer": InMemorySaver(), "interrupt_before": ["responder"]}
    graph = pipeline((START, "triage"), ("triage", "responder"), agents=agents, **options)
    graph.invoke(request("Go"), THREAD)
    between()
    with pytest.raises(PolicyBlocked):
        graph.invoke(None, THREAD)
    assert tools.ran == []


@pytest.mark.parametrize("between", [int, forget_everything])
def test_nor_does_resuming_a_subgraph_whose_handoff_was_refused(govern, tools, between):
    govern(GRANT)
    stage = pipeline((START, "triage"), ("triage", "responder"), agents={"responder": agent_of(tools.agent(BLOCK))})
    graph = pipeline((START, "stage"), agents={"stage": stage}, checkpointer=InMemorySaver())
    for given in (request("Go"), None, None):
        with pytest.raises(PolicyBlocked):
            graph.invoke(given, THREAD)
        between()
    assert tools.ran == []


@pytest.mark.parametrize("between", [int, forget_everything])
def test_resuming_after_an_approval_keeps_the_grant_and_its_count(govern, tools, between):
    govern(GRANT + "\nrules: [{when: {'args.ip?': held}, then: escalate}]")
    agents = {"responder": agent_of(tools.agent(BLOCK, ("block_ip", {"ip": "held"}), BLOCK))}
    graph = pipeline((START, "lead"), ("lead", "responder"), agents=agents, checkpointer=InMemorySaver())
    with pytest.raises(PolicyEscalated):
        graph.invoke(request("Go"), THREAD)
    govern.answer()
    between()
    with pytest.raises(PolicyBlocked, match="used up"):
        graph.invoke(None, THREAD)
    assert tools.ran == ["block_ip"] * 2


def test_nor_does_a_state_that_does_not_say_who_spoke(govern, tools):
    def step(name, work):
        return (
            StateGraph(dict).add_node("work", lambda state: work() and state).add_edge(START, "work").compile(name=name)
        )

    govern(GRANT)
    graph = StateGraph(dict).add_node("a", step("triage", object)).add_node("route", lambda state: state)
    graph.add_node("b", step("responder", lambda: as_tool(tools.all[0]).invoke(IP)))
    graph.add_edge(START, "a").add_edge("a", "route").add_conditional_edges("route", lambda state: "b", ["b"])
    compiled = graph.compile(checkpointer=InMemorySaver(), interrupt_before=["b"])
    compiled.invoke({"alert": 1042}, THREAD)
    forget_everything()
    with pytest.raises(PolicyBlocked):
        compiled.invoke(None, THREAD)
    assert (tools.ran, handoffs(govern)) == ([], [("triage", "responder", "block")])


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
