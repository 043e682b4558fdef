from itertools import count
from typing import Any

from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.llms import ChatMessage, ChatResponse, LLMMetadata, MockLLM
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.tools import ToolSelection
from llama_index.core.workflow import Context

WAYS = ["async"]
HANDOFFS = ["nested", "workflow", "next-agent"]
HAS = {"agents", "prompt", "model", "raising"}

_ids = count()


class Scripted(MockLLM, FunctionCallingLLM):
    """Makes one call a turn, or several if given a list, then answers."""

    calls: Any = None
    told: Any = None

    def __init__(self, calls, told=None):
        super().__init__()
        self.calls, self.told = list(calls), [] if told is None else told

    @property
    def metadata(self):
        return LLMMetadata(is_chat_model=True, is_function_calling_model=True, context_window=1_000_000)

    def _prepare_chat_with_tools(self, tools, user_msg=None, chat_history=None, **kwargs):
        return {"messages": chat_history or []}

    def chat(self, messages, **kwargs):
        self.told[:] = [message.content for message in messages if message.role == "tool"]
        turn = self.calls.pop(0) if self.calls else []
        turn = turn if isinstance(turn, list) else [turn]
        asked = [{"tool_id": f"call_{next(_ids)}", "tool_name": name, "tool_kwargs": given} for name, given in turn]
        return ChatResponse(message=ChatMessage(role="assistant", content="Done.", additional_kwargs={"asked": asked}))

    async def achat(self, messages, **kwargs):
        return self.chat(messages)

    async def astream_chat(self, messages, **kwargs):
        async def stream():
            response = self.chat(messages)
            response.delta = response.message.content
            yield response

        return stream()

    def get_tool_calls_from_response(self, response, **kwargs):
        return [ToolSelection(**call) for call in response.message.additional_kwargs.get("asked", ())]


def agent_of(agent, first_call=None, more_tools=(), **options):
    llm = Scripted([*([first_call] if first_call else []), *agent.calls], agent.told)
    tools = [*agent.tools, *more_tools]
    return FunctionAgent(name=agent.name, description="On call.", llm=llm, tools=tools, **options)


def workflow_of(agent, handoff):
    target = agent_of(agent.hands_to)

    async def delegate(task: str) -> str:
        """Pass a task on."""
        return str(await target.run(task))

    async def route(ctx: Context) -> str:
        """Choose who goes on."""
        await ctx.store.set("next_agent", target.name)
        return "routed"

    if handoff == "nested":
        return agent_of(agent, ("delegate", {"task": "Contain it."}), [delegate])
    if handoff == "next-agent":
        source = agent_of(agent, ("route", {}), [route])
    else:
        source = agent_of(agent, ("handoff", {"to_agent": target.name, "reason": "Contain it."}))
    return AgentWorkflow([source, target], root_agent=source.name)


def build(agent, way, handoff=None):
    workflow = agent_of(agent) if agent.hands_to is None else workflow_of(agent, handoff)

    async def run(prompt):
        return await workflow.run(prompt)

    return run
