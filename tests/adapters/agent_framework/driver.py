import json
from itertools import count

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    FunctionTool,
    Message,
    WorkflowBuilder,
)
from agent_framework.orchestrations import GroupChatBuilder, HandoffBuilder, SequentialBuilder

WAYS = ["async"]
HANDOFFS = ["nested", "handoff", "sequence", "graph", "group"]
HAS = {"agents", "prompt", "model", "raising"}
if hasattr(FunctionTool, "_prepare_arguments"):  # earlier releases themselves validate a call twice
    HAS.add("validators")

_ids = count()


class Scripted(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """Makes one call a turn, or several if given a list, then answers."""

    def __init__(self, calls, told):
        super().__init__()
        self.calls, self.told = list(calls), told

    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        last = messages[-1].contents if messages else []
        self.told.extend(str(content.result) for content in last if content.type == "function_result")
        turn = self.calls.pop(0) if self.calls else []
        contents = [
            Content.from_function_call(call_id=f"call_{next(_ids)}", name=name, arguments=json.dumps(arguments))
            for name, arguments in (turn if isinstance(turn, list) else [turn])
        ] or [Content.from_text("Done.")]

        async def whole():
            return ChatResponse(messages=[Message(role="assistant", contents=contents)])

        async def pieces():
            yield ChatResponseUpdate(role="assistant", contents=contents)

        return self._build_response_stream(pieces()) if stream else whole()


def agent_of(agent, first_call=None, more_tools=(), **options):
    client = Scripted([*([first_call] if first_call else []), *agent.calls], agent.told)
    return Agent(client=client, name=agent.name, description="Helps.", tools=[*agent.tools, *more_tools], **options)


def runnable_of(agent, handoff=None):
    if agent.hands_to is None:
        return agent_of(agent)
    name = agent.hands_to.name
    if handoff == "handoff":
        options = {"require_per_service_call_history_persistence": True}
        source, target = agent_of(agent, (f"handoff_to_{name}", {}), **options), agent_of(agent.hands_to, **options)
        return HandoffBuilder(participants=[source, target]).with_start_agent(source).build()
    target = agent_of(agent.hands_to)
    if handoff == "nested":
        return agent_of(agent, (name, {"task": "Contain it."}), [target.as_tool()])
    source = agent_of(agent)
    if handoff == "sequence":
        return SequentialBuilder(participants=[source, target]).build()
    if handoff == "group":
        speakers = iter([agent.name, name])
        return GroupChatBuilder(
            participants=[source, target], selection_func=lambda state: next(speakers), max_rounds=2
        ).build()
    return WorkflowBuilder(start_executor=source).add_edge(source, target).build()


def build(agent, way, handoff=None):
    runnable = runnable_of(agent, handoff)

    async def run(prompt):
        return await runnable.run(prompt)

    return run
