"""2.x has sets of tools and a loop that offers them to a model, and no agents."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from xybern.adapters import AgentRun, Discovery, Ending, Found, Guard, Patch, Tool, ToolCall
from xybern.adapters.toolkit.calls import Filter, Resource, map_fields, once_for_each, parameters, plain
from xybern.adapters.toolkit.guards import then_raise_if_ended
from xybern.adapters.toolkit.runs import last_request

_parameters = once_for_each(lambda tool: parameters.of_json_schema(tool.spec.parameters))


def _read_invoke(tools: Any, /, call: Any, **options: Any) -> ToolCall | None:
    tool = tools.get(call.name)
    if tool is None:
        return None
    return ToolCall(
        tool.name,
        _parameters(tool).received(call.arguments),
        describe=partial(_describe, tool),
        validate=partial(_validate, tool, call),
        rebuild=lambda judged: ((tools, replace(call, arguments={k: judged[k] for k in call.arguments})), options),
        context=Resource(tool.handler),
        reshape=_reshape,
        tell=partial(_failure, tool.name),
        ending=_ending,
    )


def _describe(tool: Any) -> Tool:
    return Tool(tool.name, tool.spec.description, plain(tool.spec.parameters))


def _validate(tool: Any, call: Any) -> str | None:
    from xyberos.ai.tools import AISchemaError, validate_payload

    try:
        validate_payload(dict(call.arguments), tool.spec.parameters, location=f"arguments of tool {tool.name!r}")
    except AISchemaError as error:
        return str(error)
    return None


def _failure(name: str, text: str) -> Any:
    from xyberos.ai.tools import ToolResult

    return ToolResult(tool=name, ok=False, error_type="PolicyBlocked", error=text)


def _reshape(result: Any, change: Filter) -> Any:
    return map_fields(result, change, "value", "error")


def _ending(end: Any) -> Ending | None:
    return None if getattr(end, "ok", True) else "failed"


def _read_chat(facade: Any, /, request: Any, **_: Any) -> AgentRun:
    return AgentRun(None, request=lambda: last_request(list(request.messages)))


def _find(tools: Any) -> Iterator[Found]:
    if tools.names:
        yield Found(None, {name: partial(_describe, tools.get(name)) for name in tools.names})


def canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    from xyberos import ai

    async def handler(*_: Any) -> str:
        return body()

    spec = ai.ToolSpec(name=name, description="A canary", parameters={"type": "object"})
    return asyncio.run(ai.ToolSet.of(ai.Tool(spec, handler)).invoke(ai.ToolCall(name, {})))


HOOKS: list[Guard | Patch | Discovery] = [
    Guard("xyberos.ai.tools", "ToolSet.invoke", _read_invoke, subclasses="also"),
    Patch("xyberos.ai.tools", "ToolSet.invoke_all", then_raise_if_ended),
    Guard("xyberos.ai.facade", "AIFacade.chat_with_tools", _read_chat),
    Discovery("xyberos.ai.tools", "ToolSet", _find),
]
