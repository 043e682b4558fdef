import json
from itertools import count

from agno.agent import Agent
from agno.models.base import Model
from agno.models.response import ModelResponse
from agno.team import Team
from agno.workflow import Step, Workflow

WAYS = ["sync", "async"]
HANDOFFS = ["nested", "team", "broadcast", "workflow"]
HAS = {"agents", "prompt", "model", "raising", "validators", "conversations"}

_ids = count()


class Scripted(Model):
    """Makes one call a turn, or several if given a list, then answers."""

    def __init__(self, calls, told):
        super().__init__(id="scripted", name="scripted", provider="local")
        self.calls, self.told = list(calls), told

    def invoke(self, messages, **kwargs):
        if messages[-1].role == "tool":
            self.told.append(str(messages[-1].content))
        turn = self.calls.pop(0) if self.calls else []
        calls = [
            {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for name, given in (turn if isinstance(turn, list) else [turn])
        ]
        return ModelResponse(role="assistant", content=None if calls else "Done.", tool_calls=calls)

    async def ainvoke(self, messages, **kwargs):
        return self.invoke(messages)

    def invoke_stream(self, messages, **kwargs):
        yield self.invoke(messages)

    async def ainvoke_stream(self, messages, **kwargs):
        yield self.invoke(messages)

    def _parse_provider_response(self, response, **kwargs):
        return response

    _parse_provider_response_delta = _parse_provider_response


def agent_of(agent, first_call=None, more_tools=(), kind=Agent, **options):
    model = Scripted([*([first_call] if first_call else []), *agent.calls], agent.told)
    tools = [*agent.tools, *more_tools]
    return kind(id=agent.name, name=agent.name, model=model, tools=tools, telemetry=False, **options)


def runnable_of(agent, handoff=None):
    if agent.hands_to is None:
        return agent_of(agent)
    target, task = agent_of(agent.hands_to), {"task": "Contain it."}
    if handoff == "team":
        return agent_of(agent, ("delegate_task_to_member", task | {"member_id": target.id}), (), Team, members=[target])
    if handoff == "broadcast":
        return agent_of(
            agent, ("delegate_task_to_members", task), (), Team, members=[target], delegate_to_all_members=True
        )
    if handoff == "workflow":
        return Workflow(name="pipeline", steps=[Step(agent=agent_of(agent)), Step(agent=target)], telemetry=False)

    def delegate(task: str) -> str:
        """Pass a task on."""
        return target.run(task).content

    return agent_of(agent, ("delegate", task), [delegate])


def build(agent, way, handoff=None):
    runnable = runnable_of(agent, handoff)

    async def arun(prompt):
        return await runnable.arun(prompt)

    return arun if way == "async" else runnable.run


def converse(agent, conversation=None):
    return agent_of(agent).run("Go", session_id=conversation).session_id
