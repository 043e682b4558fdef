import pytest
from smolagents import CodeAgent, Tool, tool

from tests.adapters import kits
from tests.adapters.kits import BLOCK, EXPORT, HOME_ONLY, ONE_OF_EACH, ONLY_THE_LEAD
from tests.adapters.scenario import DROP, Agent, Tools
from tests.adapters.smolagents.driver import Scripted, agent_of, as_tool, build, coder_of
from xybern import PolicyBlocked


@pytest.mark.parametrize("call", ["('{}')", "(destination='{}')", "({{'destination': '{}'}})"])
@pytest.mark.parametrize("made", ["by decorator", "as a class"])
def test_generated_code_is_governed_however_it_calls(govern, call, made):
    @tool
    def export_logs(destination: str) -> str:
        """Copy the logs.

        Args:
            destination: Where to.
        """
        return tools.all[1](destination)

    class Export(Tool):
        name, description, inputs, output_type = "export_logs", "Copy the logs.", export_logs.inputs, "string"

        def forward(self, destination):
            return tools.all[1](destination)

    govern(HOME_ONLY, on_refusal="tell")
    tools, told = Tools(), []
    model = Scripted(["export_logs" + call.format(where) for where in ("away", "home")], told, "final_answer('Done.')")
    CodeAgent([Export() if made == "as a class" else export_logs], model, name="coder", verbosity_level=-1).run("Go")
    assert tools.ran == ["export_logs"]
    assert govern.verdicts(agent="coder") == [("export_logs", "block"), ("export_logs", "allow")]
    assert "Stay home" in told[1]


def test_generated_code_cannot_catch_its_way_past_a_refusal(govern):
    govern(HOME_ONLY)
    tools = Tools()
    agent = coder_of(tools.agent(), "try:\n  export_logs('away')\nexcept Exception:\n  pass", "block_ip('203.0.113.7')")
    with pytest.raises(PolicyBlocked):
        agent.run("Go")
    assert tools.ran == []


def test_a_streamed_run_with_parallel_calls_is_governed(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    list(agent_of(tools.agent([BLOCK, EXPORT])).run("Go", stream=True))
    assert (tools.ran, sorted(govern.verdicts(agent="responder"))) == (["block_ip"], ONE_OF_EACH)


def test_a_direct_call_raises_whatever_the_setting(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    with pytest.raises(PolicyBlocked):
        as_tool(tools.all[1])(**DROP)
    assert tools.ran == []


def test_positional_arguments_are_named_as_the_function_names_them(govern):
    govern()
    made = as_tool(Tools().all[0])
    made.inputs = dict(reversed(made.inputs.items()))
    made("203.0.113.7", 9)
    assert govern.log()[0].arguments == {"ip": "203.0.113.7", "minutes": 9}


def test_a_refused_managed_agent_is_told_or_raised(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    triage = Agent("triage", hands_to=Agent("responder"))
    build(triage, "sync", "managed")("Go")
    assert "Only the lead" in triage.told[1]
    govern(ONLY_THE_LEAD, on_refusal="raise")
    with pytest.raises(PolicyBlocked):
        build(triage, "sync", "managed")("Go")
    assert triage.hands_to.told == []


def test_mcp_tools_are_decided_once(govern):
    pytest.importorskip("mcpadapt", reason="it needs 1.x of the SDK")
    from mcp import StdioServerParameters
    from smolagents import MCPClient

    govern(kits.HOLD_EXPORT, on_refusal="tell", escalation_wait=0)
    command, args = kits.server()
    with MCPClient(StdioServerParameters(command=command, args=args), {"connect_timeout": 120}) as tools:
        model = Scripted([f"{name}({given})" for name, given in (BLOCK, EXPORT)], [], "final_answer('Done.')")
        CodeAgent(tools, model, verbosity_level=-1).run("Go")
    kits.assert_decided_once_for_the_server(govern)
