"""A client's calls, to a server in another process."""

import asyncio
import json
from pathlib import Path

import mcp

from tests.adapters import kits
from tests.support import rules


def export(*destinations, marker="first"):
    async def call():
        command, args = kits.server()
        where = mcp.StdioServerParameters(command=command, args=[*args, marker])
        async with mcp.stdio_client(where) as streams, mcp.ClientSession(*streams) as client:
            await client.initialize()
            for destination in destinations:
                await client.call_tool("export_logs", {"destination": destination})

    asyncio.run(call())


def test_a_relative_path_is_unknown(govern):
    here = json.dumps(str(Path.cwd()))
    only_here = f"rules: [{{action: export_logs, unless: {{args.destination: {{under: {here}}}}}, then: block}}]"
    govern(rules(only_here), on_refusal="tell")
    export("logs", str(Path("logs").absolute()))
    assert (kits.served(), govern.verdicts()) == (["export_logs"], [("export_logs", "block"), ("export_logs", "allow")])


def test_a_learned_folder_holds_wherever_the_servers_paths_start(govern):
    learned = "rules: [{action: export_logs, unless: {args.destination: {under: out}}, then: block}]"
    govern(rules(learned), on_refusal="tell")
    export("out/a", "out/../b", "outside/c")
    assert [verdict for _, verdict in govern.verdicts()] == ["allow", "block", "block"]


def test_an_approval_is_for_one_of_two_servers_with_one_name(govern):
    govern(kits.HOLD_EXPORT, on_refusal="tell", escalation_wait=0)
    export("home", marker="staging")
    assert govern.held()[0].context["server"].endswith("staging")
    govern.answer()
    export("home", marker="prod")
    assert not Path("served").exists()
    export("home", marker="staging")
    assert kits.served() == ["export_logs"]


def test_a_rule_names_a_server_as_it_names_itself(govern):
    govern(rules("rules: [{server: soc, when: {args.destination: away}, then: block}]"), on_refusal="tell")
    export("away", "home")
    assert kits.served() == ["export_logs"] and [verdict for _, verdict in govern.verdicts()] == ["block", "allow"]
