"""LangGraph's ways from one agent to another."""

import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest
from langchain_core.runnables import RunnableParallel
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm

import xybern
from tests.adapters.kits import LENT_ONCE, handoffs
from tests.adapters.langchain.driver import Scripted, agent_of, as_tool, graph_of, request
from tests.adapters.langchain.test_langchain import BLOCK, EXPORT, GRANT, THREAD
from tests.adapters.scenario import IP, Agent
from xybern import PolicyBlocked, PolicyEscalated, auto
from xybern.runtime import connection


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


def forget_everything(**options):
    """As a new process would have."""
    connection._wiring.flusher.stop()
    connection._wiring.__init__()
    auto.connect(mode="enforce", charter="rules.yaml", **options)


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


def test_a_swarms_active_agent_is_under_every_grant_above_it_at_the_next_message(govern, tools):
    govern(LENT_ONCE, on_refusal="tell")
    givers = [
        agent_of(Agent(name), "sync", (f"transfer_to_{target}", {}), [create_handoff_tool(agent_name=target)])
        for name, target in [("desk", "lead"), ("lead", "responder")]
    ]
    swarm = create_swarm([*givers, agent_of(tools.agent([], EXPORT, BLOCK))], default_active_agent="desk")
    graph = swarm.compile(InMemorySaver())
    for message in ("Go.", "Export them."):
        graph.invoke(request(message), THREAD)
    assert tools.ran == ["block_ip"]


@pytest.mark.skipif(version("langchain").startswith("1.0."), reason="its agents do not sign their messages")
def test_a_thread_that_the_ledger_does_not_know_is_resumed_under_every_grant(govern, tools):
    govern(LENT_ONCE, on_refusal="tell")
    agents = [Agent("desk"), Agent("lead"), Agent("analyst"), tools.agent(EXPORT, BLOCK)]
    row = StateGraph(MessagesState).add_sequence([(agent.name, agent_of(agent)) for agent in agents])
    graph = row.add_edge(START, "desk").compile(InMemorySaver(), interrupt_before=["responder"])
    for given in (request("Go."), None):
        with xybern.session():
            graph.invoke(given, THREAD)
        forget_everything(on_refusal="tell")
    assert tools.ran == ["block_ip"]
