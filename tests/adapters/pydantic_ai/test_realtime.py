import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from pydantic_ai import Agent

from tests.adapters import kits, scenario
from tests.adapters.kits import BLOCK, EXPORT, ONLY_THE_LEAD
from tests.adapters.pydantic_ai.driver import agent_of
from tests.support import rules

realtime = pytest.importorskip("pydantic_ai.realtime")
codec = pytest.importorskip("pydantic_ai.realtime.codec")
lifecycle = pytest.importorskip("pydantic_ai.realtime.lifecycle")


class Line(realtime.RealtimeModel, codec.RealtimeConnection):
    """A connection on which the model makes each call once it has the result of the one before."""

    model_name = system = "scripted"

    def __init__(self, *calls):
        self.calls, self.results, self.told = calls, asyncio.Queue(), []

    @asynccontextmanager
    async def connect(self, **_):
        yield self

    async def send(self, content):
        if isinstance(content, codec.ToolResult):
            self.results.put_nowait(content.output)

    async def frames(self):
        for name, arguments in self.calls:
            call = codec.ToolCall(f"call_{name}", tool_name=name, args=json.dumps(arguments), response_id=name)
            ended = lifecycle.ResponseEnded(response_id=name, status="completed")
            yield [lifecycle.ResponseStarted(response_id=name), call, codec.ResponseDone(), ended]
            self.told.append(await self.results.get())


async def talk(agent, line):
    async with agent.realtime(line).session() as session:
        async for _ in session:
            pass


def test_a_sessions_calls_are_its_agents(govern, tools):
    govern(rules("agents: {responder: {can: [block_ip]}}"), on_refusal="tell")
    line = Line(EXPORT, BLOCK)
    asyncio.run(talk(Agent(name="responder", tools=tools.all), line))
    assert tools.ran == ["block_ip"]
    assert "was refused" in line.told[0]
    assert len({decision.chain for decision in govern.log()}) == 1


@pytest.mark.parametrize(("source", "ran"), [("lead", ["block_ip"]), ("triage", [])])
def test_a_session_that_a_tool_opens_is_a_handoff(govern, tools, source, ran):
    async def delegate(task: str) -> str:
        """Pass a task on."""
        await talk(Agent(name="responder", tools=tools.all), Line(EXPORT, BLOCK))
        return "Done."

    govern(ONLY_THE_LEAD, on_refusal="tell")
    agent_of(scenario.Agent(source), ("delegate", {"task": "Contain it."}), [delegate]).run_sync("Go")
    assert (tools.ran, kits.handoffs(govern)) == (ran, [(source, "responder", "allow" if ran else "block")])


def test_a_session_follows_the_agent_before_it_in_a_graph(govern, tools):
    from pydantic_graph import GraphBuilder

    graph = GraphBuilder()

    @graph.step
    async def both(context):
        await agent_of(scenario.Agent("lead")).run("Look.")
        await talk(Agent(name="responder", tools=tools.all), Line(EXPORT, BLOCK))

    govern(ONLY_THE_LEAD, on_refusal="tell")
    graph.add(graph.edge_from(graph.start_node).to(both), graph.edge_from(both).to(graph.end_node))
    asyncio.run(graph.build().run())
    assert tools.ran == ["block_ip"]
