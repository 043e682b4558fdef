"""No model picks tools, and they belong to no agent."""

from xyberos.agents import MultiAgentRuntime, RoleAgent, handoff, post
from xyberos.runtime.context import CognitiveContext
from xyberos.tools import FunctionTool, ToolRegistry

from xybern import PolicyBlocked
from xybern.runtime import connection

WAYS = ["sync"]
HANDOFFS = ["message", "sequence", "nested"]
HAS = {"prompt", "raising"}


def role_of(agent, first=lambda context: None):
    registry = ToolRegistry([FunctionTool(tool.__name__, tool) for tool in agent.tools])

    def turn(context):
        first(context)
        for name, arguments in agent.calls:
            try:
                registry.execute(name, context, **arguments)
            except PolicyBlocked:  # the contract's tests expect a run to go on when they ask for "tell"
                if connection.gate().settings.on_refusal == "raise":
                    raise

    return RoleAgent(agent.name, "role", run=turn)


def build(agent, way, how=None):
    target = agent.hands_to and role_of(agent.hands_to)
    ways = {"message": lambda context: post(context, handoff(target.name, "Go", sender="lead"))}
    ways["nested"] = lambda context: target.run(context)
    team = MultiAgentRuntime([role_of(agent, ways.get(how, lambda context: None)), *([target] if target else [])])
    names = None if how == "sequence" else [agent.name]
    return lambda prompt: team.run(CognitiveContext(prompt), agent_names=names)
