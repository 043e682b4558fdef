import inspect

from xyberos.ai import AIFacade, ChatRequest, Message, Tool, ToolCall, ToolSet, ToolSpec
from xyberos.ai.testing import FakeModelProvider, ModelReply

WAYS = ["async"]
HANDOFFS = []
HAS = {"prompt", "model", "raising"}


def tool_of(function):
    async def handler(arguments, context):
        return function(**arguments)

    parameters = inspect.signature(function).parameters.values()
    properties = {p.name: {} if p.default is p.empty else {"default": p.default} for p in parameters}
    schema = {"type": "object", "properties": properties, "required": [next(iter(properties))]}
    return Tool(ToolSpec(name=function.__name__, description=function.__doc__, parameters=schema), handler)


def build(agent, way, handoff=None):
    class Listening(AIFacade):
        async def chat(self, request):
            agent.told.append(str(request.messages[-1].content))
            return await super().chat(request)

    replies = [*(ModelReply.tools(ToolCall(*call)) for call in agent.calls), ModelReply.ok("Done.")]
    facade, tools = Listening(FakeModelProvider(replies)), ToolSet(map(tool_of, agent.tools))
    return lambda prompt: facade.chat_with_tools(
        ChatRequest(messages=(Message.user(prompt),)), tools=tools, max_rounds=9
    )
