"""FastMCP's own tool objects. Its clients and its dispatch are the MCP SDK's."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from msgspec.structs import replace

from xybern.adapters import Adapter, Discovery, Guard, Patch, ToolCall
from xybern.adapters.contract import Function
from xybern.adapters.mcp import calls, find
from xybern.gate.context import SCOPE, within
from xybern.gate.repeats import Recent

_queued = Recent()  # the scope of each background task, by its key


@cache
def _tool_error() -> Any:
    from fastmcp.exceptions import ToolError

    return ToolError


def _read_run(tool: Any, /, arguments: Any, *args: Any, **kwargs: Any) -> ToolCall:
    call = calls.at_tool(tool, arguments, args, kwargs, _tool_error())
    behind = vars(tool).get("parent_tool") or (tool.__pydantic_private__ or {}).get("_server")
    if behind is not None:  # a transformed or a mounted tool
        call.through = id(behind)
    return call


def _read_task(component: Any, docket: Any, /, arguments: Any, **_: Any) -> ToolCall | None:
    """A background task runs its tool's function directly, so the last place to decide is where it is queued."""
    if not component.key.startswith("tool:"):
        return None
    call = calls.at_tool(component, arguments, (), {}, _tool_error())
    call.rebuild, call.reshape = None, lambda execution, change: execution
    call.id, call.ending = None, lambda end: None if isinstance(end, Exception) else "paused"
    return call


def _remembering(schedule: Function) -> Function:
    @wraps(schedule)
    async def schedule_and_remember(execution: Any, /, *args: Any, **kwargs: Any) -> Any:
        scope = SCOPE.get()
        if scope.frame is not None:
            _queued.keep(execution.key, replace(scope, frame=replace(scope.frame, sites=[schedule])))
        return await schedule(execution, *args, **kwargs)

    return schedule_and_remember


def _in_queuers_scope(execute: Function) -> Function:
    """A worker in this process goes on with the call that queued the task, under the same grants."""

    @wraps(execute)
    async def execute_in_scope(worker: Any, /, execution: Any, *args: Any, **kwargs: Any) -> Any:
        with within(_queued.pop(execution.key, None) or SCOPE.get()):
            return await execute(worker, execution, *args, **kwargs)

    return execute_in_scope


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    from fastmcp.tools import Tool

    return asyncio.run(Tool.from_function(body, name=name).run({}))


_TASKS: list[Guard | Patch] = [
    Guard("fastmcp.tools", "Tool._run", _read_run, subclasses="also"),
    Patch("docket.execution", "Execution.schedule", _remembering),
    Patch("docket.worker", "Worker._execute", _in_queuers_scope),
]
ADAPTER = Adapter(
    tested="fastmcp 2.11 to 4.2",
    hooks=[
        Guard("fastmcp.tools", "Tool.run", _read_run, subclasses="only"),
        Discovery("fastmcp.tools", "FunctionTool", find, built_by="FunctionTool.from_function"),
    ],
    canary=_canary,
    by_major={2: [], 3: _TASKS, 4: [*_TASKS, Guard("fastmcp_tasks.creation", "add_component_to_docket", _read_task)]},
)
