"""Native functions are judged after the kernel's filters. A prompt function only asks a model, and is no action."""

from contextvars import ContextVar
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

from xybern.adapters import Function, Guard, Patch, Tool, ToolCall
from xybern.adapters.toolkit.calls import Filter, Resource, Validation, map_fields, map_texts, validators
from xybern.adapters.toolkit.guards import InterceptionPoint, unwrapping
from xybern.adapters.toolkit.runs import transcripts
from xybern.exceptions import PolicyBlocked

REFUSED = "xybern_refused"  # in the metadata of a result that is a refusal

_INJECTED = ("kernel", "service", "execution_settings", "arguments")
_PLUMBING = ("_as_kernel_function", "_complete_task")


class _Asked:
    """The kernel makes text of any exception in a model's call, so this carries a refusal out."""

    def __init__(self, function: Any, history: Any) -> None:
        self.function = function
        self.history = history
        self.refusal: PolicyBlocked | None = None


_asked: ContextVar[_Asked | None] = ContextVar("xybern_asked", default=None)


def name_of(function: Any) -> str:
    """An MCP tool's name on its server, which the kernel may have had to change."""
    return _bound_to(function, "call_tool") or str(function.name)


def is_plumbing(function: Any) -> bool:
    method: Any = getattr(function, "method", None)
    return getattr(method, "__name__", None) in _PLUMBING and method.__module__.startswith("semantic_kernel.")


def describe(function: Any) -> Tool:
    offered = [parameter for parameter in function.parameters if parameter.name not in _INJECTED]
    schema = {
        "type": "object",
        "properties": {parameter.name: parameter.schema_data or {} for parameter in offered},
        "required": [parameter.name for parameter in offered if parameter.is_required],
    }
    return Tool(function.name, function.description, schema)


def _bound_to(function: Any, name: str) -> str | None:
    """The kernel makes some functions by binding a name to a method of its own."""
    method = getattr(function, "method", None)
    if type(method) is partial and method.args and getattr(method.func, "__name__", None) == name:
        return str(method.args[0]) if method.func.__module__.startswith("semantic_kernel.") else None
    return None


def _read(function: Any, given: Any) -> ToolCall:
    """`given` also holds whatever else is about in the kernel, which a method sees only if it asks for all of it."""
    arguments = {} if hasattr(function, "method") else dict(given)
    for parameter in function.parameters:
        if parameter.name == "arguments":
            arguments.update(given)
        elif parameter.name in _INJECTED:
            continue
        elif parameter.name in given:
            arguments[parameter.name] = given[parameter.name]
        elif parameter.default_value is not None:
            arguments[parameter.name] = parameter.default_value
    return ToolCall(
        name_of(function),
        arguments,
        target=_bound_to(function, "_handoff_to_agent"),
        delegates=is_plumbing(function),
        describe=partial(describe, function),
        context=Resource(getattr(function, "method", function)),
        reshape=_reshape,
    )


def _read_context(function: Any, /, context: Any) -> ToolCall | None:
    if function.is_prompt:
        return None

    def rebuild(judged: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        context.arguments = type(context.arguments)(
            context.arguments.execution_settings, **{**context.arguments, **judged}
        )
        return (function, context), {}

    call, asked = _read(function, context.arguments), _asked.get()
    call.rebuild = rebuild
    if hasattr(function, "gather_function_parameters"):
        call.validate = partial(_validate, function, context)
    if asked is not None and asked.function is function:
        call.tell = partial(_refusal, function)
        call.messages = lambda: transcripts.of_semantic_kernel(asked.history or ())
    return call


def _read_stream(
    function: Any, /, kernel: Any, arguments: Any = None, metadata: Any = None, **kwargs: Any
) -> ToolCall | None:
    """A streaming function's body runs here, after `_invoke_internal_stream` has returned its generator."""
    if function.is_prompt:
        return None
    call = _read(function, kwargs if arguments is None else arguments)
    is_own = type(function).__module__.startswith("semantic_kernel.") and hasattr(function, "stream_method")
    call.validation = _validation(function, call.arguments, None) if is_own else None
    if call.validation is not None:
        call.validation.certain = not kernel.function_invocation_filters
    return call


def _validation_in_context(function: Any, /, context: Any) -> Validation | None:
    return _validation(function, _read(function, context.arguments).arguments, context)


_guard_method = validators.guard_validating(
    "semantic_kernel.functions.kernel_function_from_method", _validation_in_context
)


def _validation(function: Any, given: dict[str, Any], context: Any) -> Validation | None:
    """The kernel calls each parameter's class on its value, which makes True of "no"."""
    kinds = {each.name: each.type_object for each in function.parameters if each.name not in _INJECTED}
    if all(kinds.get(name) in (None, type(value)) for name, value in given.items()):
        return None
    if context is None:
        if len(kinds) < len(function.parameters):  # what the kernel injects is not there yet
            return None
        context = SimpleNamespace(arguments=given)

    def read(made: dict[str, Any]) -> dict[str, Any]:
        return given | {name: value for name, value in made.items() if name not in _INJECTED}

    return Validation(function, given, partial(function.gather_function_parameters, context), read)


def _validate(function: Any, context: Any) -> Exception | str | None:
    from semantic_kernel.exceptions import FunctionExecutionException

    try:
        function.gather_function_parameters(context)
    except FunctionExecutionException as error:
        return error  # type: ignore[no-any-return]
    return None


def _refusal(function: Any, text: str) -> Any:
    from semantic_kernel.functions import FunctionResult

    return FunctionResult(function=function.metadata, value=text, metadata={REFUSED: True})


def _reshape(result: Any, change: Filter) -> Any:
    is_wrapped = type(result).__name__ == "FunctionResult"
    return map_fields(result, change, "value") if is_wrapped else map_texts(result, change)


def _governing(invoke: Function) -> Function:
    """The kernel leaves a result in the context, and the gate needs it returned."""

    @wraps(invoke)
    async def result_of(function: Any, context: Any) -> Any:
        await invoke(function, context)
        return context.result

    result_if_allowed = _guard_method(result_of, InterceptionPoint(_read_context, "semantic-kernel"))

    @wraps(invoke)
    async def invoke_governed(function: Any, context: Any) -> None:
        try:
            context.result = await result_if_allowed(function, context)
        except PolicyBlocked as refusal:
            if (asked := _asked.get()) is not None and asked.function is function:
                asked.refusal = refusal
            raise

    return invoke_governed


def _noting_the_request(handle: Function) -> Function:
    @wraps(handle)
    async def handle_request(kernel: Any, context: Any) -> None:
        asked = _Asked(context.function, context.chat_history)
        token = _asked.set(asked)
        try:
            await handle(kernel, context)
        finally:
            _asked.reset(token)
        if asked.refusal is not None:
            raise asked.refusal

    return handle_request


_FUNCTION, _KERNEL = "semantic_kernel.functions.kernel_function", "semantic_kernel.kernel"
HOOKS: list[Guard | Patch] = [
    Patch(_FUNCTION, "KernelFunction._invoke_internal", _governing, subclasses="only"),
    Guard(_FUNCTION, "KernelFunction.invoke_stream", _read_stream, subclasses="also"),
    Guard(_FUNCTION, "KernelFunction._invoke_internal_stream", _read_context, subclasses="only", wrap=_guard_method),
    Patch(f"{_FUNCTION}_from_method", "KernelFunctionFromMethod.gather_function_parameters", validators.once, "also"),
    Patch(_KERNEL, "Kernel._inner_auto_function_invoke_handler", _noting_the_request),
    Patch(_KERNEL, "Kernel.invoke", unwrapping),
]
