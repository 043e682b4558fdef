import json
from itertools import count

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, FunctionExecutionResultMessage, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient

WAYS = ["async"]
HANDOFFS = ["nested", "agent-tool", "team-tool", "swarm", "round-robin", "selector", "graph"]
HAS = {"agents", "prompt", "model", "validators"}

_ids = count()
_ABLE = {
    "vision": False,
    "function_calling": True,
    "json_output": False,
    "structured_output": False,
    "family": "unknown",
}


class Scripted(ReplayChatCompletionClient):
    """Makes one call a turn, or several if given a list, then answers."""

    def __init__(self, calls=(), told=None):
        super().__init__([], model_info=_ABLE)
        self.calls, self.told = list(calls), [] if told is None else told

    async def create(self, messages, **kwargs):
        results = [message for message in messages if isinstance(message, FunctionExecutionResultMessage)]
        self.told[:] = [result.content for message in results for result in message.content]
        turn = self.calls.pop(0) if self.calls else []
        turn = turn if isinstance(turn, list) else [turn]
        asked = [FunctionCall(f"call_{next(_ids)}", json.dumps(arguments), name) for name, arguments in turn]
        return CreateResult(finish_reason="stop", content=asked or "Done.", usage=RequestUsage(0, 0), cached=False)


def agent_of(agent, first_call=None, more_tools=(), **options):
    model = Scripted([*([first_call] if first_call else []), *agent.calls], agent.told)
    return AssistantAgent(agent.name, model, tools=[*agent.tools, *more_tools], max_tool_iterations=9, **options)


def team_of(agent, handoff, **options):
    target = agent_of(agent.hands_to)
    if handoff == "swarm":
        source = agent_of(agent, (f"transfer_to_{target.name}", {}), handoffs=[target.name])
        return Swarm([source, target], termination_condition=TextMentionTermination("Done."), **options)
    if handoff == "round-robin":
        return RoundRobinGroupChat([agent_of(agent), target], max_turns=2, **options)
    if handoff == "selector":
        order = iter([agent.name, target.name])
        return SelectorGroupChat(
            [agent_of(agent), target], Scripted(), selector_func=lambda _: next(order), max_turns=2
        )
    if handoff == "graph":
        source = agent_of(agent)
        return GraphFlow(
            [source, target], DiGraphBuilder().add_node(source).add_node(target).add_edge(source, target).build()
        )

    async def delegate(task: str) -> str:
        """Pass a task on."""
        return (await target.run(task=task)).messages[-1].to_text()

    if handoff == "agent-tool":
        return agent_of(agent, (target.name, {"task": "Contain it."}), [AgentTool(target)])
    tool = (
        delegate if handoff == "nested" else TeamTool(RoundRobinGroupChat([target], max_turns=1), "delegate", "A team.")
    )
    return agent_of(agent, ("delegate", {"task": "Contain it."}), [tool])


def build(agent, way, handoff=None):
    runner = agent_of(agent) if agent.hands_to is None else team_of(agent, handoff)
    return lambda prompt: runner.run(task=prompt)
