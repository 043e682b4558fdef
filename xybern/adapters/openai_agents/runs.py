"""Runs. One that pauses for the SDK's own approval goes on in the same chain, under the same grants."""

from collections.abc import Iterator
from functools import partial, wraps
from typing import Any

from msgspec.structs import replace

from xybern.adapters import AgentRun, Discovery, Found, Guard, Patch
from xybern.adapters.contract import Function
from xybern.adapters.messages import last_request
from xybern.adapters.openai_agents.tools import describe, name_of
from xybern.exceptions import PolicyBlocked
from xybern.gate.context import SCOPE, Scope
from xybern.model.recent import Recent

_LOCAL_TOOLS = {"FunctionTool", "CustomTool", "ShellTool", "LocalShellTool", "ApplyPatchTool"}

_paused = Recent()  # scopes, by the calls that their runs wait on


def _read_run(runner: Any, /, starting_agent: Any, input: Any, **options: Any) -> AgentRun:
    state = None if isinstance(input, str | list) else input
    return _read(starting_agent, input, state, options)


def _read_stream(*, starting_input: Any, streamed_result: Any, starting_agent: Any, **options: Any) -> AgentRun:
    """Not `run_streamed`, which is a plain function, where a held hand-off would block the loop."""
    state = options["run_state"] if options.get("is_resumed_state") else None
    return _read(starting_agent, starting_input, state, options, streamed_result)


def _read(agent: Any, given: Any, state: Any, options: dict[str, Any], stream: Any = None) -> AgentRun:
    outer, begun = SCOPE.get(), list[Scope]()

    def ending(result: Any) -> None:
        for waiting in getattr(stream or result, "interruptions", ()):
            _paused.keep(_key(waiting, outer), begun[0])

    run = AgentRun(
        agent.name,
        request=partial(last_request, given if state is None else state._original_input),
        conversation=options.get("conversation_id") or _session_id(options.get("session")),
        begin=begun.append,
        ending=ending,
    )
    if state is not None:
        _resume(run, state, outer)
    return run


def _session_id(session: Any) -> str | None:
    """A session kept by OpenAI has no id, and raises, until its first use."""
    known = getattr(session, "__dict__", {})
    id = known.get("session_id") or known.get("_session_id")
    return None if id is None else str(id)


def _key(waiting: Any, outer: Scope) -> tuple[object, ...]:
    """A sub-agent's call pauses every run round it as well. Its id survives being saved as JSON."""
    return waiting.call_id, outer.agent, len(outer.hops)


def _resume(run: AgentRun, state: Any, outer: Scope) -> None:
    run.agent = state._current_agent.name if state._current_agent is not None else run.agent
    earlier = next(filter(None, (_paused.get(_key(waiting, outer)) for waiting in state.get_interruptions())), None)
    if earlier is not None:
        earlier.team.transfers.clear()  # their targets have had control already
        run.scope = replace(earlier, agent=None, session=outer.session or earlier.session)
    else:  # it paused in another process, so the last hand-off is judged again
        transfers = [item for item in state._generated_items if item.type == "handoff_output_item"]
        run.after = [outer.member(transfer.source_agent.name) for transfer in transfers[-1:]]


def _closing_the_stream(start: Function) -> Function:
    """Whoever reads the events would wait for ever for a run that was refused before it began."""

    @wraps(start)
    async def start_or_close(*, streamed_result: Any, **options: Any) -> Any:
        from agents.run_internal.run_steps import QueueCompleteSentinel

        try:
            return await start(streamed_result=streamed_result, **options)
        except PolicyBlocked:
            if not streamed_result.is_complete:
                streamed_result.is_complete = True
                streamed_result._event_queue.put_nowait(QueueCompleteSentinel())
            raise

    return start_or_close


def _find(agent: Any) -> Iterator[Found]:
    local = [tool for tool in agent.tools if _LOCAL_TOOLS & {kind.__name__ for kind in type(tool).__mro__}]
    actions = [tool for tool in local if not getattr(tool, "_is_agent_tool", False)]
    yield Found(agent.name, {name_of(tool): partial(describe, tool) for tool in actions})


HOOKS: list[Guard | Patch | Discovery] = [
    Guard("agents.run", "AgentRunner.run", _read_run),
    Guard("agents.run", "start_streaming", _read_stream),
    Patch("agents.run", "start_streaming", _closing_the_stream),
    Discovery("agents.agent", "Agent", _find),
    Discovery("agents.realtime.agent", "RealtimeAgent", _find),
]
