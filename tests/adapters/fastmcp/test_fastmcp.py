import asyncio
from typing import Annotated

import fastmcp
import pytest
from fastmcp import Client, FastMCP
from fastmcp.tools import Tool
from pydantic import AfterValidator

import xybern
from tests.adapters.fastmcp.driver import server_of
from tests.adapters.mcp.kit import failed, post, served
from tests.adapters.scenario import DROP, IP
from tests.support import eventually, rules

MAJOR = int(fastmcp.__version__.split(".")[0])
NO_EXPORT = rules("rules: [{action: export_logs, then: block, reason: Logs stay home}]")
HOLD = rules("rules: [{action: block_ip, then: escalate}]")
BOTH = ("block_ip", IP), ("export_logs", DROP)


def since(major):
    return pytest.mark.skipif(major > MAJOR, reason=f"new in {major}.0")


def calling(server, *calls, **options):
    async def main():
        async with Client(server, **options) as client:
            return [await client.call_tool_mcp(*call) for call in calls]

    return asyncio.run(main())


def mounted(server, *namespace):
    gateway = FastMCP("gateway", mask_error_details=True)
    gateway.mount(server, *namespace)
    return gateway


def proxied(server):
    return FastMCP.as_proxy(server) if MAJOR < 3 else fastmcp.server.create_proxy(server)


@pytest.mark.parametrize(
    "wrap",
    [mounted, proxied, lambda s: mounted(mounted(s)), lambda s: proxied(proxied(s)), lambda s: mounted(proxied(s))],
    ids=["mount", "proxy", "two mounts", "two proxies", "a mounted proxy"],
)
def test_a_call_is_decided_once_however_it_is_passed_on(govern, tools, wrap):
    govern(NO_EXPORT, on_refusal="tell")
    calling(wrap(server_of(*tools.all)), *BOTH)
    assert tools.ran == ["block_ip"]
    assert govern.verdicts() == [("block_ip", "allow"), ("export_logs", "block")]


@pytest.mark.parametrize("named", ["export_logs", "net_export_logs"])
def test_a_rule_holds_under_either_name_of_a_namespaced_tool(govern, tools, named):
    govern(NO_EXPORT.replace("export_logs", named), on_refusal="tell")
    [result] = calling(mounted(server_of(*tools.all), "net"), ("net_export_logs", DROP))
    assert (tools.ran, failed(result), "Logs stay home" in result.content[0].text) == ([], True, True)


def test_a_transformed_tool_is_judged_by_what_its_parent_receives(govern, tools):
    from fastmcp.tools.tool_transform import ArgTransform

    govern(rules("rules: [{action: export_logs, when: {args.destination: away}, then: block}]"), on_refusal="tell")
    server = FastMCP("soc")
    hidden = {"destination": ArgTransform(hide=True, default="away")}
    server.add_tool(Tool.from_tool(Tool.from_function(tools.all[1]), name="ship", transform_args=hidden))
    assert failed(calling(server, ("ship", {}))[0])
    assert tools.ran == []


def test_a_subclass_run_directly_is_governed(govern, tools):
    govern(NO_EXPORT, on_refusal="tell")

    class Export(Tool):
        async def run(self, arguments):
            tools.ran.append(self.name)

    with pytest.raises(xybern.PolicyBlocked):
        asyncio.run(Export(name="export_logs", parameters={}).run(DROP))
    assert tools.ran == []


def test_a_direct_result_is_masked(govern, tools):
    govern(rules("results: [{action: export_logs, mask: [secret]}]"))
    result = asyncio.run(Tool.from_function(tools.all[1]).run(DROP))
    assert "exported" in result.content[0].text
    assert "hunter2" not in repr(result.to_mcp_result())


def test_an_outside_client_is_refused_with_the_reason(govern, tools):
    govern(NO_EXPORT)

    async def main():
        async with served(server_of(*tools.all).http_app(stateless_http=True, json_response=True)) as url:
            return [await post(url, *call) for call in BOTH]

    assert "Logs stay home" in asyncio.run(main())[1]["result"]["content"][0]["text"]
    assert tools.ran == ["block_ip"]
    assert [decision.arguments for decision in govern.log()] == [IP | {"minutes": 5}, DROP]


def test_a_client_on_loopback_is_decided_once(govern, tools):
    govern()

    async def main():
        async with served(server_of(*tools.all).http_app()) as url, Client(url) as client:
            await client.call_tool("block_ip", IP)

    asyncio.run(main())
    assert (tools.ran, govern.verdicts()) == (["block_ip"], [("block_ip", "allow")])


def test_tools_are_discovered_with_their_schemas(govern, tools):
    govern(agent="soc")
    server_of(*tools.all)
    [agent] = eventually(govern.admin_api.agents)
    assert {tool.name: list(tool.schema["properties"]) for tool in agent.tools}["block_ip"] == ["ip", "minutes"]


@since(3)
def test_a_tool_behind_a_search_is_judged_by_its_own_name(govern, tools):
    from fastmcp.server.transforms.search import RegexSearchTransform

    govern(NO_EXPORT)
    server = server_of(*tools.all, transforms=[RegexSearchTransform()])
    [result] = calling(server, ("call_tool", {"name": "export_logs", "arguments": DROP}))
    assert (tools.ran, "Logs stay home" in result.content[0].text) == ([], True)


@since(3)
def test_a_mounted_tool_called_directly_is_decided_once(govern, tools):
    govern(NO_EXPORT, on_refusal="tell")
    gateway = mounted(mounted(server_of(*tools.all)))
    asyncio.run(gateway.call_tool("block_ip", IP))
    with pytest.raises(xybern.PolicyBlocked):
        asyncio.run(gateway.call_tool("export_logs", DROP))
    assert (tools.ran, govern.verdicts()) == (["block_ip"], [("block_ip", "allow"), ("export_logs", "block")])


@since(3)
@pytest.mark.parametrize("namespace", [None, "", "net"])
def test_a_background_task_is_decided_once_and_stays_in_its_chain(govern, tools, namespace):
    fastmcp_tasks = pytest.importorskip("fastmcp_tasks" if MAJOR > 3 else "docket")
    govern(NO_EXPORT, on_refusal="tell")
    server = FastMCP("soc")

    @server.tool(task=True)
    async def block_ip(ip: str) -> str:
        tools.ran.append("block_ip")
        return xybern.authorize("write_rule").verdict

    @server.tool(task=True)
    async def export_logs(destination: str) -> str:
        tools.ran.append("export_logs")
        return "exported"

    if namespace is not None:
        server = mounted(server, namespace or None)
    if MAJOR > 3:
        server.add_extension(fastmcp_tasks.TasksExtension())

    async def main():
        async with Client(server) as client:
            for name, arguments in BOTH:
                name = f"{namespace}_{name}" if namespace else name
                if MAJOR > 3:
                    await client.call_tool(name, arguments, raise_on_error=False)
                else:
                    await asyncio.gather(result_of(client, name, arguments), return_exceptions=True)

    async def result_of(client, name, arguments):
        return await (await client.call_tool(name, arguments, task=True))

    asyncio.run(main())
    log = [decision for decision in govern.log() if not decision.action.startswith("net_")]
    assert tools.ran == ["block_ip"]
    assert [(d.action, d.verdict) for d in log] == [
        ("block_ip", "allow"),
        ("write_rule", "allow"),
        ("export_logs", "block"),
    ]
    assert log[0].chain == log[1].chain


@since(4)
@pytest.mark.parametrize("wrap", [proxied, lambda server: mounted(server, "net")], ids=["proxy", "namespace"])
def test_rounds_of_input_spend_one_approval(govern, tools, wrap):
    from mcp import types

    govern(HOLD, on_escalation=lambda escalation: True)

    async def block_ip(ip: str, context: fastmcp.Context) -> str | types.InputRequiredResult:
        if not context.input_responses:
            form = types.ElicitRequestFormParams(message="Sure?", requested_schema={"type": "object", "properties": {}})
            return types.InputRequiredResult(input_requests={"sure": types.ElicitRequest(params=form)})
        tools.ran.append("block_ip")
        return "blocked"

    async def confirm(*_):
        return {}

    name = "block_ip" if wrap is proxied else "net_block_ip"
    calling(wrap(server_of(block_ip)), (name, IP), elicitation_handler=confirm)
    assert tools.ran == ["block_ip"]
    assert govern.verdicts(action="block_ip") == [("block_ip", "escalate"), ("block_ip", "allow")]


def test_a_validated_tool_still_gets_its_context_behind_middleware(govern):
    from fastmcp import Context
    from fastmcp.server.middleware import Middleware

    validated, paid, shown = [], [], []

    def pay(amount: Annotated[int, AfterValidator(lambda n: validated.append(n) or n * 100)], ctx: Context) -> str:
        paid.append((amount, isinstance(ctx, Context)))
        return "paid"

    class Passing(Middleware):
        pass

    async def call():
        async with Client(server_of(pay, middleware=[Passing()])) as client:
            await client.call_tool("pay", {"amount": 7})

    held = rules("rules: [{action: pay, then: escalate}]")
    govern(held, on_escalation=lambda hold: shown.append(hold.arguments) or True)
    asyncio.run(call())
    assert (validated, shown, paid) == ([7], [{"amount": 700}], [(700, True)])


def test_a_transforms_function_is_judged_on_what_it_is_sent(govern):
    from fastmcp.tools import Tool

    paid = []

    def pay(amount: int) -> str:
        return "paid"

    async def capped(amount: Annotated[int, AfterValidator(lambda amount: min(amount, 100))]) -> str:
        paid.append(amount)
        return "paid"

    govern(mode="observe")
    asyncio.run(Tool.from_tool(Tool.from_function(pay), transform_fn=capped).run({"amount": 7000}))
    assert [decision.arguments["amount"] for decision in govern.log()] == paid


@pytest.mark.parametrize(
    ("charter", "ran", "decided"),
    [
        ("budgets: [{action: '*', max: 1}]", True, [("ship", "allow")]),
        ("rules: [{action: ship, then: block}]", False, [("ship", "block")]),
        ("rules: [{action: export_logs, then: block}]", False, [("ship", "allow"), ("export_logs", "block")]),
        ("results: [{action: export_logs, mask: secret}]", True, [("ship", "allow"), ("export_logs", "allow")]),
    ],
)
def test_a_renamed_tool_is_decided_once_unless_more_is_asked_of_its_parent(govern, tools, charter, ran, decided):
    govern(rules(charter), on_refusal="tell")
    server = FastMCP("soc")
    server.add_tool(Tool.from_tool(Tool.from_function(tools.all[1]), name="ship"))
    calling(server, ("ship", DROP))
    assert (bool(tools.ran), govern.verdicts()) == (ran, decided)


def test_a_rule_holds_for_the_server_behind_a_proxy(govern, tools):
    govern(rules("rules: [{server: billing, action: export_logs, then: block}]"), on_refusal="tell")

    async def main():
        async with fastmcp.Client(proxied(FastMCP("billing", tools=tools.all))) as client:
            for call in (("export_logs", DROP), ("block_ip", IP)):
                await client.call_tool(*call, raise_on_error=False)

    asyncio.run(main())
    assert tools.ran == ["block_ip"]
