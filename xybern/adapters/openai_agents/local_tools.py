"""Custom, shell, patch and computer tools, each of which the SDK runs in a way of its own.

The SDK may first pause for its own approval, so the gate goes round the application's handler, on a copy of the tool.
Only the SDK sees the copy: the application's hooks are given the tool itself.
"""

import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any, cast

from xybern.adapters import Function, Guard, Patch, ToolCall
from xybern.adapters.openai_agents.tools import NAME, describe
from xybern.adapters.toolkit.calls import Resource, Unsure, parameters
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded
from xybern.exceptions import PolicyBlocked

_ORIGINAL = "_xybern_original"


class _LocalUse:
    """This is one call of a tool by an agent."""

    def __init__(self, agent: Any, tool: Any) -> None:
        self.agent = agent
        self.own = tool
        self.tool = copy(tool)
        self.refusal: PolicyBlocked | None = None
        setattr(self.tool, _ORIGINAL, tool)
        if getattr(tool, "custom_data_extractor", None) is not None:
            self.tool.custom_data_extractor = lambda context: tool.custom_data_extractor(replace(context, tool=tool))

    def governed(
        self, handler: Function, arguments: Function, tell: Callable[[str], Any], context: Mapping[str, object]
    ) -> Function:
        def read(*args: Any) -> ToolCall:
            tool = self.tool
            return ToolCall(
                tool.name,
                arguments(*args),
                agent=self.agent.name,
                describe=partial(describe, tool),
                tell=tell,
                context=context,
            )

        async def handle(*args: Any) -> Any:
            try:
                return await _handle_if_allowed(read, handler, *args)
            except PolicyBlocked as refusal:
                self.refusal = refusal
                raise

        return handle


async def _handle(read: Function, handler: Function, *args: Any) -> Any:
    result = handler(*args)
    return await result if inspect.isawaitable(result) else result


_handle_if_allowed = guarded(_handle, InterceptionPoint(lambda read, _, *args: read(*args), NAME))


def _governing(field: str, adapt: Callable[[_LocalUse], None], execute: Function) -> Function:
    """`field` is where a call keeps its tool, and `adapt` puts the gate in front of the tool's handlers."""

    @wraps(execute)
    async def execute_governed(cls: type, *, agent: Any, call: Any, **options: Any) -> Any:
        call, use = copy(call), _LocalUse(agent, getattr(call, field))
        adapt(use)
        setattr(call, field, use.tool)
        output = await execute(cls, agent=agent, call=call, **options)
        if use.refusal is not None:  # the SDK has made text of it
            raise use.refusal
        return output

    return execute_governed


def _given_the_original(hook: Function) -> Function:
    @wraps(hook)
    async def with_original(*args: Any, **kwargs: Any) -> Any:
        return await hook(*(getattr(each, "__dict__", {}).get(_ORIGINAL, each) for each in args), **kwargs)

    return with_original


def _custom(use: _LocalUse) -> None:
    """Its text is always `input`. If that is a JSON object, rules can name its keys as well."""

    def arguments(_: Any, text: str) -> dict[str, Any]:
        return parameters.from_json(text) | {"input": text}

    use.tool.on_invoke_tool = use.governed(
        lambda *args: use.own.on_invoke_tool(*args), arguments, str, Resource(use.own, use.own.on_invoke_tool)
    )


def _shell(use: _LocalUse) -> None:
    def tell(text: str) -> Any:
        from agents import ShellCallOutcome, ShellCommandOutput, ShellResult

        return ShellResult([ShellCommandOutput(stderr=text, outcome=ShellCallOutcome("exit", 1))])

    if use.tool.executor is not None:
        _govern_executor(use, tell)


def _local_shell(use: _LocalUse) -> None:
    _govern_executor(use, str)


def _govern_executor(use: _LocalUse, tell: Callable[[str], Any]) -> None:
    def execute(request: Any) -> Any:
        return use.own.executor(request)

    use.tool.executor = use.governed(
        execute, lambda request: _given(request.data.action), tell, _somewhere(use.own.executor)
    )


def _patch(use: _LocalUse) -> None:
    """Each file is an action of its own."""

    def edit(operation: Any) -> Any:
        return getattr(use.own.editor, operation.type)(operation)

    governed = use.governed(edit, _given, lambda text: {"status": "failed", "output": text}, _somewhere(use.own.editor))
    use.tool.editor = SimpleNamespace(create_file=governed, update_file=governed, delete_file=governed)


def _somewhere(handler: object) -> Mapping[str, object]:
    """An editor or a shell has a workspace of the application's choosing, which need not be the working folder."""
    return ChainMap(cast(Any, Resource(handler)), {"folder": Unsure()})


def _given(request: Any) -> dict[str, Any]:
    fields = (
        request.model_dump()
        if hasattr(request, "model_dump")
        else {name: getattr(request, name) for name in request.__dataclass_fields__}
    )
    return {
        name: value for name, value in fields.items() if value is not None and name not in ("ctx_wrapper", "call_id")
    }


def _read_computer(cls: type, /, *, agent: Any, action: Any, **_: Any) -> ToolCall:
    """Its only answer to the model is a screenshot, so a refusal always raises."""
    steps = action.tool_call.actions or filter(None, [action.tool_call.action])
    return ToolCall(
        "computer", {"actions": [_given(step) for step in steps]}, agent=agent.name, reshape=lambda shot, _: shot
    )


_ACTIONS = "agents.run_internal.tool_actions"
HOOKS: list[Guard | Patch] = [
    Patch(_ACTIONS, "CustomToolAction.execute", partial(_governing, "custom_tool", _custom)),
    Patch(_ACTIONS, "ShellAction.execute", partial(_governing, "shell_tool", _shell)),
    Patch(_ACTIONS, "LocalShellAction.execute", partial(_governing, "local_shell_tool", _local_shell)),
    Patch(_ACTIONS, "ApplyPatchAction.execute", partial(_governing, "apply_patch_tool", _patch)),
    Guard(_ACTIONS, "ComputerAction.execute", _read_computer),
    *(
        Patch("agents.lifecycle", f"{hooks}.{moment}", _given_the_original, subclasses="only")
        for hooks in ("RunHooksBase", "AgentHooksBase")
        for moment in ("on_tool_start", "on_tool_end")
    ),
]
