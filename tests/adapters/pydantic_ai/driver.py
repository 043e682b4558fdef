from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

WAYS = ["sync", "async"]
HANDOFFS = ["nested", "output"]
HAS = {"agents", "prompt", "model", "raising", "validators", "conversations"}


def scripted(calls, told):
    """Makes one call a turn, or several if given a list, then answers."""
    calls = list(calls)

    def reply(messages, info):
        told.extend(str(part.content) for part in messages[-1].parts if getattr(part, "tool_name", None))
        turn = calls.pop(0) if calls else []
        parts = [
            ToolCallPart(name, dict(arguments)) for name, arguments in (turn if isinstance(turn, list) else [turn])
        ]
        return ModelResponse(parts=parts or [TextPart("Done.")])

    return FunctionModel(reply)


def agent_of(agent, first_call=None, more_tools=(), **options):
    model = scripted([*([first_call] if first_call else []), *agent.calls], agent.told)
    return Agent(model, name=agent.name, tools=[*agent.tools, *more_tools], **options)


def build(agent, way, handoff=None):
    if agent.hands_to is None:
        built = agent_of(agent)
    else:
        target = agent_of(agent.hands_to)

        async def delegate(task: str) -> str:
            """Pass a task on."""
            return (await target.run(task)).output

        if handoff == "output":
            built = agent_of(agent, ("final_result", {"task": "Contain it."}), output_type=[delegate, str])
        else:
            built = agent_of(agent, ("delegate", {"task": "Contain it."}), [delegate])
    return built.run if way == "async" else built.run_sync


def converse(agent, conversation=None):
    return agent_of(agent).run_sync("Go", message_history=conversation).all_messages()
