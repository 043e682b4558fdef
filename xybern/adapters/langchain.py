"""This covers LangChain's tools, by every way of calling them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any
from weakref import finalize

from msgspec import Struct

from xybern.adapters import Adapter, AgentRun, Discovery, Ending, Found, Guard, Patch, Tool, ToolCall
from xybern.adapters.toolkit.calls import (
    Filter,
    Parameters,
    Resource,
    ToolParameters,
    Validation,
    map_parts,
    map_texts,
    parameters,
    validators,
)
from xybern.adapters.toolkit.runs import GRAPH_PAUSE, graph_ending, last_request, transcripts

_by_schema: dict[int, ToolParameters] = {}  # by the id of each model, for as long as it lives
_NONE: frozenset[str] = frozenset()
_WAYS_IN = ("invoke", "ainvoke", "run", "arun")
_CLASSIC = "langchain_classic.agents.agent"
_EXECUTORS_OWN = {(_CLASSIC, "_Exception"), ("langchain_classic.agents.tools", "invalid_tool")}  # they only word errors


def transfer_target(tool: Any) -> str | None:
    """This is how the supervisor and swarm libraries mark their transfer tools."""
    return tool.metadata.get("__handoff_destination") if tool.metadata else None


def describe(tool: Any) -> Tool:
    schema = tool.tool_call_schema
    if not isinstance(schema, dict):
        schema = schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema.schema()
    return Tool(tool.name, tool.description, schema)


def thread_of(config: Mapping[str, Any] | None) -> str | None:
    thread = (config.get("configurable") or config).get("thread_id") if config else None
    return None if thread is None else str(thread)


def _graphs_messages(config: Any) -> Any:
    """A graph gives each of its nodes a function that reads its state, earlier turns included."""
    read = (config.get("configurable") or {}).get("__pregel_read") if config else None
    try:
        return transcripts.of_chat(read and read("messages", False))
    except KeyError:  # Its state has no messages.
        return ()


def ending(end: Any) -> Ending | None:
    if not isinstance(end, Exception):
        return "failed" if type(end).__name__ == "ToolMessage" and end.status == "error" else None
    return graph_ending(end)


class _Invocation(Struct):
    """This is one call of a tool, and what the gate may come to ask about it."""

    tool: Any
    given: Any
    call_id: str | None
    args: tuple[Any, ...]  # the patched method's other parameters
    kwargs: dict[str, Any]
    request: dict[str, Any] | None = None  # the model's, if the method was given that and not only its arguments

    def read(self, config: Any) -> ToolCall:
        tool, given = self.tool, self.given
        declared = _parameters(tool)
        if declared.takes_any_key and isinstance(given, dict) and len(given) == 1:
            given = {declared.first: next(iter(given.values()))}
        return ToolCall(
            tool.name,
            declared.received(given, not _reads_raw_input(tool.__class__)),
            target=transfer_target(tool),
            context=Resource(tool, vars(tool).get("func") or vars(tool).get("coroutine")),
            describe=self.describe,
            validate=self.validate,
            rebuild=self.rebuild,
            reshape=_reshape,
            id=self.call_id,
            conversation=thread_of(config),
            messages=partial(_graphs_messages, config),
            tell=None if self.call_id is None else self.tell,
            pause=GRAPH_PAUSE.get(),
            ending=ending,
        )

    def describe(self) -> Tool:
        return describe(self.tool)

    def validate(self) -> Exception | str | None:
        from langchain_core.tools.base import _handle_validation_error

        try:
            self.tool._parse_input(dict(self.given) if isinstance(self.given, dict) else self.given, self.call_id)
        except Exception as error:
            if type(error).__name__ == "ValidationError" and not _reads_raw_input(self.tool.__class__):
                flag = self.tool.handle_validation_error
                return _handle_validation_error(error, flag=flag) if flag else error
        return None

    def rebuild(self, judged: Any) -> Parameters:
        given = _parameters(self.tool).given(judged, self.given)
        return (self.tool, {**self.request, "args": given} if self.request else given, *self.args), self.kwargs

    def tell(self, text: str) -> Any:
        from langchain_core.messages import ToolMessage

        return ToolMessage(text, tool_call_id=self.call_id, name=self.tool.name, status="error")


def _read_run(tool: Any, /, tool_input: Any = None, *args: Any, **kwargs: Any) -> ToolCall:
    call = _Invocation(tool, tool_input, kwargs.get("tool_call_id"), args, kwargs).read(kwargs.get("config"))
    if "color" in kwargs and call.tell is None:  # only the classic AgentExecutor passes this, and it reads text
        call.tell = str
        call.delegates = (type(tool).__module__, tool.name) in _EXECUTORS_OWN
    return call


def _read_invoke(tool: Any, /, input: Any = None, config: Any = None, **kwargs: Any) -> ToolCall:
    """This is only for overrides, which may never reach `run`."""
    if isinstance(input, dict) and input.get("type") == "tool_call":
        return _Invocation(tool, input["args"], input["id"], (config,), kwargs, input).read(config)
    return _Invocation(tool, input, None, (config,), kwargs).read(config)


def _read_ainvoke(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall | None:
    """LangChain's own goes on to `arun`, unless it moves to a thread, which a held call should not take up."""
    if getattr(tool, "coroutine", None) and not _reads_raw_input(tool.__class__):
        return None
    return _read_invoke(tool, *args, **kwargs)


def _read_executor(executor: Any, /, input: Any, config: Any = None, **_: Any) -> AgentRun:
    request = partial(last_request, input.get("input") if isinstance(input, Mapping) else input)
    return AgentRun(executor.name, request=request, conversation=thread_of(config), ending=graph_ending)


def _find_in_executor(executor: Any) -> list[Found]:
    return [Found(executor.name, {tool.name: partial(describe, tool) for tool in executor.tools})]


def _validation(tool: Any, given: Any, call_id: str | None) -> Validation | None:
    declared = _parameters(tool)
    if not (declared.converts(given) and isinstance(tool.args_schema, type)) and not _parses_input(tool.__class__):
        return None
    return Validation(tool, given, partial(_parsed, tool, given, call_id), partial(_as_parsed, declared, given))


def _parsed(tool: Any, given: Any, call_id: str | None) -> Any:
    return tool._to_args_and_kwargs(dict(given) if isinstance(given, dict) else given, call_id)


def _as_parsed(declared: ToolParameters, given: Any, parsed: Parameters) -> Any:
    return declared.bound(*parsed) if parsed[0] else declared.validated(parsed[1], given)


def _validation_in_run(tool: Any, /, tool_input: Any = None, *_: Any, **kwargs: Any) -> Validation | None:
    return _validation(tool, tool_input, kwargs.get("tool_call_id"))


def _validation_in_ainvoke(tool: Any, /, input: Any = None, *_: Any, **__: Any) -> Validation | None:
    if _overrides(tool.__class__, _WAYS_IN):
        return None
    asked = isinstance(input, dict) and input.get("type") == "tool_call"
    validation = _validation(tool, input["args"], input["id"]) if asked else _validation(tool, input, None)
    if validation is not None:
        validation.in_thread = not getattr(tool, "coroutine", None)
    return validation


@lru_cache(maxsize=1024)
def _reads_raw_input(kind: type) -> bool:
    return _overrides(kind, _WAYS_IN) or _parses_input(kind)


@lru_cache(maxsize=1024)
def _parses_input(kind: type) -> bool:
    return _overrides(kind, ("_parse_input", "_to_args_and_kwargs"))


@lru_cache(maxsize=1024)
def _overrides(kind: type, ways: tuple[str, ...]) -> bool:
    own = (vars(base) for base in kind.__mro__ if not base.__module__.startswith("langchain_core."))
    return any(way in names for names in own for way in ways)


def _parameters(tool: Any) -> ToolParameters:
    schema, injected = tool.args_schema, getattr(tool, "_injected_args_keys", _NONE)
    known = _by_schema.get(id(schema))
    if known is not None and injected <= known.injected:
        return known
    if isinstance(schema, dict):
        return parameters.of_json_schema(schema, injected)
    if schema is not None:
        return _of_schema(schema, injected)
    if type(tool).__module__ == "langchain_core.tools.simple":  # a plain Tool
        return ToolParameters(parameters.of_function(tool.func or tool.coroutine).declared[:1], takes_any_key=True)
    return _of_class(tool.__class__, injected)


def _of_schema(schema: Any, injected: frozenset[str]) -> ToolParameters:
    from langchain_core.tools.base import _is_injected_arg_type, get_all_basemodel_annotations

    marked = {name for name, kind in get_all_basemodel_annotations(schema).items() if _is_injected_arg_type(kind)}
    found = parameters.of_model(schema, marked | injected)
    if id(schema) not in _by_schema:
        finalize(schema, _by_schema.pop, id(schema), None).atexit = False
    _by_schema[id(schema)] = found
    return found


@lru_cache(maxsize=1024)
def _of_class(kind: Any, injected: frozenset[str]) -> ToolParameters:
    return parameters.of_function(kind._run, {*injected, "self", "run_manager"})


def _reshape(result: Any, change: Filter) -> Any:
    """Of a message, the model reads only the content; of a command, only the tool's messages in it."""
    kind = type(result).__name__
    if kind == "ToolMessage":
        content = map_texts(result.content, change)
        return result if content is result.content else result.model_copy(update={"content": content})
    if kind == "Command":
        update = result.update
        if not isinstance(update, dict) or not isinstance(update.get("messages"), list):
            return result
        messages = map_parts(update["messages"], change, _reshape_if_the_tools)
        return result if messages is update["messages"] else replace(result, update=update | {"messages": messages})
    if isinstance(result, list) and any(type(part).__name__ in ("ToolMessage", "Command") for part in result):
        return map_parts(result, change, _reshape)
    return map_texts(result, change)


def _reshape_if_the_tools(message: Any, change: Filter) -> Any:
    return _reshape(message, change) if hasattr(message, "tool_call_id") else message


def _canary(name: str, body: Callable[[], str]) -> object:
    from langchain_core.tools import StructuredTool

    return StructuredTool.from_function(body, name=name, description="A canary").invoke({})


_TOOLS = "langchain_core.tools.base"
_guard_run = validators.guard_validating("langchain_core.", _validation_in_run)
_guard_ainvoke = validators.guard_validating("langchain_core.", _validation_in_ainvoke)
ADAPTER = Adapter(
    tested="langchain-core 1.0 to 1.9",
    hooks=[
        Guard(_TOOLS, "BaseTool.run", _read_run, subclasses="also", wrap=_guard_run),
        Guard(_TOOLS, "BaseTool.arun", _read_run, subclasses="also", wrap=_guard_run),
        Guard(_TOOLS, "BaseTool.invoke", _read_invoke, subclasses="only"),
        Guard(_TOOLS, "BaseTool.ainvoke", _read_ainvoke, subclasses="only", wrap=_guard_ainvoke),
        Patch(_TOOLS, "BaseTool._to_args_and_kwargs", validators.once, subclasses="also"),
        *(
            Guard(_CLASSIC, f"AgentExecutor.{way}", _read_executor)
            for way in ("invoke", "ainvoke", "stream", "astream")
        ),
        Discovery(_CLASSIC, "AgentExecutor", _find_in_executor),
    ],
    canary=_canary,
)
