import inspect
from itertools import count

from smolagents import CodeAgent, Model, Tool, ToolCallingAgent
from smolagents.models import ChatMessage, ChatMessageToolCall, ChatMessageToolCallFunction

WAYS = ["sync"]
HANDOFFS = ["managed", "code", "nested"]
HAS = {"agents", "prompt", "model", "raising"}

_ids = count()


class Scripted(Model):
    """Makes one call a turn, or several if given a list, then answers. Text is code."""

    def __init__(self, calls, told, answer=("final_answer", {"answer": "Done."})):
        super().__init__(model_id="scripted")
        self.calls, self.told, self.answer = list(calls), told, answer

    def generate(self, messages, **kwargs):
        self.told.append(str(messages[-1].content))
        turn = self.calls.pop(0) if self.calls else self.answer
        if isinstance(turn, str):
            return ChatMessage(role="assistant", content=f"<code>\n{turn}\n</code>")
        calls = [
            ChatMessageToolCall(ChatMessageToolCallFunction(dict(arguments), name), f"call_{next(_ids)}", "function")
            for name, arguments in (turn if isinstance(turn, list) else [turn])
        ]
        return ChatMessage(role="assistant", content="", tool_calls=calls)


def as_tool(function):
    kinds = {str: "string", int: "integer"}
    inputs = {
        name: {"type": kinds[p.annotation], "description": name} | ({} if p.default is p.empty else {"nullable": True})
        for name, p in inspect.signature(function).parameters.items()
    }
    members = {"name": function.__name__, "description": function.__doc__, "inputs": inputs, "output_type": "string"}
    return type("Made", (Tool,), members | {"forward": staticmethod(function)})()


def agent_of(agent, first_call=None, more_tools=(), **options):
    model = Scripted([*([first_call] if first_call else []), *agent.calls], agent.told)
    tools = [as_tool(tool) for tool in (*agent.tools, *more_tools)]
    return ToolCallingAgent(tools, model, name=agent.name, description="Helps.", verbosity_level=-1, **options)


def coder_of(agent, *lines, **options):
    model, tools = Scripted(lines, agent.told, "final_answer('Done.')"), [as_tool(tool) for tool in agent.tools]
    return CodeAgent(tools, model, name=agent.name, verbosity_level=-1, **options)


def build(agent, way, handoff=None):
    if agent.hands_to is None:
        return agent_of(agent).run
    target = agent_of(agent.hands_to)
    if handoff == "managed":
        return agent_of(
            agent, (target.name, {"task": "Contain it.", "additional_args": {}}), managed_agents=[target]
        ).run
    if handoff == "code":
        return coder_of(agent, f"{target.name}(task='Contain it.')", managed_agents=[target]).run

    def delegate(task: str) -> str:
        """Pass a task on."""
        return target.run(task)

    return agent_of(agent, ("delegate", {"task": "Contain it."}), [delegate]).run
