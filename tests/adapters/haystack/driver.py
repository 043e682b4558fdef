from haystack import component
from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.tools import create_tool_from_function

WAYS = ["sync", "async"]
HANDOFFS = []
HAS = {"prompt", "model", "raising"}


@component
class Scripted:
    def __init__(self, agent):
        self.calls, self.told = list(agent.calls), agent.told

    @component.output_types(replies=list[ChatMessage])
    def run(self, messages: list[ChatMessage], tools=None, **options):
        self.told.extend(str(each.result) for each in messages[-1].tool_call_results)
        calls = [ToolCall(*self.calls.pop(0))] if self.calls else None
        return {"replies": [ChatMessage.from_assistant(None if calls else "Done.", tool_calls=calls)]}

    @component.output_types(replies=list[ChatMessage])
    async def run_async(self, messages: list[ChatMessage], tools=None, **options):
        return self.run(messages)


def build(agent, way, handoff=None):
    built = Agent(chat_generator=Scripted(agent), tools=[create_tool_from_function(tool) for tool in agent.tools])
    return lambda prompt: (built.run_async if way == "async" else built.run)([ChatMessage.from_user(prompt)])
