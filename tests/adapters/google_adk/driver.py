import google.adk
from google.adk.agents import LlmAgent, LoopAgent, SequentialAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

HAS_WORKFLOWS = hasattr(google.adk, "Workflow")

WAYS = ["sync", "async"] if HAS_WORKFLOWS else ["async"]  # in 1.x, the thread of `Runner.run` keeps its errors
HANDOFFS = ["nested", "transfer", "actions", "sequence", "loop", *(["task", "single_turn", "graph"] * HAS_WORKFLOWS)]
HAS = {"agents", "prompt", "model", "raising", "validators"}


class Scripted(BaseLlm):
    """Makes one call a turn, or several if given a list, then answers."""

    model: str = "scripted"
    calls: object
    told: object

    async def generate_content_async(self, llm_request, stream=False):
        last = llm_request.contents[-1].parts if llm_request.contents else []
        self.told.extend(str(part.function_response.response) for part in last if part.function_response)
        turn = self.calls.pop(0) if self.calls else []
        if isinstance(turn, str):
            parts = [types.Part(text=turn)]
        else:
            turn = turn if isinstance(turn, list) else [turn]
            parts = [types.Part.from_function_call(name=name, args=dict(arguments)) for name, arguments in turn]
        yield LlmResponse(content=types.Content(role="model", parts=parts or [types.Part(text="Done.")]))


def agent_of(agent, first_call=None, more_tools=(), last_call=None, **options):
    calls = [call for call in (first_call, *agent.calls, last_call) if call]
    model = Scripted(calls=calls, told=agent.told)
    return LlmAgent(name=agent.name, model=model, tools=[*agent.tools, *more_tools], **options)


def root_of(agent, handoff=None):
    if agent.hands_to is None:
        return agent_of(agent)
    name = agent.hands_to.name
    asks = (name, {"request": "Contain it."})
    if handoff in ("task", "single_turn"):
        last_call = ("finish_task", {"result": "Done."}) if handoff == "task" else None
        return agent_of(agent, asks, sub_agents=[agent_of(agent.hands_to, last_call=last_call, mode=handoff)])
    target = agent_of(agent.hands_to)
    if handoff == "transfer":
        return agent_of(agent, ("transfer_to_agent", {"agent_name": name}), sub_agents=[target])
    if handoff == "actions":

        def escalate(tool_context: ToolContext) -> str:
            """Pass the alert on."""
            tool_context.actions.transfer_to_agent = name
            return "passed on"

        return agent_of(agent, ("escalate", {}), [escalate], sub_agents=[target])
    if handoff == "sequence":
        return SequentialAgent(name="pipeline", sub_agents=[agent_of(agent), target])
    if handoff == "loop":
        return LoopAgent(name="pipeline", sub_agents=[agent_of(agent), target], max_iterations=1)
    if handoff == "graph":

        def tidy(node_input: str) -> str:
            return node_input.strip()

        return google.adk.Workflow(name="pipeline", edges=[("START", agent_of(agent), tidy, target)])
    return agent_of(agent, asks, [AgentTool(target)])


def runner_of(root):
    runner = InMemoryRunner(agent=root, app_name="soc")
    runner.session_service.create_session_sync(app_name="soc", user_id="ana", session_id="case-7")
    return runner


def request(*parts):
    parts = [types.Part(text=part) if isinstance(part, str) else part for part in parts]
    return {"user_id": "ana", "session_id": "case-7", "new_message": types.Content(role="user", parts=parts)}


async def events_of(runner, *parts):
    return [event async for event in runner.run_async(**request(*parts))]


def build(agent, way, handoff=None):
    runner = runner_of(root_of(agent, handoff))
    return lambda prompt: events_of(runner, prompt) if way == "async" else list(runner.run(**request(prompt)))
