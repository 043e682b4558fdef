import asyncio
import json

from ag2 import Agent
from ag2.events import ToolCallEvent, ToolResultsEvent
from ag2.middleware import BaseMiddleware, Middleware
from ag2.testing import TestConfig as Script
from ag2.tools.subagents import background_agent_tool

WAYS = ["async"]
HANDOFFS = ["nested", "as_tool", "background"]
HAS = {"agents", "prompt", "model", "raising", "validators", "conversations"}


class Listening(BaseMiddleware):
    def __init__(self, event, context, told):
        super().__init__(event, context)
        self.told = told

    async def on_llm_call(self, call_next, events, context):
        if isinstance(events[-1], ToolResultsEvent):
            parts = (part for result in events[-1].results for part in result.result.parts)
            self.told.extend(part.content if hasattr(part, "content") else str(part.data) for part in parts)
        return await call_next(events, context)


def agent_of(agent, first_call=None, more_tools=(), middleware=(), **options):
    """It makes one call a turn, or several if given a list, then answers."""
    turns = [turn if isinstance(turn, list) else [turn] for turn in (first_call, *agent.calls) if turn]
    script = [[ToolCallEvent(name=name, arguments=json.dumps(given)) for name, given in turn] for turn in turns]
    return Agent(
        agent.name,
        config=Script(*script, "Done.", "Done.", raise_tool_errors=False),
        tools=[*agent.tools, *more_tools],
        middleware=[Middleware(Listening, told=agent.told), *middleware],
        **options,
    )


def build(agent, way, handoff=None):
    if agent.hands_to is None:
        return agent_of(agent).ask
    target = agent_of(agent.hands_to)

    async def delegate(objective: str) -> str:
        """Pass a task on."""
        return (await target.ask(objective)).body

    if handoff == "nested":
        return agent_of(agent, ("delegate", {"objective": "Contain it."}), [delegate]).ask
    make = background_agent_tool if handoff == "background" else Agent.as_tool
    lead = agent_of(agent, ("ask", {"objective": "Contain it."}), [make(target, name="ask", description="Helps.")])

    async def run(prompt):
        reply = await lead.ask(prompt)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        return reply

    return run


def converse(agent, conversation=None):
    return asyncio.run(agent_of(agent).ask("Go", stream=conversation)).context.stream
