import asyncio
from contextlib import nullcontext

import pytest
from strands import ToolContext, tool
from strands.hooks import BeforeToolCallEvent
from strands.multiagent import GraphBuilder, Swarm
from strands.tools.tools import PythonAgentTool

from tests.adapters import kits
from tests.adapters.kits import BLOCK, EXPORT, HOLD, HOME_ONLY, MASK, ONE_OF_EACH, ONLY_THE_LEAD
from tests.adapters.scenario import DROP, IP, Agent, Tools
from tests.adapters.strands.driver import HANDOFFS, agent_of, graph_of, runnable_of
from xybern import PolicyBlocked


def test_arguments_that_a_hook_changes_are_judged_as_changed(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    agent = agent_of(tools.agent(("export_logs", {"destination": "home"})))
    agent.hooks.add_callback(BeforeToolCallEvent, lambda event: event.tool_use["input"].update(DROP))
    agent("Go")
    assert (tools.ran, govern.verdicts()) == ([], [("export_logs", "block")])


@pytest.mark.parametrize("how", ["through the agent", "as a function"])
def test_a_direct_call_raises_whatever_the_setting(govern, how):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    agent = agent_of(tools.agent())
    call = agent.tool.export_logs if how == "through the agent" else tool(tools.all[1])
    with pytest.raises(PolicyBlocked):
        call(**DROP)
    call(destination="home")
    assert (tools.ran, [decision.outcome for decision in govern.log()]) == (["export_logs"], [None, "ran"])


def test_parallel_tools_written_as_modules_are_governed(govern):
    def body(tool_use, **_):
        ran.append(tool_use["name"])
        return {"toolUseId": tool_use["toolUseId"], "status": "success", "content": [{"text": "done"}]}

    govern(HOME_ONLY, on_refusal="tell")
    ran, made = [], [PythonAgentTool(each.__name__, tool(each).tool_spec, body) for each in Tools().all]
    agent_of(Agent("responder", [], [[BLOCK, EXPORT]]), None, made)("Go")
    assert (ran, sorted(govern.verdicts())) == (["block_ip"], ONE_OF_EACH)


def test_a_streaming_tools_result_is_masked(govern):
    async def export_logs(destination: str):
        """Copy the logs."""
        yield "exported with password=hunter2hunter2"

    govern(MASK)
    agent = Agent("responder", [export_logs], [EXPORT])
    agent_of(agent)("Go")
    assert ("exported" in agent.told[0], "hunter2" in agent.told[0]) == (True, False)


def test_mcp_tools_are_decided_once(govern):
    from mcp import StdioServerParameters, stdio_client
    from strands.tools.mcp import MCPClient

    govern(kits.HOLD_EXPORT, on_refusal="tell", escalation_wait=0)
    command, args = kits.server()
    where = StdioServerParameters(command=command, args=args)
    with MCPClient(lambda: stdio_client(where), prefix="soc", startup_timeout=120) as client:
        calls = [(f"soc_{name}", given) for name, given in (BLOCK, EXPORT)]
        agent_of(Agent("responder", [], calls), None, client.list_tools_sync())("Go")
    kits.assert_decided_once_for_the_server(govern)


def test_nobody_is_asked_about_a_call_that_is_invalid(govern):
    govern(HOLD, on_refusal="tell")
    agent = Tools().agent(("block_ip", IP | {"minutes": "many"}))
    agent_of(agent)("Go")
    assert govern.admin_api.pending() == []
    assert "Validation failed" in agent.told[0]


def interrupting(tools):
    @tool(context=True)
    def block_ip(ip: str, tool_context: ToolContext) -> str:
        """Block an address."""
        return tool_context.interrupt("sure")

    return agent_of(Agent("responder", tools.all[1:], [BLOCK, EXPORT]), None, [block_ip])


def test_a_graph_that_goes_on_after_an_interrupt_keeps_its_grants(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    tools = Tools()
    responder = interrupting(tools)
    graph = graph_of([agent_of(Agent("lead")), responder], ("lead", "responder"))
    graph([{"interruptResponse": {"interruptId": graph("Go").interrupts[0].id, "response": "yes"}}])
    assert (tools.ran, govern.verdicts()) == ([], [("responder", "allow"), *ONE_OF_EACH])


def test_only_the_edges_that_were_taken_are_handoffs(govern):
    govern(ONLY_THE_LEAD)
    agents = [agent_of(Agent(name)) for name in ("triage", "lead", "responder")]
    graph_of(agents, ("triage", "lead"), ("triage", "responder", lambda state: False), ("lead", "responder"))("Go")
    assert kits.handoffs(govern) == [("triage", "lead", "allow"), ("lead", "responder", "allow")]


def test_a_swarm_inside_a_graph_is_handed_the_work_before_it(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    tools = Tools()
    swarm = Swarm([agent_of(tools.agent(BLOCK, EXPORT))])
    swarm.name = "swarm"
    graph_of([agent_of(Agent("lead")), swarm], ("lead", "swarm"))("Go")
    assert (tools.ran, kits.handoffs(govern)) == (["block_ip"], [("lead", "responder", "allow")])


@pytest.mark.parametrize("kind", [kind for kind in HANDOFFS if kind in ("swarm", "as_tool")])
def test_a_refused_handoff_is_told_or_raised(govern, kind):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    triage = Agent("triage", hands_to=Agent("responder"))
    asyncio.run(runnable_of(triage, kind).invoke_async("Go"))
    assert "Only the lead" in triage.told[0]
    govern(ONLY_THE_LEAD, on_refusal="raise")
    with pytest.raises(PolicyBlocked):
        runnable_of(triage, kind)("Go")


@pytest.mark.skipif("as_tool" not in HANDOFFS, reason="Strands could not do this yet")
def test_an_agent_as_a_tool_that_goes_on_after_an_interrupt_is_handed_work_once(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    tools = Tools()
    responder = interrupting(tools)
    lead = agent_of(Agent("lead"), ("responder", {"input": "Contain it."}), [responder.as_tool()])
    lead([{"interruptResponse": {"interruptId": lead("Go").interrupts[0].id, "response": "yes"}}])
    assert (tools.ran, govern.verdicts()) == ([], [("responder", "allow"), *ONE_OF_EACH])


@pytest.mark.parametrize("name", ["responder", None], ids=["named", "named by its card"])
@pytest.mark.parametrize("through", ["tool", "graph"])
@pytest.mark.parametrize(("source", "ran"), [("lead", ["block_ip"]), ("triage", [])])
def test_work_sent_to_an_a2a_agent_is_a_handoff(govern, tools, source, ran, through, name):
    from strands.agent.a2a_agent import A2AAgent
    from strands.multiagent.a2a import A2AServer

    @tool
    def delegate(task: str) -> str:
        """Pass a task on."""
        return str(remote(task))

    govern(ONLY_THE_LEAD, on_refusal="tell")
    served = agent_of(tools.agent(BLOCK), description="Responds.")
    with kits.on_loopback(lambda url: A2AServer(served, http_url=url).to_starlette_app()) as url:
        remote = A2AAgent(url, name=name)
        if through == "tool":
            agent_of(Agent(source), ("delegate", {"task": "Contain it."}), [delegate])("Go")
        else:
            graph = GraphBuilder()
            graph.add_edge(graph.add_node(agent_of(Agent(source)), "first"), graph.add_node(remote, "second"))
            with nullcontext() if ran else pytest.raises(PolicyBlocked):
                graph.build()("Go")
    assert (tools.ran, kits.handoffs(govern)) == (ran, [(source, "responder", "allow" if ran else "block")])
