"""A native hand-off, in a run or a realtime session, is judged before its `on_handoff` callback runs."""

from copy import copy
from dataclasses import replace
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from xybern.adapters import AgentRun, Function, Guard, Patch, ToolCall
from xybern.adapters.openai_agents.tools import NAME
from xybern.adapters.toolkit.calls import parameters
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded
from xybern.adapters.toolkit.runs import SCOPE, Scope, within
from xybern.exceptions import PolicyBlocked

_sessions: WeakKeyDictionary[Any, Scope] = WeakKeyDictionary()


class _Told(Exception):
    """This leaves the SDK's hand-off half way, with the text for the model."""


def _read_transfer(source: Any, handoff: Any, target: str, text: str | None) -> ToolCall:
    return ToolCall(handoff.tool_name, parameters.from_json(text), agent=source.name, target=target, tell=_Told)


async def _transfer(*_: Any) -> _Told | None:
    return None


_transfer_if_allowed = guarded(_transfer, InterceptionPoint(_read_transfer, NAME))


def _governed(source: Any, handoff: Any) -> Any:
    governed = copy(handoff)

    async def authorise(target: str, text: str | None) -> None:
        try:
            if told := await _transfer_if_allowed(source, handoff, target, text):
                raise told
        except (_Told, PolicyBlocked):
            governed.failure_error_function = None  # which would swallow it
            raise

    async def invoke(context: Any, text: str | None = None) -> Any:
        await authorise(handoff.agent_name, text)
        agent = await handoff.on_invoke_handoff(context, text)
        if getattr(agent, "name", handoff.agent_name) != handoff.agent_name:  # one built by hand may choose another
            await authorise(agent.name, text)
        return agent

    governed.on_invoke_handoff = invoke
    return governed


def _governing_run(execute: Function) -> Function:
    @wraps(execute)
    async def execute_governed(*, public_agent: Any, run_handoffs: list[Any], **step: Any) -> Any:
        first, *ignored = run_handoffs
        governed = replace(first, handoff=_governed(public_agent, first.handoff))
        try:
            return await execute(public_agent=public_agent, run_handoffs=[governed, *ignored], **step)
        except _Told as told:
            return _run_again(public_agent, first.tool_call, str(told), step)

    return execute_governed


def _run_again(agent: Any, tool_call: Any, text: str, step: dict[str, Any]) -> Any:
    from agents import ItemHelpers, ToolCallOutputItem
    from agents.run_internal.turn_resolution import NextStepRunAgain, SingleStepResult, _register_tool_call_items

    item = ToolCallOutputItem(agent=agent, output=text, raw_item=ItemHelpers.tool_call_output_item(tool_call, text))
    step["new_step_items"].append(item)
    _register_tool_call_items(step["context_wrapper"], [item])
    return SingleStepResult(
        model_response=step["new_response"],
        next_step=NextStepRunAgain(),
        **{name: step[name] for name in ("original_input", "pre_step_items", "new_step_items")},
        **{
            name: list(step.get(name) or [])
            for name in ("tool_input_guardrail_results", "tool_output_guardrail_results")
        },
    )


def _read_session(session: Any, /) -> AgentRun:
    return AgentRun(session._current_agent.name, begin=lambda scope: _sessions.update({session: scope}))


def _governing_snapshot(filter_enabled: Function) -> Function:
    @wraps(filter_enabled)
    async def filter_and_govern(*args: Any, **kwargs: Any) -> Any:
        snapshot = await filter_enabled(*args, **kwargs)
        return replace(snapshot, handoffs=tuple(_governed(snapshot.agent, handoff) for handoff in snapshot.handoffs))

    return filter_and_govern


def _in_its_session(handle: Function) -> Function:
    """Events come from the connection's task and approvals from the application's, so neither has the scope."""

    @wraps(handle)
    async def handle_in_session(session: Any, event: Any, **options: Any) -> None:
        from agents.realtime.session import _PendingToolOutput

        try:
            with within(_sessions.get(session) or SCOPE.get()):
                await handle(session, event, **options)
        except _Told as told:
            await session._send_tool_output_completion(_PendingToolOutput(event, str(told), start_response=True))

    return handle_in_session


_REALTIME = "agents.realtime.session"
HOOKS: list[Guard | Patch] = [
    Patch("agents.run_internal.turn_resolution", "execute_handoffs", _governing_run),
    Guard(_REALTIME, "RealtimeSession.__aenter__", _read_session),
    Patch(_REALTIME, "RealtimeSession._filter_enabled_dispatch_snapshot", _governing_snapshot),
    Patch(_REALTIME, "RealtimeSession._handle_tool_call", _in_its_session),
]
