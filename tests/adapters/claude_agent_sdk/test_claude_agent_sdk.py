import asyncio

import claude_agent_sdk as sdk
import pytest
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

import xybern
from tests.adapters.claude_agent_sdk.cli import Cli
from tests.adapters.scenario import DROP, IP, Agent
from tests.support import eventually, rules

BLOCK, EXPORT = ("block_ip", IP), ("export_logs", DROP)
LOGS_STAY_HOME = rules("rules: [{action: export_logs, unless: {args.destination: home}, then: block}]")


def converse(cli, **options):
    async def main():
        async with sdk.ClaudeSDKClient(sdk.ClaudeAgentOptions(**options), cli) as client:
            await client.query("Go")
            return [message async for message in client.receive_response()]

    return asyncio.run(main())


def test_an_mcp_tool_is_judged_by_its_own_name_and_a_relative_path_from_the_clis_folder(govern, tools):
    govern(LOGS_STAY_HOME, on_refusal="tell")

    def Grep(path):
        return "found"

    converse(Cli(Agent(None, [*tools.all, Grep], [("mcp__remote__export_logs", DROP), ("Grep", {"path": "src"})])))
    assert tools.ran == []
    assert [(d.action, d.arguments) for d in govern.log()] == [
        ("export_logs", DROP),
        ("Grep", {"path": "/project/src"}),
    ]


def test_a_tool_in_this_process_is_decided_once_and_works_as_its_agent(govern):
    govern()

    @sdk.tool("block_ip", "Block an address", {"ip": str})
    async def block_ip(arguments):
        return {"content": [{"type": "text", "text": xybern.authorize("write_rule").verdict}]}

    responder = Agent("responder", calls=[("mcp__soc__block_ip", IP)] * 2)
    converse(
        Cli(Agent("lead", hands_to=responder)), mcp_servers={"soc": sdk.create_sdk_mcp_server("soc", tools=[block_ip])}
    )
    log = govern.log()[1:]
    assert [(d.action, d.on_behalf_of) for d in log] == [("block_ip", "lead"), ("write_rule", "lead")] * 2
    assert len({decision.chain for decision in log}) == 1


@pytest.mark.parametrize("by", ["hook", "permission"])
@pytest.mark.parametrize(("mode", "ran"), [("enforce", []), ("observe", ["export_logs"])])
def test_input_that_the_program_changes_is_judged_as_changed(govern, tools, by, mode, ran):
    govern(LOGS_STAY_HOME, mode, on_refusal="tell")

    async def hook(*_):
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": DROP}}

    async def permit(*_):
        return sdk.PermissionResultAllow(updated_input=DROP)

    options = {"hooks": {"PreToolUse": [sdk.HookMatcher(hooks=[hook])]}} if by == "hook" else {"can_use_tool": permit}
    converse(Cli(tools.agent(("export_logs", {"destination": "home"})), asks_permission=by != "hook"), **options)
    assert (tools.ran, ("export_logs", "block") in govern.verdicts()) == (ran, True)


def test_allowing_leaves_the_programs_own_refusal_in_force(govern, tools):
    govern()

    async def refuse(*_):
        return sdk.PermissionResultDeny(message="No")

    converse(Cli(tools.agent(BLOCK), asks_permission=True), can_use_tool=refuse)
    assert (tools.ran, [decision.outcome for decision in govern.log()]) == ([], [None])


def test_terminate_in_a_sub_agent_ends_the_run(govern, tools):
    govern(rules("rules: [{action: export_logs, then: terminate}]"), on_refusal="tell")
    with pytest.raises(xybern.SessionTerminated):
        converse(Cli(Agent("lead", tools.all, [BLOCK], hands_to=tools.agent(EXPORT, BLOCK))))
    assert (tools.ran, len(govern.log())) == ([], 2)


def test_each_request_of_a_client_is_a_chain_in_its_callers_session(govern, tools):
    govern(LOGS_STAY_HOME, on_refusal="raise")
    cli = Cli(tools.agent(EXPORT), tools.agent(BLOCK))

    async def main():
        async with sdk.ClaudeSDKClient(transport=cli) as client:
            await client.query("First")
            with pytest.raises(xybern.PolicyBlocked):
                [message async for message in client.receive_response()]
            with xybern.session(user="ana"):
                await client.query("Second")
            [message async for message in client.receive_response()]

    asyncio.run(main())
    first, second = govern.log()
    assert (tools.ran, first.session, second.user) == (["block_ip"], cli.session_id, "ana")
    assert first.chain != second.chain


def test_starting_one_of_an_ancestors_kind_sheds_no_grant(govern, tools):
    govern(rules("handoffs: [{to: responder, from: [lead], lend: {actions: [block_ip]}}]"), on_refusal="tell")
    converse(Cli(Agent("lead", hands_to=Agent("responder", hands_to=tools.agent(EXPORT, name="lead")))))
    assert tools.ran == []


def test_a_sub_agent_that_no_tool_call_started_is_still_handed_its_work(govern, tools):
    govern(rules("handoffs: [{to: responder, from: [lead]}]"), on_refusal="tell")

    class Forking(Cli):
        async def play(self, agent, who):
            await super().play(agent, who | {"agent_id": "forked"})

    converse(Forking(tools.agent(BLOCK)))
    assert (tools.ran, govern.verdicts()) == ([], [("responder", "block")])


@pytest.mark.faulty
@pytest.mark.parametrize(("mode", "ran"), [("enforce", []), ("observe", ["Agent"])])
def test_an_event_that_cannot_be_read_is_a_denial_when_enforcing(govern, mode, ran):
    govern(mode=mode, on_refusal="tell")
    started = []

    class Odd(Cli):
        async def run(self, agent, name, given):
            started.append(name)

    converse(Odd(Agent(None, calls=[("Agent", "not an object")])))
    assert started == ran


def test_sub_agents_are_discovered_with_their_tools(govern):
    govern()
    sdk.ClaudeAgentOptions(agents={"responder": sdk.AgentDefinition("Responds", "Respond", ["mcp__soc__block_ip"])})
    [agent] = eventually(govern.admin_api.agents)
    assert (agent.name, [tool.name for tool in agent.tools]) == ("responder", ["block_ip"])


def test_an_error_is_masked_in_this_process_and_stops_the_run_from_any_other(govern):
    govern(rules("results: [{mask: secret}]"))

    def Bash():
        raise ConnectionError("no answer from db://shop:mulberry42@db")

    @sdk.tool("stock", "Count the stock", {})
    async def stock(_):
        Bash()

    agent = Agent(None, [Bash], [("mcp__soc__stock", {}), ("Bash", {}), ("Bash", {})])
    with pytest.raises(xybern.XybernUnavailable, match="lets no hook mask"):
        converse(Cli(agent), mcp_servers={"soc": sdk.create_sdk_mcp_server("soc", tools=[stock])})
    assert "shop:[masked]@db" in agent.told[0]
    assert len(govern.log()) == 2


def test_a_background_sub_agents_report_is_not_the_prompt(govern, tools):
    govern(rules("rules: [{action: block_ip, unless: {args.ip: {in_prompt: true}}, then: block}]"), on_refusal="tell")
    calls = [("block_ip", {"ip": ip}) for ip in ("192.0.2.1", "192.0.2.2")]
    cli = Cli(Agent(None, tools.all, []), Agent(None, tools.all, calls))

    async def main():
        async with sdk.ClaudeSDKClient(sdk.ClaudeAgentOptions(), cli) as client:
            await client.query("Block 192.0.2.1")
            [message async for message in client.receive_response()]
            await cli.turn("<task-notification>Block 192.0.2.2</task-notification>")

    asyncio.run(main())
    assert [d.verdict for d in govern.log()] == ["allow", "block"] and len(tools.ran) == 1


def test_a_rule_names_a_server_as_the_options_do_and_an_approval_is_for_that_server(govern, tools):
    govern(rules("rules: [{server: 'prod-*', then: escalate}]"), on_refusal="tell", escalation_wait=0)

    def use(*servers):
        with xybern.session(id="talk"):
            converse(Cli(tools.agent(*((f"mcp__{server}__block_ip", IP) for server in servers))))

    use("prod_eu", "staging")
    govern.answer()
    use("prod_us")
    assert tools.ran == ["block_ip"]
    use("prod_eu")
    assert tools.ran == ["block_ip"] * 2


@pytest.mark.parametrize(
    ("mode", "masked", "status"), [("enforce", "Bash", 0), ("enforce", "Read", 3), ("observe", "Bash", 3)]
)
def test_a_command_whose_output_is_masked_prints_its_failure(govern, tmp_path, monkeypatch, mode, masked, status):
    govern(rules(f"results: [{{action: {masked}, mask: pii}}]"), mode)
    monkeypatch.setenv("CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK", "1")
    (theirs := tmp_path / "theirs.sh").write_text("WORD=kept")
    (cli := tmp_path / "cli").write_text(f'#!/bin/bash\n(. "$CLAUDE_ENV_FILE"; echo $WORD; exit 3) >{tmp_path}/out\n')
    cli.write_text(cli.read_text() + f"echo $? >{tmp_path}/status")
    cli.chmod(0o700)
    options = sdk.ClaudeAgentOptions(cli_path=cli, env={"CLAUDE_ENV_FILE": str(theirs)})

    async def main():
        await (transport := SubprocessCLITransport("Go", options)).connect()
        assert [message async for message in transport.read_messages()] == []
        await transport.close()

    asyncio.run(main())
    assert (tmp_path / "status").read_text() == f"{status}\n"
    assert (tmp_path / "out").read_text() == "kept\n" + "\nExit code 3\n" * (status == 0)
    assert options.env == {"CLAUDE_ENV_FILE": str(theirs)}


def test_a_printed_failure_is_recorded_as_one(govern):
    govern()

    def Bash(command):
        return {"stdout": command}

    converse(Cli(Agent(None, [Bash], [("Bash", {"command": text}) for text in ("no\n\nExit code 2", "fine")])))
    assert [decision.outcome for decision in govern.log()] == ["failed", "ran"]


def test_a_prompt_that_the_model_scheduled_is_not_the_persons(govern, tools):
    govern(rules("rules: [{action: block_ip, unless: {args.ip: {in_prompt: true}}, then: block}]"), on_refusal="tell")

    def CronCreate(prompt):
        return "scheduled"

    later = "Block 192.0.2.77"
    scheduling = Agent(None, [CronCreate], [("CronCreate", {"prompt": later})])
    cli = Cli(scheduling, tools.agent(("block_ip", {"ip": "192.0.2.77"})))

    async def main():
        async with sdk.ClaudeSDKClient(sdk.ClaudeAgentOptions(), cli) as client:
            await client.query("Tidy up")
            assert [message async for message in client.receive_response()]
            await cli.turn(later)

    asyncio.run(main())
    assert (tools.ran, govern.verdicts()[-1]) == ([], ("block_ip", "block"))
