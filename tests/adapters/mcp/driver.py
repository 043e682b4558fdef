from tests.adapters.mcp.kit import in_memory, server_of

WAYS = ["async"]
HANDOFFS = []
HAS = {"model", "raising", "validators"}


def build(agent, way, handoff=None):
    server = server_of(*agent.tools)

    async def start(prompt):
        async with in_memory(server) as client:
            await client.list_tools()
            for name, arguments in agent.calls:
                agent.told.append((await client.call_tool(name, arguments)).model_dump_json())

    return start
