import asyncio
import pickle
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from tests.adapters.langchain.driver import Scripted, as_tool
from tests.adapters.pausing import CALLS, CHARTER, Pausing, mail, note, pay, ran
from xybern import PolicyEscalated

THREAD = {"configurable": {"thread_id": "one"}}
ALL = ["mail cy", "pay ana", "pay bo"]


def asks(calls=CALLS):
    calls = [{"name": name, "args": arguments, "id": f"call{n}"} for n, (name, arguments) in enumerate(calls)]
    return {"messages": [AIMessage("", tool_calls=calls)]}


def graph_of(node, saver=None, **options):
    return StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile(saver, **options)


def tool_node():
    return ToolNode([as_tool(pay), as_tool(mail)])


def by_hand(state):
    tools = {"pay": as_tool(pay), "mail": as_tool(mail)}
    return {"messages": [tools[call["name"]].invoke(call["args"]) for call in state["messages"][0].tool_calls]}


def paused_for(result):
    return [hold["escalation_id"] for each in result.get("__interrupt__", ()) for hold in each.value["xybern"]]


class TestInterrupts(Pausing):
    def run(self, given):
        saver = InMemorySaver()
        if Path("thread").exists():
            storage, writes, blobs = pickle.loads(Path("thread").read_bytes())
            saver.storage["one"].update(storage)
            saver.writes.update(writes)
            saver.blobs.update(blobs)
        # With `invoke`, a call that no thread has begun yet is left for the next attempt.
        result = asyncio.run(graph_of(tool_node(), saver, name="clerk").ainvoke(given, THREAD))
        Path("thread").write_bytes(pickle.dumps([dict(saver.storage["one"]), dict(saver.writes), dict(saver.blobs)]))
        return paused_for(result)

    def start(self):
        return self.run(asks())

    def resume(self):
        return self.run(Command(resume="approve"))


NODES = {"tool node": tool_node, "by hand": lambda: by_hand, "subgraph": lambda: graph_of(tool_node())}


def approve_until_done(govern, invoke, config=lambda: THREAD):
    given, settings = asks(), THREAD
    for _ in range(3):
        try:
            result = invoke(given, settings)
            held = paused_for(result)
        except PolicyEscalated as hold:
            held = [hold.escalation_id]
        if not held:
            return [message.content for message in result["messages"][1:]]
        govern.admin_api.answer(held[0], True, None)
        given, settings = None, config()
    pytest.fail(f"The run never ended, and ran {ran()}")


@pytest.mark.parametrize("on_hold", ["wait", "pause"])
@pytest.mark.parametrize("way", ["sync", "async", "saved at exit"])
@pytest.mark.parametrize("node", NODES)
def test_no_neighbour_of_a_held_call_runs_twice(govern, node, way, on_hold):
    govern(CHARTER, on_hold=on_hold)
    graph = graph_of(NODES[node](), InMemorySaver())
    invoke = {
        "sync": graph.invoke,
        "async": lambda *given: asyncio.run(graph.ainvoke(*given)),
        "saved at exit": lambda *given: graph.invoke(*given, durability="exit"),
    }[way]
    assert approve_until_done(govern, invoke) == [f"did {deed}" for deed in ALL]
    assert ran() == ALL


@pytest.mark.parametrize("on_hold", ["wait", "pause"])
def test_a_run_may_be_resumed_by_its_checkpoints_id(govern, on_hold):
    govern(CHARTER, on_hold=on_hold)
    graph = graph_of(tool_node(), InMemorySaver())
    approve_until_done(govern, graph.invoke, lambda: graph.get_state(THREAD).config)
    assert ran() == ALL


@pytest.mark.parametrize("on_hold", ["wait", "pause"])
def test_a_hold_does_not_cancel_an_agents_other_call(govern, on_hold):
    govern(CHARTER, on_hold=on_hold)

    @tool
    async def mail(who: str):
        """Mail."""
        note(f"mail {who}")
        while not govern.log(verdict="escalate"):
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)

    agent = create_agent(Scripted(calls=[CALLS[:2]]), [as_tool(pay), mail], checkpointer=InMemorySaver())
    approve_until_done(govern, lambda given, config: asyncio.run(agent.ainvoke(given and {"messages": "Go"}, config)))
    assert ran() == ["mail cy", "pay ana"]


def test_the_same_calls_in_a_later_turn_run_again(govern):
    govern(CHARTER, on_hold="pause")
    graph = graph_of(tool_node(), InMemorySaver())
    graph.invoke(asks(), THREAD)
    graph.invoke(asks(), THREAD)
    assert ran() == ["mail cy", "mail cy"]


def test_the_value_that_resumes_a_hold_does_not_answer_the_tools_own_question(govern):
    govern(CHARTER, on_hold="pause")

    @tool
    def pay(who: str):
        """Pay."""
        return note(f"pay {who} {interrupt('From which account?')}")

    graph = graph_of(ToolNode([pay]), InMemorySaver())
    [id] = paused_for(graph.invoke(asks(CALLS[1:2]), THREAD))
    govern.admin_api.answer(id, True, None)
    assert graph.invoke(Command(resume="approve"), THREAD)["__interrupt__"][0].value == "From which account?"
    graph.invoke(Command(resume="savings"), THREAD)
    assert ran() == ["pay ana savings"]


def test_a_graph_that_cannot_be_resumed_raises_the_hold(govern):
    govern(CHARTER, on_hold="pause")
    with pytest.raises(PolicyEscalated):
        graph_of(tool_node()).invoke(asks(CALLS[1:2]))
    assert ran() == []
