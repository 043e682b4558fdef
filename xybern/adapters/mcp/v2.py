"""These hooks are where 2.x sends and serves a call."""

import inspect
from collections.abc import Mapping
from dataclasses import replace as replace_field
from functools import partial, wraps
from typing import Any

from msgspec.structs import replace

from xybern.adapters import Ending, Function, Guard, Patch, Tool, ToolCall
from xybern.adapters.mcp import calls, results, servers, tickets
from xybern.adapters.toolkit.calls import BoundedCache, addresses
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded
from xybern.adapters.toolkit.runs import SCOPE, Chain, within

_CALL = "tools/call"

_awaiting_input = BoundedCache()  # the scope of each call's last round, by the id that its next round will have


def _is_call(method: str, params: Any) -> bool:
    """A malformed one is the SDK's to reject."""
    return method == _CALL and isinstance(params, Mapping) and isinstance(params.get("name"), str)


def _in_rounds(call: ToolCall, params: Mapping[str, Any]) -> ToolCall:
    """A tool that asks for input is called again with the answer. That is one call, if it did ask."""

    def round_id(state: object) -> str:
        return str(hash((call.through, call.action, repr(params.get("arguments")), repr(state))))

    scope = SCOPE.get()
    goes_on = params.get("inputResponses") is not None or params.get("requestState") is not None
    call.id = round_id(params.get("requestState")) if goes_on else None
    if scope.chain is None:
        earlier = _awaiting_input.get(call.id)
        scope = replace(scope, chain=earlier.chain if earlier else Chain(), session=(earlier or scope).session)
    passed = scope.active_call.points if scope.active_call else []
    passed_before = len(passed)

    def ending(result: Any) -> Ending | None:
        call.id = None
        if results.asks_for_input(result):
            call.id = round_id(result.get("requestState"))
            _awaiting_input.put(call.id, scope)
            del passed[passed_before:]  # an outer layer's call comes this way again
        return results.ending(result)

    call.scope, call.ending = scope, ending
    return call


def _read_send(dispatcher: Any, /, method: str, params: Any, *_: Any, **__: Any) -> ToolCall | None:
    if not _is_call(method, params):
        return None
    owner = _owner_of(_server_behind(dispatcher))
    return _in_rounds(calls.at_client(dispatcher, params["name"], params.get("arguments"), _tell_client, owner), params)


def _server_behind(dispatcher: Any) -> Any:
    """The low-level server, if it is in this process."""
    handle = getattr(getattr(dispatcher, "_peer", None), "_on_request", None)
    if inspect.isfunction(handle):
        return _enclosed_server(handle)
    return servers.reading(getattr(dispatcher, "_write_stream", None))


def _enclosed_server(handle: Any) -> Any:
    cell = dict(zip(handle.__code__.co_freevars, handle.__closure__ or (), strict=True)).get("server")
    return cell and cell.cell_contents


def _tell_client(text: str) -> dict[str, Any]:
    return results.refusal(text) | {"resultType": "complete"}


def _sending(send: Function) -> Function:
    @wraps(send)
    async def send_raw_request(dispatcher: Any, /, method: str, params: Any, *args: Any, **kwargs: Any) -> Any:
        if tickets.serving() and _is_call(method, params):
            with tickets.issued(params["name"]) as ticket:
                return await send(dispatcher, method, tickets.attached(params, ticket), *args, **kwargs)
        result = await send(dispatcher, method, params, *args, **kwargs)
        if method in ("initialize", "server/discover"):
            addresses.note_name(dispatcher, _server_name(result))
        if method == "tools/list" and isinstance(listed := result.get("tools"), list):
            named = (tool for tool in listed if isinstance(tool, dict) and isinstance(tool.get("name"), str))
            tools = (Tool(t["name"], t.get("description"), t.get("inputSchema"), t.get("annotations")) for t in named)
            calls.note_listing(dispatcher, tools)
        return result

    return send_raw_request


def _server_name(result: Mapping[str, Any]) -> object:
    meta = result.get("_meta")
    info = result.get("serverInfo") or (isinstance(meta, Mapping) and meta.get("io.modelcontextprotocol/serverInfo"))
    return info.get("name") if isinstance(info, Mapping) else None


def _read_request(runner: Any, /, dctx: Any, method: str, params: Any) -> ToolCall | None:
    if not _is_call(method, params):
        return None

    def tell(text: str) -> Any:
        return runner._serialize(method, runner.connection.protocol_version, _tell_handler(text))

    call = calls.at_server(_owner_of(runner.server), params["name"], params.get("arguments"), tell)
    call.through, call.server = id(runner.server), runner.server.name
    return _in_rounds(call, params)


def _serving(on_request: Function) -> Function:
    @wraps(on_request)
    async def on_request_in_scope(runner: Any, /, dctx: Any, method: str, params: Any) -> Any:
        if not _is_call(method, params):
            return await on_request(runner, dctx, method, params)
        ticket, meta = None, params.get("_meta")
        if isinstance(meta, Mapping) and tickets.KEY in meta:
            params = {**params, "_meta": dict(meta)}
            ticket = params["_meta"].pop(tickets.KEY)
        web_request = getattr(dctx.message_metadata, "request_context", None)
        with within(tickets.scope_of(ticket, params["name"], web_request)):
            return await on_request(runner, dctx, method, params)

    return on_request_in_scope


def _guarding_handler(get_handler: Function) -> Function:
    """Middleware can change a request on its way from the dispatch to the handler."""

    @wraps(get_handler)
    def get_request_handler(server: Any, /, method: str) -> Any:
        entry = get_handler(server, method)
        if entry is None or method != _CALL:
            return entry
        return replace_field(entry, handler=partial(_run_guarded, entry.handler))

    return get_request_handler


def _owner_of(server: Any) -> Any:
    entry = getattr(server, "_request_handlers", {}).get(_CALL)
    return entry and _owner(entry.handler)


def _owner(handler: Function) -> Any:
    return getattr(getattr(handler, "func", handler), "__self__", None)  # a method, or a partial of one


def _read_handler(handler: Function, ctx: Any, params: Any) -> ToolCall:
    return calls.at_server(_owner(handler), params.name, params.arguments, _tell_handler)


def _tell_handler(text: str) -> Any:
    from mcp.types import CallToolResult

    return CallToolResult.model_validate(results.refusal(text))


async def _run(handler: Function, ctx: Any, params: Any) -> Any:
    return await handler(ctx, params)


_run_guarded = guarded(_run, InterceptionPoint(_read_handler, "mcp"))

# A session's own middleware can change a request too, so clients are guarded beneath it.
_DISPATCHERS = [
    ("mcp.shared.jsonrpc_dispatcher", "JSONRPCDispatcher.send_raw_request"),
    ("mcp.shared.direct_dispatcher", "DirectDispatcher.send_raw_request"),
]
HOOKS: list[Guard | Patch] = [
    *(Patch(*place, _sending) for place in _DISPATCHERS),
    *(Guard(*place, _read_send) for place in _DISPATCHERS),
    Guard("mcp.server.runner", "ServerRunner._on_request", _read_request),
    Patch("mcp.server.runner", "ServerRunner._on_request", _serving),
    Patch("mcp.server.lowlevel.server", "Server.get_request_handler", _guarding_handler),
    Patch("mcp.server.runner", "ServerRunner.__init__", tickets.note_serving),
    Patch("mcp.server.streamable_http_manager", "StreamableHTTPSessionManager.run", tickets.note_serving),
]
