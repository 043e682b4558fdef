import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from crewai import Agent, Crew
from crewai.flow.flow import Flow, and_, listen, or_, router, start
from crewai.hooks import clear_all_global_hooks, register_before_tool_call_hook
from crewai.lite_agent import LiteAgent
from crewai.llm import LLM
from crewai.tools import BaseTool, tool
from pydantic import BaseModel, field_validator

from tests.adapters import scenario
from tests.adapters.crewai.driver import agent_of, build, crew_of, scripted, task_for
from tests.adapters.scenario import DROP, Tools
from tests.adapters.test_contract import BLOCK, EXPORT, HOLD, LOGS_STAY_HOME, ONLY_THE_LEAD
from tests.support import rules
from xybern import PolicyBlocked, SessionTerminated

recent = pytest.mark.skipif(version("crewai").startswith("1.9."), reason="CrewAI could not do this yet")
both_loops = pytest.mark.parametrize("native", [False, True], ids=["react", "native"])


@pytest.fixture
def tools():
    return Tools()


def kick_off(*agents, **options):
    return Crew(agents=list(agents), tasks=[task_for(agent, "Go.") for agent in agents], **options).kickoff()


def using(made, *calls, native=True):
    return agent_of(scenario.Agent("responder", [], list(calls)), native, more_tools=[made])


def handoffs(govern):
    return [(d.agent, d.target, d.verdict) for d in govern.log() if d.kind == "handoff"]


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
def test_what_a_validator_makes_of_a_value_is_judged_too(govern, native):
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
    assert [d.verdict for d in govern.log()] == ["allow", "allow", "block"]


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
    assert govern.desk.pending() == []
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


def test_what_was_approved_is_what_runs(govern):
    ran, ips = [], ["203.0.113.7"]
    govern(HOLD, on_escalation=lambda _: ips.append("10.0.0.1") or True)

    def block_ip(ips: list) -> str:
        """Block addresses."""
        ran.extend(ips)
        return "blocked"

    tool("block_ip")(block_ip).run(ips=ips)
    assert ran == ["203.0.113.7"]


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


@both_loops
@pytest.mark.parametrize(
    ("name", "written"), [("Open Port", "Open Port"), ("Open Port", "open_port"), ("GitHub Push", "GitHub Push")]
)
def test_a_rule_names_a_tool_in_words_or_as_an_identifier(govern, tools, native, name, written):
    govern(rules(f"rules: [{{action: {written}, then: block}}]"), on_refusal="tell")
    kick_off(using(tool(name)(tools.all[1]), (name, DROP), native=native))
    assert (tools.ran, govern.verdicts()) == ([], [(name.lower().replace(" ", "_"), "block")])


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
