import json
from itertools import count

from strands import Agent, tool
from strands.models.model import Model
from strands.multiagent import GraphBuilder, Swarm

WAYS = ["sync", "async"]
HANDOFFS = ["nested", "swarm", "graph", *(["as_tool"] * hasattr(Agent, "as_tool"))]
HAS = {"agents", "prompt", "model", "raising", "validators"}

_ids = count()


class Scripted(Model):
    """Makes one call a turn, or several if given a list, then answers."""

    def __init__(self, calls, told):
        self.calls, self.told = list(calls), told

    def update_config(self, **config):
        pass

    def get_config(self):
        return {"model_id": "scripted"}

    def structured_output(self, *args, **kwargs):
        raise NotImplementedError

    async def stream(self, messages, *args, **kwargs):
        self.told.extend(str(part["toolResult"]["content"]) for part in messages[-1]["content"] if "toolResult" in part)
        turn = self.calls.pop(0) if self.calls else []
        yield {"messageStart": {"role": "assistant"}}
        for name, arguments in turn if isinstance(turn, list) else [turn]:
            yield {"contentBlockStart": {"start": {"toolUse": {"name": name, "toolUseId": f"call_{next(_ids)}"}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(arguments)}}}}
            yield {"contentBlockStop": {}}
        if not turn:
            yield {"contentBlockDelta": {"delta": {"text": "Done."}}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if turn else "end_turn"}}


def agent_of(agent, first_call=None, more_tools=(), **options):
    model = Scripted([*([first_call] if first_call else []), *agent.calls], agent.told)
    tools = [*map(tool, agent.tools), *more_tools]
    return Agent(model=model, name=agent.name, tools=tools, callback_handler=None, **options)


def graph_of(agents, *edges):
    builder = GraphBuilder()
    for agent in agents:
        builder.add_node(agent, agent.name)
    for edge in edges:
        builder.add_edge(*edge)
    return builder.build()


def runnable_of(agent, handoff=None):
    if agent.hands_to is None:
        return agent_of(agent)
    target = agent_of(agent.hands_to)
    if handoff == "swarm":
        return Swarm([agent_of(agent, ("handoff_to_agent", {"agent_name": target.name, "message": "Go."})), target])
    if handoff == "graph":
        return graph_of([agent_of(agent), target], (agent.name, target.name))
    if handoff == "as_tool":
        return agent_of(agent, (target.name, {"input": "Contain it."}), [target.as_tool()])

    @tool
    def delegate(task: str) -> str:
        """Pass a task on."""
        return str(target(task))

    return agent_of(agent, ("delegate", {"task": "Contain it."}), [delegate])


def build(agent, way, handoff=None):
    runnable = runnable_of(agent, handoff)
    return runnable.invoke_async if way == "async" else runnable
