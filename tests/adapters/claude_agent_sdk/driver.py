from dataclasses import replace

from claude_agent_sdk import query

from tests.adapters.claude_agent_sdk.cli import Cli

WAYS = ["async"]
HANDOFFS = ["nested"]
HAS = {"prompt", "model", "raising", "elsewhere"}  # tools live in the CLI, which does not say what they are


def build(agent, way, handoff=None):
    # Their schemas are there too, so nobody in this process can fill in a default.
    calls = [(name, given | {"minutes": 5} if name == "block_ip" else given) for name, given in agent.calls]

    async def start(prompt):
        return [message async for message in query(prompt=prompt, transport=Cli(replace(agent, calls=calls)))]

    return start
