import json
from itertools import count
from typing import Any, ClassVar

from semantic_kernel import Kernel
from semantic_kernel.agents import (
    AgentGroupChat,
    ChatCompletionAgent,
    GroupChatOrchestration,
    HandoffOrchestration,
    OrchestrationHandoffs,
    RoundRobinGroupChatManager,
    SequentialOrchestration,
)
from semantic_kernel.agents.runtime import InProcessRuntime
from semantic_kernel.agents.strategies import DefaultTerminationStrategy
from semantic_kernel.connectors.ai.chat_completion_client_base import ChatCompletionClientBase
from semantic_kernel.contents import (
    ChatMessageContent,
    FunctionCallContent,
    FunctionResultContent,
    StreamingChatMessageContent,
)
from semantic_kernel.functions import kernel_function

WAYS = ["async"]
HANDOFFS = ["nested", "plugin", "handoff", "sequential", "group-chat", "agent-chat"]
HAS = {"agents", "prompt", "model", "raising", "validators"}

_ids = count()


class Scripted(ChatCompletionClientBase):
    """Makes one call a turn, or several if given a list, then answers. A bare name is in the plugin `soc`."""

    SUPPORTS_FUNCTION_CALLING: ClassVar[bool] = True
    calls: Any
    told: Any

    def _turn(self, history):
        items = [item for message in history.messages for item in message.items]
        self.told[:] = [str(item.result) for item in items if isinstance(item, FunctionResultContent)]
        if not self.calls:
            return {"role": "assistant", "content": "Done."}
        turn = self.calls.pop(0)
        asked = [
            FunctionCallContent(
                id=f"call_{next(_ids)}", index=i, name=n if "-" in n else f"soc-{n}", arguments=json.dumps(a)
            )
            for i, (n, a) in enumerate(turn if isinstance(turn, list) else [turn])
        ]
        return {"role": "assistant", "items": asked}

    async def _inner_get_chat_message_contents(self, chat_history, settings):
        return [ChatMessageContent(**self._turn(chat_history))]

    async def _inner_get_streaming_chat_message_contents(self, chat_history, settings, function_invoke_attempt=0):
        yield [StreamingChatMessageContent(choice_index=0, **self._turn(chat_history))]


def kernel_of(functions):
    kernel = Kernel()
    kernel.add_functions("soc", [kernel_function(function) for function in functions])
    return kernel


def agent_of(agent, first_call=None, more_tools=(), **options):
    model = Scripted(
        ai_model_id="scripted", calls=[*([first_call] if first_call else []), *agent.calls], told=agent.told
    )
    kernel = kernel_of([*agent.tools, *more_tools])
    return ChatCompletionAgent(name=agent.name, description="On call.", kernel=kernel, service=model, **options)


def on_a_runtime(orchestration):
    async def run(prompt):
        runtime = InProcessRuntime()
        runtime.start()
        try:
            return await (await orchestration.invoke(prompt, runtime)).get(timeout=60)
        finally:
            await runtime.stop_when_idle()

    return run


def in_a_chat(members):
    async def run(prompt):
        chat = AgentGroupChat(members, termination_strategy=DefaultTerminationStrategy(maximum_iterations=len(members)))
        await chat.add_chat_message(prompt)
        return [message async for message in chat.invoke()]

    return run


def build(agent, way, handoff=None):
    if agent.hands_to is None:
        return agent_of(agent).get_response
    target = agent_of(agent.hands_to)
    if handoff == "handoff":
        source = agent_of(agent, (f"Handoff-transfer_to_{target.name}", {}))
        return on_a_runtime(
            HandoffOrchestration([source, target], OrchestrationHandoffs().add(source, target, "Contain."))
        )
    if handoff == "sequential":
        return on_a_runtime(SequentialOrchestration([agent_of(agent), target]))
    if handoff == "group-chat":
        return on_a_runtime(GroupChatOrchestration([agent_of(agent), target], RoundRobinGroupChatManager(max_rounds=2)))
    if handoff == "agent-chat":
        return in_a_chat([agent_of(agent), target])
    if handoff == "plugin":
        return agent_of(
            agent, (f"{target.name}-{target.name}", {"messages": "Contain it."}), plugins=[target]
        ).get_response

    async def delegate(task: str) -> str:
        """Pass a task on."""
        return str(await target.get_response(task))

    return agent_of(agent, ("delegate", {"task": "Contain it."}), [delegate]).get_response
