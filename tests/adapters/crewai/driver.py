"""The sync way uses ReAct text, and the async way native tool calls."""

import json
from importlib.metadata import version
from itertools import count

from crewai import Agent, BaseLLM, Crew, Process, Task
from crewai.flow.flow import Flow, listen, start
from crewai.tools import BaseTool, tool

WAYS = ["sync", "async"]
HANDOFFS = ["nested", "delegation", "question", "hierarchical", "next-task", "flow"]
HAS = {"agents", "prompt", "model"}
if hasattr(BaseTool, "_validate_kwargs"):  # earlier releases validate on only some paths
    HAS.add("validators")

_ids = count()


def scripted(calls, told=None, native=False):
    """Makes one call a turn, or several if given a list, then answers."""
    left = list(calls)

    class Scripted(BaseLLM):
        def supports_function_calling(self):
            return native

        def call(self, messages, *args, **kwargs):
            if told is not None:
                told[:] = [str(message["content"]) for message in messages if message["role"] in ("tool", "assistant")]
            turn = left.pop(0) if left else []
            if not turn:
                return "Done." if native else "Thought: finished\nFinal Answer: Done."
            if not native:
                return f"Thought: next\nAction: {turn[0]}\nAction Input: {json.dumps(turn[1])}"
            asked = [{"name": n, "arguments": json.dumps(a)} for n, a in (turn if isinstance(turn, list) else [turn])]
            return [{"id": f"call_{next(_ids)}", "type": "function", "function": function} for function in asked]

        async def acall(self, *args, **kwargs):
            return self.call(*args, **kwargs)

    return Scripted(model="scripted")


def agent_of(agent, native=False, first_call=None, more_tools=(), **options):
    llm = scripted([*([first_call] if first_call else []), *agent.calls], agent.told, native)
    tools = [*(tool(function.__name__)(function) for function in agent.tools), *more_tools]
    return Agent(role=agent.name, goal="Contain incidents.", backstory="On call.", llm=llm, tools=tools, **options)


def task_for(agent, description="{request}", **options):
    return Task(description=description, expected_output="A summary.", agent=agent, **options)


def crew_of(agent, native=False, handoff=None):
    crew = _crew_of(agent, native, handoff)
    for member in crew.agents:
        member.cache, member.tools_handler.cache = False, None  # old releases answer a repeated call from it
    return crew


def _crew_of(agent, native, handoff):
    if agent.hands_to is None:
        only = agent_of(agent, native)
        return Crew(agents=[only], tasks=[task_for(only)])
    target = agent_of(agent.hands_to, native)
    order = {"context": "Alert 1042.", "coworker": target.role}
    delegation = ("delegate_work_to_coworker", order | {"task": "Contain it."})
    if handoff == "hierarchical":
        manager = agent_of(agent, native, delegation, allow_delegation=True)
        return Crew(agents=[target], tasks=[task_for(None)], process=Process.hierarchical, manager_agent=manager)
    if handoff == "next-task":
        source = agent_of(agent, native)
        return Crew(agents=[source, target], tasks=[task_for(source), task_for(target, "Contain it.")])
    if handoff == "nested":

        @tool("pass_on")
        def pass_on(task: str) -> str:
            """Pass a task on."""
            return Crew(agents=[target], tasks=[task_for(target, task)]).kickoff().raw

        source = agent_of(agent, native, ("pass_on", {"task": "Contain it."}), [pass_on])
    else:
        question = ("ask_question_to_coworker", order | {"question": "Can you contain it?"})
        source = agent_of(agent, native, question if handoff == "question" else delegation, allow_delegation=True)
    return Crew(agents=[source, target], tasks=[task_for(source)])


def flow_of(agent, native):
    class Relay(Flow):
        @start()
        async def first(self):
            return await agent_of(agent, native).kickoff_async(self.state["request"])

        @listen(first)
        async def second(self):
            return await crew_of(agent.hands_to, native).kickoff_async({"request": "Contain it."})

    return Relay()


def build(agent, way, handoff=None):
    if handoff == "flow":
        flow = flow_of(agent, way == "async")
        return lambda prompt: (flow.kickoff_async if way == "async" else flow.kickoff)({"request": prompt})
    crew = crew_of(agent, way == "async", handoff)
    # In old releases, `akickoff` runs tools on the loop itself.
    awaited = crew.kickoff_async if version("crewai").startswith("1.9.") else crew.akickoff
    return lambda prompt: (awaited if way == "async" else crew.kickoff)({"request": prompt})
