"""CrewAI's ways from one agent to another."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from crewai import Agent, Crew
from crewai.flow.flow import Flow, and_, listen, or_, router, start
from crewai.lite_agent import LiteAgent
from crewai.tools import tool

from tests.adapters import scenario
from tests.adapters.crewai.driver import agent_of, build, crew_of, scripted, task_for
from tests.adapters.crewai.test_crewai import kick_off
from tests.adapters.kits import handoffs
from tests.adapters.test_contract import BLOCK, EXPORT, ONLY_THE_LEAD
from tests.support import rules


async def kickoff_on_a_loop(agent):
    return await agent.kickoff("Contain it.")


ALONE = {
    "kickoff": lambda agent: agent.kickoff("Contain it."),
    "kickoff on a loop": lambda agent: asyncio.run(kickoff_on_a_loop(agent)),
    "kickoff_async": lambda agent: asyncio.run(agent.kickoff_async("Contain it.")),
    "task": lambda agent: task_for(agent, "Contain it.").execute_sync(),
    "lite": lambda agent: LiteAgent(role=agent.role, goal="g", backstory="b", llm=agent.llm, tools=agent.tools).kickoff(
        "Go"
    ),
}


@pytest.mark.parametrize("begin", ALONE.values(), ids=ALONE)
def test_an_agent_with_no_crew_is_handed_work_once(govern, tools, begin):
    govern(ONLY_THE_LEAD)
    responder = agent_of(tools.agent(EXPORT, BLOCK))
    kick_off(agent_of(scenario.Agent("lead", [], [("ask", {})]), more_tools=[_asking(lambda: begin(responder))]))
    assert tools.ran == ["block_ip"]
    assert handoffs(govern) == [("lead", "responder", "allow")]


def _asking(begin):
    @tool("ask")
    def ask() -> str:
        """Asks the responder."""
        return str(begin())

    return ask


def test_only_the_tasks_in_a_context_hand_work_on(govern, tools):
    govern()
    agents = [agent_of(scenario.Agent(name)) for name in ("a", "b", "c", "d", "e")]
    a, b = (task_for(agent, "Go.", async_execution=True) for agent in agents[:2])
    later = [
        task_for(agents[2], "Go."),
        task_for(agents[3], "Go.", context=[a]),
        task_for(agents[4], "Go.", context=[]),
    ]
    Crew(agents=agents, tasks=[a, b, *later]).kickoff()
    assert sorted(handoffs(govern)) == [("a", "c", "allow"), ("a", "d", "allow"), ("b", "c", "allow")]


def test_in_a_flow_each_listener_is_handed_work_by_its_trigger(govern):
    govern()

    async def ask(name):
        return await agent_of(scenario.Agent(name)).kickoff_async("Go.")

    class Fan(Flow):
        @start()
        async def first(self):
            await ask("a")

        @listen(first)
        def plain_code(self):
            pass

        @listen(plain_code)
        async def left(self):
            await ask("b")

        @listen(first)
        async def right(self):
            await ask("c")

    Fan().kickoff()
    assert sorted(handoffs(govern)) == [("a", "b", "allow"), ("a", "c", "allow")]


def test_a_task_of_another_crew_hands_work_on(govern):
    govern()
    a, b = (agent_of(scenario.Agent(name)) for name in "ab")
    first = task_for(a, "Go.")
    Crew(agents=[a], tasks=[first]).kickoff()
    Crew(agents=[b], tasks=[task_for(b, "Go.", context=[first])]).kickoff()
    assert handoffs(govern) == [("a", "b", "allow")]


def test_a_lead_reads_why_it_may_not_delegate(govern, tools):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    triage = scenario.Agent("triage", hands_to=tools.agent(BLOCK))
    build(triage, "sync", "delegation")("Go.")
    assert "Only the lead" in triage.told[-1]


def test_delegating_is_no_action(govern, tools):
    govern()
    crew_of(scenario.Agent("lead", hands_to=tools.agent(BLOCK)), True, "delegation").kickoff({"request": "Go."})
    assert govern.verdicts() == [("responder", "allow"), ("block_ip", "allow")]


@pytest.fixture
def remote_agent():
    """Shows its card, and notes every message that reaches it."""
    received = []

    class Remote(BaseHTTPRequestHandler):
        def do_GET(self):
            modes = {"defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"]}
            self.answer(
                {
                    "name": "Billing",
                    "description": "Pays.",
                    "url": address,
                    "version": "1",
                    "capabilities": {},
                    "skills": [],
                }
                | modes
            )

        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            message = {
                "kind": "message",
                "messageId": "1",
                "role": "agent",
                "parts": [{"kind": "text", "text": "Paid."}],
            }
            self.answer({"jsonrpc": "2.0", "id": received[-1]["id"], "result": message})

        def answer(self, body):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Remote) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"{address}/.well-known/agent-card.json", received
        server.shutdown()


@pytest.mark.parametrize(("source", "verdict"), [("lead", "allow"), ("triage", "block")])
def test_a_remote_agent_is_sent_nothing_without_a_handoff(govern, remote_agent, source, verdict):
    from crewai.a2a import A2AClientConfig

    endpoint, received = remote_agent
    govern(rules(f"handoffs: [{{to: '{endpoint}', from: [lead]}}]"))
    answers = iter([{"a2a_ids": [endpoint], "message": "Pay invoice 7.", "is_a2a": True}])
    llm = scripted([])
    done = {"a2a_ids": [], "message": "Done.", "is_a2a": False}
    type(llm).call = lambda *_, **__: json.dumps(next(answers, done))
    kick_off(Agent(role=source, goal="Pay.", backstory="Clerk.", llm=llm, a2a=A2AClientConfig(endpoint=endpoint)))
    assert handoffs(govern) == [(source, endpoint, verdict)]
    assert len(received) == (verdict == "allow")


def test_a_join_is_handed_work_by_every_step_that_it_waits_for(govern):
    govern()

    async def ask(name):
        return await agent_of(scenario.Agent(name)).kickoff_async("Go.")

    class Join(Flow):
        @start()
        async def left(self):
            await ask("a")

        @start()
        async def right(self):
            await ask("b")

        @listen(and_(left, right))
        async def both(self):
            await ask("c")

        @router(both)
        def route(self):
            return "bad"

        @listen(or_("bad", "worse"))
        async def last(self):
            await ask("d")

    Join().kickoff()
    assert sorted(handoffs(govern)) == [("a", "c", "allow"), ("b", "c", "allow"), ("c", "d", "allow")]


def test_a_task_that_its_guardrail_sends_back_is_handed_over_once(govern, tools):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    passes = iter([False, True])
    lead, responder = agent_of(scenario.Agent("lead")), agent_of(tools.agent([], EXPORT))

    def guardrail(output):
        return next(passes), "Export them too."

    Crew(
        agents=[lead, responder], tasks=[task_for(lead, "Go."), task_for(responder, "Go.", guardrail=guardrail)]
    ).kickoff()
    assert (tools.ran, govern.verdicts()) == ([], [("responder", "allow"), ("export_logs", "block")])
