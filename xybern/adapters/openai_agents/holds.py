"""A held function tool becomes one of the run's interruptions. Whatever its state says, the gate decides again."""

from contextvars import ContextVar
from functools import wraps
from typing import Any, NoReturn

from xybern.adapters import Function, Patch
from xybern.adapters.toolkit.calls import Pause
from xybern.exceptions import PolicyEscalated

_in_batch: ContextVar[object] = ContextVar("xybern_tool_context", default=None)


class _Interruption(Exception):
    """This carries a hold from the gate to the executor that runs the call."""


def pause_for(context: Any) -> Pause | None:
    """Only a run's executor can pause, which leaves out realtime sessions."""
    return _pause if context is _in_batch.get() else None


def _pause(hold: PolicyEscalated) -> NoReturn:
    raise _Interruption(hold.escalation_id)


def _interrupting(execute: Function) -> Function:
    @wraps(execute)
    async def execute_or_interrupt(executor: Any, /, *, tool_context: Any, task_state: Any, **options: Any) -> Any:
        token = _in_batch.set(tool_context)
        try:
            return await execute(executor, tool_context=tool_context, task_state=task_state, **options)
        except _Interruption as held:
            return _interrupted(executor, task_state.tool_run, held.args[0])
        finally:
            _in_batch.reset(token)

    return execute_or_interrupt


def _interrupted(executor: Any, run: Any, escalation_id: str) -> Any:
    """Give the result that the SDK gives for a tool that needs its own approval."""
    from agents.run_internal import tool_execution as sdk

    tool, call, context = run.function_tool, run.tool_call, executor.context_wrapper
    is_deferred = sdk.is_deferred_top_level_function_tool(tool)
    item = sdk.ToolApprovalItem(
        agent=executor.public_agent,
        raw_item=call,
        tool_name=tool.name,
        tool_namespace=sdk.get_tool_call_namespace(call) or (tool.name if is_deferred else None),
        tool_origin=sdk.get_function_tool_origin(tool),
        tool_lookup_key=sdk.get_function_tool_lookup_key_for_tool(tool),
        _allow_bare_name_alias=sdk.should_allow_bare_name_approval_alias(tool, executor.available_function_tools),
    )
    item.escalation_id = escalation_id
    if (invocation := context._tool_invocations.get(call.call_id)) is not None:
        invocation.executed = False  # The SDK resumes no call that it believes to have begun.
    if hasattr(sdk, "_issued_approval"):
        sdk._issued_approval(context, item)
    return sdk.FunctionToolResult(tool=tool, output=None, run_item=item)


HOOKS = [
    Patch("agents.run_internal.tool_execution", "_FunctionToolBatchExecutor._execute_single_tool_body", _interrupting)
]
