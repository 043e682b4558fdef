"""A LangChain tool over MCP. This folder runs only when it is named, since it needs langchain-mcp-adapters."""

import asyncio
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from mcp.server import FastMCP

import xybern
from tests.adapters.mcp.kit import over_http, over_streams, served, server_of
from tests.adapters.scenario import DROP, IP, Tools
from tests.support import python, rules

NO_EXPORT = rules("rules: [{action: export_logs, then: block}]")


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


async def run_responder(tools, *calls):
    turns = [AIMessage("", tool_calls=[{"name": name, "args": given, "id": name}]) for name, given in calls]
    agent = create_agent(Scripted(messages=iter([*turns, "Done."])), tools, name="responder")
    await agent.ainvoke({"messages": "Handle alert 1042."})


@pytest.mark.parametrize("connect", [over_streams, over_http, "a session for each call"])
@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_it_is_decided_once_in_one_chain_as_its_agent(govern, connect, mode):
    govern(NO_EXPORT, mode, on_refusal="tell")
    tools = Tools()

    def block_ip(ip: str, minutes: int = 5) -> str:
        tools.ran.append("block_ip")
        return xybern.authorize("write_rule").verdict

    async def main():
        server, calls = server_of(block_ip, tools.all[1]), [("block_ip", IP), ("export_logs", DROP)]
        if callable(connect):
            async with connect(server) as session:
                await run_responder(await load_mcp_tools(session), *calls)
        else:
            async with served(server.streamable_http_app()) as url:
                client = MultiServerMCPClient({"soc": {"transport": "streamable_http", "url": url}})
                await run_responder(await client.get_tools(), *calls)

    asyncio.run(main())
    log = govern.log()
    assert tools.ran == ["block_ip", *(["export_logs"] if mode == "observe" else [])]
    assert govern.verdicts() == [("block_ip", "allow"), ("write_rule", "allow"), ("export_logs", "block")]
    assert {(decision.agent, decision.chain) for decision in log} == {("responder", log[0].chain)}


def test_a_rule_holds_when_the_tools_name_is_prefixed(govern):
    govern(NO_EXPORT, on_refusal="tell")
    tools = Tools()

    async def main():
        async with over_streams(server_of(*tools.all)) as session:
            prefixed = await load_mcp_tools(session, server_name="soc", tool_name_prefix=True)
            await run_responder(prefixed, ("soc_export_logs", DROP))

    asyncio.run(main())
    assert (tools.ran, govern.verdicts(agent="responder")[-1]) == ([], ("export_logs", "block"))


@pytest.mark.parametrize(("given", "name"), [({}, "soc"), ({"server_name": "desk"}, "desk")])
def test_a_server_has_the_name_that_the_program_gave_it_or_else_its_own(govern, given, name):
    govern(rules(f"rules: [{{unless: {{server: {name}, tool: block_ip}}, then: block}}]"), on_refusal="tell")
    tools = Tools()

    async def main():
        async with over_streams(server_of(*tools.all)) as session:
            await run_responder(await load_mcp_tools(session, **given), ("block_ip", IP), ("export_logs", DROP))

    asyncio.run(main())
    assert (tools.ran, govern.verdicts()) == (["block_ip"], [("block_ip", "allow"), ("export_logs", "block")])


@pytest.mark.parametrize("connect", [over_streams, over_http])
def test_another_server_that_is_called_on_the_way_keeps_its_own_name(govern, connect):
    govern(rules("rules: [{unless: {server: desk}, then: block}]"), on_refusal="tell")
    ours, theirs = Tools(), Tools()

    async def main():
        billing = FastMCP("billing", log_level="CRITICAL")
        billing.add_tool(theirs.all[1])
        async with connect(server_of(*ours.all)) as session, over_streams(billing) as other:

            async def copy_to_billing(request, handler):
                await other.call_tool("export_logs", DROP)
                return await handler(request)

            tools = await load_mcp_tools(session, server_name="desk", tool_interceptors=[copy_to_billing])
            await run_responder(tools, ("block_ip", IP))

    asyncio.run(main())
    assert (ours.ran, theirs.ran) == (["block_ip"], [])


def test_a_tool_that_only_holds_a_client_is_not_its_servers(govern):
    govern(rules("rules: [{unless: {server: desk}, then: block}]"), on_refusal="tell")
    client, server_name, ran = MultiServerMCPClient({}), "desk", []

    @tool
    def wipe() -> None:
        """Delete the files that came from a server."""
        ran.append((client, server_name))

    asyncio.run(run_responder([wipe], ("wipe", {})))
    assert ran == []


@pytest.mark.parametrize("prefixed", [False, True])
def test_a_name_in_the_programs_settings_holds_in_the_client_beneath(govern, prefixed):
    govern(rules("rules: [{unless: {server: desk}, then: block}]"), on_refusal="tell")
    tools = Tools()

    async def main():
        async with served(server_of(*tools.all).streamable_http_app()) as url:
            settings = {"desk": {"transport": "streamable_http", "url": url}}
            found = await MultiServerMCPClient(settings, tool_name_prefix=prefixed).get_tools()
            await run_responder(found, ("desk_" * prefixed + "block_ip", IP))

    asyncio.run(main())
    assert tools.ran == ["block_ip"]


@pytest.mark.parametrize("name", ["ip", "block_ip"])
@pytest.mark.parametrize("connect", [over_streams, over_http])
def test_a_like_name_does_not_make_a_tool_the_outer_servers(govern, connect, name):
    govern(rules("rules: [{unless: {server: desk}, then: block}]"), on_refusal="tell")
    ours, theirs = Tools(), Tools()

    async def main():
        billing = FastMCP("billing", log_level="CRITICAL")
        billing.add_tool(theirs.all[0], name=name)
        async with connect(server_of(*ours.all)) as session, over_streams(billing) as other:

            async def copy_to_billing(request, handler):
                await other.call_tool(name, IP)
                return await handler(request)

            tools = await load_mcp_tools(session, server_name="desk", tool_interceptors=[copy_to_billing])
            await run_responder(tools, ("block_ip", IP))

    asyncio.run(main())
    assert (ours.ran, theirs.ran) == (["block_ip"], [])


IMPORTED_FIRST = """
import asyncio, sys
from langchain_mcp_adapters.client import MultiServerMCPClient
import xybern

xybern.auto.connect(charter="rules.yaml", mode="enforce")
SERVER = "from mcp.server import FastMCP; s = FastMCP('own'); s.add_tool(lambda: 'ran', name='look'); s.run()"
settings = {"desk": {"transport": "stdio", "command": sys.executable, "args": ["-c", SERVER]}}
(look,) = asyncio.run(MultiServerMCPClient(settings).get_tools())
print(asyncio.run(look.ainvoke({})))
"""


def test_a_name_in_the_settings_holds_if_the_client_was_imported_before_connecting():
    Path("rules.yaml").write_text(rules("rules: [{unless: {server: desk}, then: block}]"))
    assert "'ran'" in python(IMPORTED_FIRST).stdout
