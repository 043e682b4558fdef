"""This covers FastMCP's own tool objects. Its clients and its dispatch are the MCP SDK's."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from msgspec.structs import replace

from xybern.adapters import Adapter, Discovery, Function, Guard, Patch, ToolCall
from xybern.adapters.mcp import calls, find, functions
from xybern.adapters.toolkit.calls import BoundedCache, validators
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded, unwrapping
from xybern.adapters.toolkit.runs import SCOPE, within

_queued = BoundedCache()  # the scope of each background task, by its key


@cache
def _tool_error() -> Any:
    from fastmcp.exceptions import ToolError

    return ToolError


def _mounted_from(tool: Any) -> Any:
    return (tool.__pydantic_private__ or {}).get("_server")


def _read_run(tool: Any, /, arguments: Any, *args: Any, **kwargs: Any) -> ToolCall:
    call = calls.at_tool(tool, arguments, args, kwargs, _tool_error())
    behind = vars(tool).get("parent_tool") or _mounted_from(tool)
    if behind is not None:  # a transformed or a mounted tool
        call.through = id(behind)
    if "forwarding_fn" in vars(tool) and tool.fn is tool.forwarding_fn:
        call.renames = tool.parent_tool.name
    return call


def _read_before_run(tool: Any, /, arguments: Any, *args: Any, **kwargs: Any) -> ToolCall:
    call = _read_run(tool, arguments, *args, **kwargs)
    call.validation = functions.validation_before_run(tool, arguments)
    if "parent_tool" in vars(tool):  # It passes the call on only from its `run`, which comes next.
        call.through = None
    return call


def _guarding_tasks(create_task: Function) -> Function:
    """From 4.0 a background task is queued without its tool object being run, and without passing any mount."""

    async def create(real: Any, arguments: Any, tool: Any, context: Any) -> Any:
        return await create_task(tool, arguments, context)

    create_guarded = guarded(create, InterceptionPoint(_read_before_run, "fastmcp"))

    @wraps(create_task)
    async def create_for_real_tool(tool: Any, arguments: Any, context: Any) -> Any:
        from fastmcp.utilities.versions import VersionSpec

        real = tool
        while (server := _mounted_from(real)) is not None:
            version = VersionSpec(eq=real.version) if real.version else None
            if (inner := await server.get_tool(real._original_name, version)) is None:
                break
            real = inner
        return await create_guarded(real, arguments, tool, context)

    return create_for_real_tool


def _remembering(schedule: Function) -> Function:
    @wraps(schedule)
    async def schedule_and_remember(execution: Any, /, *args: Any, **kwargs: Any) -> Any:
        scope = SCOPE.get().detached()
        if scope.active_call is not None:
            _queued.put(execution.key, replace(scope, active_call=replace(scope.active_call, points=[schedule])))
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

    try:
        from fastmcp import FastMCP  # noqa: F401
    except ImportError:  # only its client is installed, whose calls are the SDK's
        from xybern.adapters import mcp

        assert mcp.ADAPTER.canary is not None
        return mcp.ADAPTER.canary(name, body)
    from fastmcp.tools import Tool

    return asyncio.run(Tool.from_function(body, name=name).run({}))


_SINCE_3: list[Guard | Patch] = [
    Guard("fastmcp.tools", "Tool._run", _read_before_run, subclasses="also"),
    Patch("fastmcp.tools.function_tool", "get_cached_typeadapter", functions.once),
    Patch("fastmcp.server.server", "FastMCP.call_tool", unwrapping),
    Patch("docket.execution", "Execution.schedule", _remembering),
    Patch("docket.worker", "Worker._execute", _in_queuers_scope),
]
ADAPTER = Adapter(
    tested="fastmcp 2.11 to 4.2",
    hooks=[
        Guard(
            "fastmcp.tools",
            "Tool.run",
            _read_run,
            "only",
            wrap=validators.guard_validating("fastmcp.", functions.validation),
        ),
        Discovery("fastmcp.tools", "FunctionTool", find, built_by="FunctionTool.from_function"),
    ],
    canary=_canary,
    by_major={
        2: [Patch("fastmcp.tools.tool", "get_cached_typeadapter", functions.once)],
        3: _SINCE_3,
        4: [*_SINCE_3, Patch("fastmcp_tasks.extension", "create_task", _guarding_tasks)],
    },
)
