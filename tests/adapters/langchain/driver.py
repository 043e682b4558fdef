from itertools import count

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm

WAYS = ["sync", "async"]
HANDOFFS = ["nested", "supervisor", "swarm", "goto"]
HAS = {"agents", "prompt", "model", "raising", "validators"}

_ids = count()


class Scripted(BaseChatModel):
    """Makes one call a turn, or several if given a list, then answers."""

    calls: object
    told: object = None

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        if self.told is not None and isinstance(messages[-1], ToolMessage):
            self.told.append(str(messages[-1].content))
        turn = self.calls.pop(0) if self.calls else []
        turn = turn if isinstance(turn, list) else [turn]
        calls = [{"name": name, "args": dict(arguments), "id": f"call_{next(_ids)}"} for name, arguments in turn]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else "Done.", tool_calls=calls))])


def as_tool(function, way="sync"):
    async def coroutine(**arguments):
        return function(**arguments)

    return StructuredTool.from_function(function, coroutine if way == "async" else None)


def agent_of(agent, way="sync", first_call=None, more_tools=(), **options):
    model = Scripted(calls=[*([first_call] if first_call else []), *agent.calls], told=agent.told)
    tools = [*(as_tool(tool, way) for tool in agent.tools), *more_tools]
    return create_agent(model, tools, name=agent.name, **options)


def request(text):
    return {"messages": [{"role": "user", "content": text}]}


def graph_of(agent, way="sync", handoff=None):
    if agent.hands_to is None:
        return agent_of(agent, way)
    target, name = agent_of(agent.hands_to, way), agent.hands_to.name
    transfer = (f"transfer_to_{name}", {})
    if handoff == "supervisor":
        model = Scripted(calls=[transfer, *agent.calls], told=agent.told)
        tools = [as_tool(tool, way) for tool in agent.tools]
        return create_supervisor([target], model=model, tools=tools, supervisor_name=agent.name).compile()
    if handoff == "swarm":
        source = agent_of(agent, way, transfer, [create_handoff_tool(agent_name=name)])
        return create_swarm([source, target], default_active_agent=agent.name).compile()
    if handoff == "goto":
        source = agent_of(agent, way)
        graph = StateGraph(MessagesState).add_node(name, target).add_edge(START, "first")
        graph.add_node("first", lambda state: Command(goto=name, update=source.invoke(state)), destinations=(name,))
        return graph.compile()

    def delegate(task: str) -> str:
        """Pass a task on."""
        return target.invoke(request(task))["messages"][-1].content

    async def adelegate(task: str) -> str:
        return (await target.ainvoke(request(task)))["messages"][-1].content

    tool = StructuredTool.from_function(delegate, adelegate)
    return agent_of(agent, way, ("delegate", {"task": "Contain it."}), [tool])


def build(agent, way, handoff=None):
    graph = graph_of(agent, way, handoff)
    return lambda prompt: (graph.ainvoke if way == "async" else graph.invoke)(request(prompt))
