import json
from itertools import count

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

WAYS = ["sync", "async"]  # the async way streams
HANDOFFS = ["nested", "as-tool", "native"]
HAS = {"agents", "prompt", "model", "raising", "validators"}

_ids = count()


class Scripted(Model):
    """Makes one call a turn, or several if given a list, then answers. A call may also be a ready output item."""

    def __init__(self, calls, told=None):
        self.calls, self.told = list(calls), [] if told is None else told

    def _turn(self, given):
        self.told[:] = [str(item["output"]) for item in given if isinstance(item, dict) and "output" in item]
        if not self.calls:
            text = ResponseOutputText(type="output_text", text="Done.", annotations=[])
            return [ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=[text])]
        turn = self.calls.pop(0)
        return [_asked(*call) if type(call) is tuple else call for call in (turn if type(turn) is list else [turn])]

    async def get_response(self, system_instructions, input, *args, **kwargs):
        return ModelResponse(output=self._turn(input), usage=Usage(), response_id=None)

    async def stream_response(self, system_instructions, input, *args, **kwargs):
        response = Response.model_construct(id="r", output=self._turn(input), usage=None, status="completed")
        yield ResponseCompletedEvent.model_construct(type="response.completed", response=response, sequence_number=0)


def _asked(name, arguments):
    id = f"call_{next(_ids)}"
    return ResponseFunctionToolCall(type="function_call", call_id=id, name=name, arguments=json.dumps(arguments))


def agent_of(agent, first_call=None, more_tools=(), **options):
    model = Scripted([*([first_call] if first_call else []), *agent.calls], agent.told)
    return Agent(name=agent.name, model=model, tools=[*map(function_tool, agent.tools), *more_tools], **options)


async def streamed(agent, prompt):
    result = Runner.run_streamed(agent, prompt)
    async for _ in result.stream_events():
        pass
    return result


def lead_of(agent, handoff):
    target = agent_of(agent.hands_to)
    if handoff == "native":
        return agent_of(agent, (f"transfer_to_{target.name}", {}), handoffs=[target])

    @function_tool
    async def delegate(input: str) -> str:
        """Pass a task on."""
        return (await streamed(target, input)).final_output

    tool = delegate if handoff == "nested" else target.as_tool("delegate", "Pass a task on.")
    return agent_of(agent, ("delegate", {"input": "Contain it."}), [tool])


def build(agent, way, handoff=None):
    first = agent_of(agent) if agent.hands_to is None else lead_of(agent, handoff)
    return lambda prompt: (streamed if way == "async" else Runner.run_sync)(first, prompt)
