from uuid import uuid4

from xyodha import Agent
from xyodha.config import AgentConfig
from xyodha.providers.base import ModelProvider, ProviderResponse
from xyodha.tools import Tool

WAYS = ["sync"]
HANDOFFS = ["nested"]
HAS = {"agents", "prompt", "model", "raising"}


class Scripted(ModelProvider):
    def __init__(self, calls, told):
        self.calls, self.told = list(calls), told

    def complete(self, request):
        if isinstance(last := request.messages[-1]["content"], list):
            self.told.extend(block["content"] for block in last)
        if not self.calls:
            return ProviderResponse([{"type": "text", "text": "Done."}], "end_turn")
        name, arguments = self.calls.pop(0)
        return ProviderResponse([{"type": "tool_use", "id": uuid4().hex, "name": name, "input": arguments}], "tool_use")

    def extract(self, **kwargs):
        raise NotImplementedError


def agent_of(agent, **options):
    tools, calls = list(agent.tools), list(agent.calls)
    if agent.hands_to is not None:
        target = agent_of(agent.hands_to)

        def delegate(task: str) -> str:
            """Pass a task on."""
            return target.run(task).text

        tools.append(delegate)
        calls.insert(0, ("delegate", {"task": "Contain it."}))
    return Agent(AgentConfig(name=agent.name), [Tool(tool) for tool in tools], Scripted(calls, agent.told), **options)


def build(agent, way, handoff=None):
    return agent_of(agent).run
