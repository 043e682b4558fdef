"""Learning which of the tools that a framework offers to a model it will run itself."""

from functools import wraps
from typing import Any

from xybern.adapters._core.contract import Discovery, Function, Patch
from xybern.model_calls.callers import left_to_program, run_by_langchain


def _noting_external(to_dict: Function) -> Function:
    """Agno marks a function as external after making it, and describes it for each request."""

    @wraps(to_dict)
    def describe(function: Any, *args: Any, **kwargs: Any) -> Any:
        left_to_program([function.name] if getattr(function, "external_execution", None) else [])
        return to_dict(function, *args, **kwargs)

    return describe


HOOKS = [
    Discovery(
        "langgraph.prebuilt.tool_node", "ToolNode", lambda node: run_by_langchain(node.tools_by_name), optional=True
    ),
    Discovery(
        "langchain.agents.structured_output",
        "OutputToolBinding",
        lambda answer: run_by_langchain([answer.tool.name]),
        optional=True,
    ),
    Discovery(
        "langchain_classic.agents.agent",
        "AgentExecutor",
        lambda executor: run_by_langchain(tool.name for tool in executor.tools),
        optional=True,
    ),
    Discovery(
        "pydantic_ai.toolsets.external",
        "ExternalToolset",
        lambda tools: left_to_program(tool.name for tool in tools.tool_defs),
    ),
    Discovery(
        "agent_framework._tools",
        "FunctionTool",
        lambda tool: left_to_program([tool.name] if tool.declaration_only else []),
    ),
    Patch("agno.tools.function", "Function.to_dict", _noting_external),
]
