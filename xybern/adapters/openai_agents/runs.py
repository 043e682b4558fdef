"""A run that pauses for the SDK's own approval goes on in the same chain, under the same grants."""

from collections.abc import Iterator
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any
from weakref import finalize

from msgspec.structs import replace

from xybern.adapters import AgentRun, Discovery, Found, Function, Guard, Patch
from xybern.adapters.openai_agents.tools import describe, name_of
from xybern.adapters.toolkit.calls import kinds_of
from xybern.adapters.toolkit.runs import (
    BOOKMARK,
    SCOPE,
    ChainState,
    Scope,
    bookmark,
    last_request,
    left_in_control,
    transcripts,
)
from xybern.exceptions import PolicyBlocked

_LOCAL_TOOLS = {"FunctionTool", "CustomTool", "ShellTool", "LocalShellTool", "ApplyPatchTool"}
_MARK = "_xybern_bookmark"  # on a state that was loaded

# Each run's scope and its caller's, by the id() of the model's last answer in it, which its state keeps.
_ended: dict[int, tuple[Scope, Scope]] = {}
_in_guardrail: ContextVar[bool] = ContextVar("xybern_in_guardrail", default=False)


def _read_run(runner: Any, /, starting_agent: Any, input: Any, **options: Any) -> AgentRun:
    state = None if isinstance(input, str | list) else input
    return _read(starting_agent, input, state, options)


def _read_stream(*, starting_input: Any, streamed_result: Any, starting_agent: Any, **options: Any) -> AgentRun:
    """This does not guard `run_streamed`, which is a plain function, where a held hand-off would block the loop."""
    state = options["run_state"] if options.get("is_resumed_state") else None
    return _read(starting_agent, starting_input, state, options, streamed_result)


def _read(agent: Any, given: Any, state: Any, options: dict[str, Any], stream: Any = None) -> AgentRun:
    outer, begun = SCOPE.get(), list[Scope]()

    def ending(result: Any) -> None:
        for answer in getattr(stream or result, "raw_responses", [])[-1:]:
            finalize(answer, _ended.pop, id(answer), None).atexit = False
            _ended[id(answer)] = begun[0], Scope(outer.agent, outer.hops)

    run = AgentRun(
        None if _in_guardrail.get() and not _can_act(agent) else agent.name,
        request=partial(last_request, given if state is None else state._original_input),
        conversation=options.get("conversation_id") or _session_id(options.get("session")),
        has_past=options.get("previous_response_id") is not None,
        begin=begun.append,
        ending=ending,
    )
    if state is not None:
        _resume(run, agent, state, outer)
        run.messages = partial(_saved_messages, state)
    return run


def _saved_messages(state: Any) -> Any:
    given = state._original_input
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    return transcripts.of_chat([*items, *(item.raw_item for item in state._generated_items)])


def _can_act(agent: Any) -> bool:
    return bool(agent.tools or agent.handoffs or agent.mcp_servers or getattr(agent, "capabilities", None))


def _checking(run: Function) -> Function:
    """An agent that a guardrail only asks for its opinion is handed no work."""

    @wraps(run)
    async def run_guardrail(*args: Any, **kwargs: Any) -> Any:
        token = _in_guardrail.set(True)
        try:
            return await run(*args, **kwargs)
        finally:
            _in_guardrail.reset(token)

    return run_guardrail


def _session_id(session: Any) -> str | None:
    """A session kept by OpenAI has no id, and raises, until its first use."""
    known = getattr(session, "__dict__", {})
    id = known.get("session_id") or known.get("_session_id")
    return None if id is None else str(id)


def _paused_at(state: Any) -> tuple[Scope, Scope] | tuple[None, None]:
    """The id of the call that it waits on would not do: some providers give every run's first call the same one."""
    answers = state._model_responses
    return _ended.get(id(answers[-1]), (None, None)) if answers else (None, None)


def _resume(run: AgentRun, first: Any, state: Any, outer: Scope) -> None:
    run.agent = state._current_agent.name if state._current_agent is not None else run.agent
    earlier, caller = _paused_at(state)
    if earlier and earlier.team and caller == Scope(outer.agent, outer.hops):
        earlier.team.transfers.clear()  # their targets have had control already
        run.scope = replace(earlier, agent=None, session=outer.session or earlier.session)
        return
    if (mark := getattr(state, _MARK, None)) is not None:
        run.saved = Scope.restored(ChainState.read(mark))
    if run.saved is None or outer.team is not None:
        run.after = left_in_control(str(run.agent), _in_control(first, state), outer)


def _in_control(first: Any, state: Any) -> list[str]:
    """Who has had control, in order. The model's own answers still show a transfer that an input filter took out."""
    from agents import Agent, handoff
    from agents.run_state import _build_agent_map

    agents, path = _build_agent_map(first), [first.name]
    for response in state._model_responses:
        offered = getattr(agents.get(path[-1]), "handoffs", ())
        routes = [handoff(route) if isinstance(route, Agent) else route for route in offered]
        targets = {route.tool_name: route.agent_name for route in routes}
        path += [targets[call.name] for call in response.output if getattr(call, "name", None) in targets][:1]
    if path[-1] == state._current_agent.name and len(path) > 1:
        return path
    transfers = [item for item in state._generated_items if item.type == "handoff_output_item"]
    return [agent.name for transfer in transfers for agent in (transfer.source_agent, transfer.target_agent)]


def _marking(to_json: Function) -> Function:
    @wraps(to_json)
    def to_json_with_bookmark(state: Any, /, *args: Any, **kwargs: Any) -> Any:
        mark = bookmark(_paused_at(state)[0] or getattr(state, _MARK, None))
        return to_json(state, *args, **kwargs) | mark

    return to_json_with_bookmark


def _noting(from_json: Function) -> Function:
    @wraps(from_json)
    async def from_json_and_note(initial_agent: Any, state_json: Any, **options: Any) -> Any:
        state = await from_json(initial_agent, state_json, **options)
        setattr(state, _MARK, state_json.get(BOOKMARK))
        return state

    return from_json_and_note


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
    local = [tool for tool in agent.tools if _LOCAL_TOOLS & kinds_of(tool)]
    actions = [tool for tool in local if not getattr(tool, "_is_agent_tool", False)]
    yield Found(agent.name, {name_of(tool): partial(describe, tool) for tool in actions})


HOOKS: list[Guard | Patch | Discovery] = [
    Guard("agents.run", "AgentRunner.run", _read_run),
    Guard("agents.run", "start_streaming", _read_stream),
    Patch("agents.run", "start_streaming", _closing_the_stream),
    Patch("agents.run_state", "RunState.to_json", _marking),
    Patch("agents.run_state", "RunState.from_json", _noting),
    *(Patch("agents.guardrail", f"{side}Guardrail.run", _checking) for side in ("Input", "Output")),
    *(Patch("agents.tool_guardrails", f"Tool{side}Guardrail.run", _checking) for side in ("Input", "Output")),
    Discovery("agents.agent", "Agent", _find),
    Discovery("agents.realtime.agent", "RealtimeAgent", _find),
]
