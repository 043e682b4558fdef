from fastmcp import Client, FastMCP

WAYS = ["async"]
HANDOFFS = []
HAS = {"model", "raising", "validators"}


def server_of(*functions, **options):
    server = FastMCP("soc", **options)
    for function in functions:
        server.tool(function)
    return server


def build(agent, way, handoff=None):
    server = server_of(*agent.tools)

    async def start(prompt):
        async with Client(server) as client:
            await client.list_tools()
            for name, arguments in agent.calls:
                agent.told.append((await client.call_tool_mcp(name, arguments)).model_dump_json())

    return start
