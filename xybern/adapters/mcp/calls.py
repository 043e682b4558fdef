"""This reads a call at the three places that see it: a client, a server, and the tool object behind the server."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from xybern.adapters import Ending, Tool, ToolCall
from xybern.adapters.mcp import functions, results
from xybern.adapters.toolkit.calls import (
    Resource,
    Validation,
    addresses,
    fields_of,
    once_for_each,
    parameters,
    rejection,
    validators,
)
from xybern.adapters.toolkit.runs import SCOPE

Tell = Callable[[str], Any]

_ROUND = "round"

_listed: WeakKeyDictionary[object, dict[str, Tool]] = WeakKeyDictionary()  # by client
_declared = once_for_each(parameters.of_model)
_parameters = once_for_each(lambda tool: parameters.of_json_schema(tool.parameters))


def note_listing(client: object, tools: Iterable[Tool]) -> None:
    _listed.setdefault(client, {}).update({tool.name: tool for tool in tools})


def describe(tool: Any) -> Tool:
    return Tool(tool.name, tool.description, tool.parameters, hints_of(tool))


def hints_of(tool: Any) -> dict[str, Any] | None:
    annotations = getattr(tool, "annotations", None)
    return annotations.model_dump(by_alias=True, exclude_none=True) if annotations else None


def at_client(client: object, name: str, given: Any, tell: Tell, owner: Any) -> ToolCall:
    """The defaults are those that the server has listed, if it has been asked. `owner` is one in this process."""
    listed, tool = _listed.get(client, {}).get(name), _tool_of(owner, name)
    return ToolCall(
        name,
        parameters.of_json_schema(listed.schema if listed else None).received(given or {}),
        validation=_validation_behind(owner, tool, given),
        context={"server": addresses.of_client(client)} if tool is None else _context(tool),
        server=addresses.name_of(client) or getattr(owner, "name", ""),
        describe=None if listed is None else lambda: listed,
        reshape=results.reshape_message,
        through=id(client),
        tell=tell,
        ending=results.ending,
    )


def at_server(owner: Any, name: str, given: Any, tell: Tell) -> ToolCall:
    """`owner` is the high-level server, if there is one."""
    tool = _tool_of(owner, name)
    call = ToolCall(name, given or {}, reshape=results.reshape_message, tell=tell, must_tell=True)
    if tool is not None:
        call.arguments, call.describe = _received(tool, given), partial(describe, tool)
        call.context = _context(tool)
        call.validate, call.validation = partial(_rejection, tool, given), _validation_behind(owner, tool, given)
    return _following_rounds(call)


def at_tool(tool: Any, given: Any, args: tuple[Any, ...], kwargs: dict[str, Any], error: type[Exception]) -> ToolCall:
    """`error` is the kind whose text the tool's server shows to its client."""
    call = ToolCall(
        tool.name,
        _received(tool, given),
        describe=partial(describe, tool),
        validate=lambda: error(text) if (text := _rejection(tool, given)) else None,
        rebuild=lambda judged: ((tool, {name: judged[name] for name in given or ()}, *args), kwargs),
        context=_context(tool),
        reshape=results.reshape,
    )
    active_call = SCOPE.get().active_call
    if active_call is not None and active_call.points and active_call.call.must_tell:  # a server's client is waiting
        call.tell, call.must_tell = partial(_raise, error), True
    return _following_rounds(call)


def _context(tool: Any) -> Resource:
    return Resource(vars(tool).get("fn", tool))


def validation(tool: Any, /, arguments: Any, *_: Any, **__: Any) -> Validation | None:
    """This is for the `run` of the SDK's own tool."""
    metadata = tool.fn_metadata
    if not _declared(metadata.arg_model).converts(arguments):
        return None
    return validators.by_model(metadata.arg_model, metadata.pre_parse_json(arguments), _as_passed)


def _as_passed(made: Any) -> dict[str, Any]:
    """The SDK renames a parameter that would hide one of a model's own attributes."""
    fields = type(made).model_fields
    return {fields[name].alias or name: value for name, value in fields_of(made).items()}


def _validation_behind(owner: Any, tool: Any, given: Any) -> Validation | None:
    """A layer in front of the tool is known to reach its validators only if the tool's `run` is the library's."""
    module = type(tool).run.__module__ if tool is not None else ""
    if module.startswith("mcp."):
        found = validation(tool, given or {})
    elif module.startswith("fastmcp."):
        found = functions.validation_before_run(tool, given or {})
    else:
        return None
    if found is not None:
        layers = [getattr(layer, "__module__", "") for layer in getattr(owner, "middleware", ())]
        is_plain = all(layer.startswith(("mcp.", "fastmcp.server.middleware.dereference")) for layer in layers)
        found.certain &= is_plain and not getattr(owner, "strict_input_validation", False)
    return found


def _following_rounds(call: ToolCall) -> ToolCall:
    """A call that was decided here, under another name than on the wire, goes on when the one on the wire does."""
    active_call = SCOPE.get().active_call
    if active_call is not None and active_call.call.must_tell and active_call.call.id is not None:
        call.id = _ROUND

    def ending(result: Any) -> Ending | None:
        call.id = _ROUND if results.asks_for_input(result) else None
        return results.ending(result)

    call.ending = ending
    return call


def _raise(error: type[Exception], text: str) -> None:
    raise error(text)


def _tool_of(owner: Any, name: str) -> Any:
    """This runs none of the program's code. Where that is needed, the tool object has its say further in."""
    if (manager := getattr(owner, "_tool_manager", None)) is not None:
        return None if getattr(manager, "transformations", None) else getattr(manager, "_tools", {}).get(name)
    if (provider := getattr(owner, "_local_provider", None)) is not None and not getattr(owner, "_transforms", None):
        return getattr(provider, "_components", {}).get(f"tool:{name}@")
    return None


def _received(tool: Any, given: Any) -> Any:
    if isinstance(given, dict) and (metadata := vars(tool).get("fn_metadata")) is not None:
        given = metadata.pre_parse_json(given)  # the SDK reads '["a"]' as a list
    return _parameters(tool).received(given or {})


def _rejection(tool: Any, given: Any) -> str | None:
    if (metadata := vars(tool).get("fn_metadata")) is None:
        return None
    parsed = metadata.pre_parse_json(given or {})
    return rejection(metadata.arg_model.model_validate, parsed, f"Error executing tool {tool.name}: ")
