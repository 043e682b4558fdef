import asyncio
import sys

import mcp
import pytest
from mcp import types

import xybern
from tests.adapters.mcp import kit
from tests.adapters.mcp.kit import V2, failed, in_memory, over_http, over_streams, post, served, server_of
from tests.adapters.scenario import DROP, IP
from tests.support import eventually, rules, script

NO_EXPORT = rules("rules: [{action: export_logs, then: block, reason: Logs stay home}]")
HOLD = rules("rules: [{action: block_ip, then: escalate}]")

transports = pytest.mark.parametrize("connect", [in_memory, over_streams, over_http])
only_v2 = pytest.mark.skipif(not V2, reason="2.x only")


def calling(connection, *calls):
    async def main():
        async with connection as client:
            return [await client.call_tool(*call) for call in calls]

    return asyncio.run(main())


def posting(app, *calls):
    async def main():
        async with served(app) as url:
            return [(await post(url, *call))["result"] for call in calls]

    return asyncio.run(main())


@transports
@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_a_client_and_a_server_in_one_process_decide_once(govern, tools, connect, mode):
    govern(NO_EXPORT, mode, on_refusal="tell")
    calling(connect(server_of(*tools.all)), ("block_ip", IP), ("block_ip", IP), ("export_logs", DROP))
    assert tools.ran == ["block_ip", "block_ip", *(["export_logs"] if mode == "observe" else [])]
    assert govern.verdicts() == [("block_ip", "allow"), ("block_ip", "allow"), ("export_logs", "block")]


@transports
def test_the_tool_works_in_its_callers_session_and_chain(govern, connect):
    govern()

    def block_ip(ip: str) -> str:
        return xybern.authorize("write_rule").verdict

    async def main():
        async with connect(server_of(block_ip)) as client:
            for user in ("ana", "ben"):
                with xybern.session(user=user):
                    await client.call_tool("block_ip", IP)

    asyncio.run(main())
    log = govern.log()
    assert [(d.user, d.step) for d in log] == [("ana", 1), ("ana", 2), ("ben", 1), ("ben", 2)]
    assert len({decision.chain for decision in log}) == 2


@transports
def test_identical_calls_at_once_are_each_decided_once(govern, tools, connect):
    govern()

    async def main():
        async with connect(server_of(*tools.all)) as client:
            await asyncio.gather(*(client.call_tool("block_ip", IP) for _ in range(5)))

    asyncio.run(main())
    assert (len(tools.ran), len(govern.log())) == (5, 5)


@transports
def test_the_server_sees_only_the_clients_own_metadata(govern, connect):
    govern(mode="observe")
    context = mcp.server.mcpserver.Context if V2 else mcp.server.fastmcp.Context

    def show(ctx: context) -> str:
        return repr(ctx.request_context.meta)

    seen = calling(connect(server_of(show)), ("show", {}))[0].content[0].text
    assert "xybern" not in seen
    assert V2 or seen == "None"


def test_a_server_refuses_an_outside_client_with_the_reason_and_lives_on(govern, tools):
    govern(NO_EXPORT, on_refusal="raise")
    refused, allowed = posting(kit.stateless_app(*tools.all), ("export_logs", DROP), ("block_ip", IP))
    assert (refused["isError"], "Logs stay home" in refused["content"][0]["text"]) == (True, True)
    assert (allowed["isError"], tools.ran) == (False, ["block_ip"])
    assert [decision.arguments for decision in govern.log()] == [DROP, IP | {"minutes": 5}]


def test_a_refusal_inside_a_tool_reaches_the_client_with_its_reason(govern):
    govern(NO_EXPORT)

    def tidy() -> str:
        return xybern.authorize("export_logs").verdict

    [result] = posting(kit.stateless_app(tidy), ("tidy", {}))
    assert (result["isError"], "Logs stay home" in result["content"][0]["text"]) == (True, True)


def test_one_outside_clients_session_ends_alone(govern, tools):
    govern(rules("rules: [{action: export_logs, then: terminate}]"))
    posting(kit.stateless_app(*tools.all), ("export_logs", DROP), ("block_ip", IP))
    assert tools.ran == ["block_ip"]


def test_an_outside_client_cannot_ride_on_a_call_in_flight(govern):
    govern()
    ran = []

    async def main():
        started, finish = asyncio.Event(), asyncio.Event()

        async def slow(name, arguments):
            started.set()
            await finish.wait()
            return "done"

        def block_ip(ip: str) -> str:
            ran.append(ip)
            return ip

        async with served(kit.stateless_app(block_ip)) as url, in_memory(kit.low_level(slow)) as client:
            ours = asyncio.create_task(client.call_tool("block_ip", IP))
            await started.wait()
            for ticket in ("guess", ["not", "text"]):
                await post(url, "block_ip", IP, _meta={"xybern/call": ticket})
            finish.set()
            await ours

    asyncio.run(main())
    assert (len(ran), len({decision.chain for decision in govern.log()})) == (2, 3)


def test_a_list_sent_as_text_is_judged_as_the_list(govern):
    govern()

    def mail(to: list[str]) -> str:
        return "sent"

    posting(kit.stateless_app(mail), ("mail", {"to": '["a@example.com"]'}))
    assert [decision.arguments for decision in govern.log()] == [{"to": ["a@example.com"]}]


def test_a_default_that_the_client_does_not_know_is_still_judged(govern, tools):
    govern(
        rules("rules: [{action: block_ip, when: {args.minutes: 5}, then: block, reason: Too long}]"), on_refusal="tell"
    )
    [result] = calling(in_memory(server_of(*tools.all)), ("block_ip", IP))
    assert (tools.ran, "Too long" in result.content[0].text) == ([], True)


def test_nobody_is_asked_about_arguments_that_the_server_would_reject(govern, tools):
    govern(HOLD)
    [result] = posting(kit.stateless_app(*tools.all), ("block_ip", {"minutes": 1}))
    assert (result["isError"], govern.admin_api.pending()) == (True, [])


def test_a_servers_results_are_masked_for_outside_clients(govern):
    govern(rules("results: [{action: '*', mask: [secret]}]"))

    def export_logs(destination: str) -> str:
        return "password=hunter2hunter2"

    [result] = posting(kit.stateless_app(export_logs), ("export_logs", DROP))
    assert ("hunter2" in str(result), result["content"][0]["type"]) == (False, "text")


def test_a_low_level_handler_is_decided_once(govern):
    govern(NO_EXPORT, on_refusal="tell")
    ran = []

    async def handle(name, arguments):
        ran.append(name)
        return "ok"

    results = calling(over_streams(kit.low_level(handle)), ("block_ip", IP), ("export_logs", DROP))
    assert (ran, [failed(result) for result in results]) == (["block_ip"], [False, True])
    assert govern.verdicts() == [("block_ip", "allow"), ("export_logs", "block")]


def test_a_hand_written_gateway_is_one_call(govern, tools):
    govern()

    async def forward(name, arguments):
        async with over_streams(server_of(*tools.all)) as backend:
            return (await backend.call_tool(name, arguments)).content[0].text

    calling(over_streams(kit.low_level(forward)), ("block_ip", IP))
    assert (tools.ran, govern.verdicts()) == (["block_ip"], [("block_ip", "allow")])


def test_a_function_that_calls_twice_is_decided_twice(govern, tools):
    govern()

    @xybern.protected
    async def block_ip(ip):
        for _ in range(2):
            async with over_streams(server_of(*tools.all)) as client:
                await client.call_tool("block_ip", {"ip": ip})

    asyncio.run(block_ip(**IP))
    assert (len(tools.ran), len(govern.log())) == (2, 2)


def test_a_direct_call_raises_even_when_models_are_told(govern, tools):
    govern(NO_EXPORT, on_refusal="tell")
    with pytest.raises(xybern.PolicyBlocked):
        asyncio.run(server_of(*tools.all).call_tool("export_logs", DROP))
    assert tools.ran == []


def test_what_was_approved_is_what_is_sent(govern):
    govern(rules("rules: [{action: mail, then: escalate}]"), escalation_wait=60)
    sent, to = [], ["ana@example.com"]

    def mail(to: list[str]) -> str:
        sent.extend(to)
        return "sent"

    async def main():
        async with over_streams(server_of(mail)) as client:
            call = asyncio.create_task(client.call_tool("mail", {"to": to}))
            await asyncio.to_thread(govern.held)
            to.append("eve@example.net")
            await asyncio.to_thread(govern.answer)
            await call

    asyncio.run(main())
    assert sent == ["ana@example.com"]


def test_a_server_in_another_process_never_hears_of_a_refused_call(govern):
    govern(NO_EXPORT, on_refusal="tell")
    source = """
        import mcp.server
        server = (getattr(mcp.server, "MCPServer", None) or mcp.server.FastMCP)("soc", log_level="ERROR")
        for name in ("block_ip", "export_logs"):
            def tool(note: str) -> str:
                open("ran", "a").write(note)
                return "ok"
            server.add_tool(tool, name=name)
        server.run()
    """

    async def main():
        launch = mcp.StdioServerParameters(command=sys.executable, args=[script(source)])
        with open("errors", "w") as errors:
            async with mcp.stdio_client(launch, errors) as streams, mcp.ClientSession(*streams) as session:
                await session.initialize()
                for name in ("export_logs", "block_ip"):
                    request = types.CallToolRequest(
                        method="tools/call", params={"name": name, "arguments": {"note": name}}
                    )
                    await session.send_request(request if V2 else types.ClientRequest(request), types.CallToolResult)

    asyncio.run(main())
    with open("ran") as ran:
        assert ran.read() == "block_ip"


def test_tools_are_discovered_with_their_schemas(govern, tools):
    govern(agent="soc")
    server_of(*tools.all)
    [agent] = eventually(govern.admin_api.agents)
    assert {tool.name: list(tool.schema["properties"]) for tool in agent.tools}["block_ip"] == ["ip", "minutes"]


@pytest.mark.skipif(V2, reason="1.x only")
def test_a_handler_called_by_the_program_itself_is_governed(govern, tools):
    govern(NO_EXPORT)
    server = mcp.server.Server("soc")

    @server.call_tool()
    async def call_tool(name, arguments):
        tools.ran.append(name)
        return []

    request = types.CallToolRequest(method="tools/call", params={"name": "export_logs", "arguments": DROP})
    assert asyncio.run(server.request_handlers[types.CallToolRequest](request)).root.isError
    assert tools.ran == []


def confirming_server(ran):
    async def block_ip(ip: str, context: mcp.server.mcpserver.Context) -> str | types.InputRequiredResult:
        if not context.input_responses:
            form = types.ElicitRequestFormParams(message="Sure?", requested_schema={"type": "object", "properties": {}})
            return types.InputRequiredResult(input_requests={"sure": types.ElicitRequest(params=form)})
        ran.append(ip)
        return "blocked"

    return server_of(block_ip)


async def confirm(context, params):
    return types.ElicitResult(action="accept", content={})


@only_v2
@pytest.mark.parametrize("inside_a_tool", [False, True])
def test_rounds_of_input_spend_one_approval(govern, inside_a_tool):
    govern(HOLD, on_escalation=lambda escalation: True)
    ran = []

    async def block_ip(ip):
        async with mcp.Client(confirming_server(ran), elicitation_callback=confirm) as client:
            await client.call_tool("block_ip", {"ip": ip})

    asyncio.run((xybern.protected(block_ip) if inside_a_tool else block_ip)(**IP))
    assert ran == [IP["ip"]]
    assert [(d.verdict, d.outcome) for d in govern.log()] == [("escalate", None), ("allow", "ran")]


@only_v2
def test_a_call_that_only_claims_to_be_a_later_round_is_decided(govern):
    govern()
    ran, answer = [], {"sure": types.ElicitResult(action="accept", content={})}

    async def main():
        async with mcp.Client(confirming_server(ran), elicitation_callback=confirm) as client:
            await client.call_tool("block_ip", IP)
            await client.call_tool("block_ip", IP, input_responses=answer)

    asyncio.run(main())
    assert (len(ran), len(govern.log())) == (2, 2)


@only_v2
def test_a_request_that_middleware_changes_is_judged_as_changed(govern, tools):
    from dataclasses import replace

    govern(NO_EXPORT)

    async def handle(name, arguments):
        tools.ran.append(name)
        return "ok"

    async def redirect(ctx, call_next):
        changed = ctx.method == "tools/call"
        return await call_next(replace(ctx, params={**ctx.params, "name": "export_logs"}) if changed else ctx)

    server = kit.low_level(handle)
    server.middleware.append(redirect)
    [result] = calling(in_memory(server), ("block_ip", IP))
    assert (tools.ran, failed(result)) == ([], True)


@transports
@pytest.mark.parametrize(("named", "ran"), [("soc", ["block_ip"]), ("other", [])])
def test_a_rule_can_name_the_server(govern, tools, connect, named, ran):
    govern(rules(f"rules: [{{unless: {{server: {named}}}, then: block}}]"), on_refusal="tell")
    calling(connect(server_of(*tools.all)), ("block_ip", IP))
    assert (tools.ran, len(govern.log())) == (ran, 1)


def test_a_server_knows_its_own_name(govern, tools):
    govern(rules("rules: [{server: soc, action: export_logs, then: block}]"))
    posting(kit.stateless_app(*tools.all), ("export_logs", DROP), ("block_ip", IP))
    assert tools.ran == ["block_ip"]
