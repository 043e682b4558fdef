"""These hooks are where 1.x sends and serves a call."""

import inspect
from functools import partial, wraps
from typing import Any

from xybern.adapters import Function, Guard, Patch, Tool, ToolCall
from xybern.adapters.mcp import calls, results, servers, tickets
from xybern.adapters.toolkit.calls import addresses
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded
from xybern.adapters.toolkit.runs import within


def _is_call(message: Any) -> bool:
    return getattr(message, "method", None) == "tools/call"


def _with_params(request: Any, **changes: Any) -> Any:
    if hasattr(request, "root"):
        return request.model_copy(update={"root": _with_params(request.root, **changes)})
    return request.model_copy(update={"params": request.params.model_copy(update=changes)})


def _params(message: Any) -> dict[str, Any]:
    """A hand-built request may hold them in a plain dict."""
    return message.params if isinstance(message.params, dict) else vars(message.params)


def _read_send(session: Any, /, request: Any, result_type: Any, *args: Any, **kwargs: Any) -> ToolCall | None:
    message = getattr(request, "root", request)
    if not _is_call(message):
        return None
    params = _params(message)
    owner = _owner_of(servers.reading(session._write_stream))
    call = calls.at_client(session, params["name"], params.get("arguments"), partial(_tell_client, result_type), owner)

    def rebuild(judged: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        arguments = {name: judged[name] for name in params.get("arguments") or ()}
        return (session, _with_params(request, arguments=arguments), result_type, *args), kwargs

    call.rebuild = rebuild
    return call


def _tell_client(result_type: Any, text: str) -> Any:
    from mcp import McpError, types

    if "content" not in result_type.model_fields:  # it asked for a task, and there is none to give
        raise McpError(types.ErrorData(code=types.INVALID_REQUEST, message=text))
    return result_type.model_validate(results.refusal(text))


def _sending(send: Function) -> Function:
    @wraps(send)
    async def send_request(session: Any, /, request: Any, *args: Any, **kwargs: Any) -> Any:
        from mcp import types

        message = getattr(request, "root", request)
        if tickets.serving() and isinstance(message, types.CallToolRequest):
            with tickets.issued(message.params.name) as ticket:
                meta = (message.params.meta or types.RequestParams.Meta()).model_copy(update={tickets.KEY: ticket})
                return await send(session, _with_params(request, meta=meta), *args, **kwargs)
        result = await send(session, request, *args, **kwargs)
        if isinstance(result, types.InitializeResult):
            addresses.note_name(session, result.serverInfo.name)
        if isinstance(result, types.ListToolsResult):
            listed = (Tool(t.name, t.description, t.inputSchema, calls.hints_of(t)) for t in result.tools)
            calls.note_listing(session, listed)
        return result

    return send_request


def _serving(handle: Function) -> Function:
    @wraps(handle)
    async def handle_request(server: Any, /, message: Any, req: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_call(req):
            return await handle(server, message, req, *args, **kwargs)
        _guard_handler(server)
        meta = req.params.meta
        ticket = meta and meta.model_extra.pop(tickets.KEY, None)
        if ticket is not None:
            meta.model_fields_set.discard(tickets.KEY)
            if not meta.model_fields_set:
                req.params.meta = message.request_meta = None
                req.params.model_fields_set.discard("meta")
        web_request = getattr(getattr(message, "message_metadata", None), "request_context", None)
        with within(tickets.scope_of(ticket, req.params.name, web_request)):
            return await handle(server, message, req, *args, **kwargs)

    return handle_request


def _registering(call_tool: Function) -> Function:
    """So that a program which calls the handler itself is governed too."""

    @wraps(call_tool)
    def guarded_call_tool(server: Any, /, *args: Any, **kwargs: Any) -> Function:
        register = call_tool(server, *args, **kwargs)

        @wraps(register)
        def decorator(func: Function) -> Any:
            registered = register(func)
            _guard_handler(server)
            return registered

        return decorator

    return guarded_call_tool


def _guard_handler(server: Any) -> None:
    """This guards the handler. The dispatch round it has no result to mask, and an error there kills the server."""
    from mcp.types import CallToolRequest

    handler = server.request_handlers.get(CallToolRequest)
    if handler is not None and getattr(handler, "func", None) is not _run_guarded:
        server.request_handlers[CallToolRequest] = partial(_run_guarded, handler, _owner(handler), server.name)


def _owner_of(server: Any) -> Any:
    from mcp.types import CallToolRequest

    handler = server and server.request_handlers.get(CallToolRequest)
    return handler.args[1] if getattr(handler, "func", None) is _run_guarded else _owner(handler)


def _owner(handler: Function) -> Any:
    """The high-level server, whose method the SDK's decorator has enclosed."""
    try:
        return inspect.getclosurevars(handler).nonlocals["func"].__self__
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def _read_handler(handler: Function, owner: Any, name: str, req: Any) -> ToolCall:
    from mcp import types

    def tell(text: str) -> Any:
        return types.ServerResult(types.CallToolResult.model_validate(results.refusal(text)))

    call = calls.at_server(owner, req.params.name, req.params.arguments, tell)
    call.through, call.server = id(handler), name
    return call


async def _run(handler: Function, owner: Any, name: str, req: Any) -> Any:
    return await handler(req)


_run_guarded = guarded(_run, InterceptionPoint(_read_handler, "mcp"))

HOOKS: list[Guard | Patch] = [
    Patch("mcp.client.session", "ClientSession.send_request", _sending),
    Guard("mcp.client.session", "ClientSession.send_request", _read_send),
    Patch("mcp.server.lowlevel.server", "Server._handle_request", _serving),
    Patch("mcp.server.lowlevel.server", "Server.call_tool", _registering),
    Patch("mcp.server.session", "ServerSession.__init__", tickets.note_serving),
]
