"""The Claude Agent SDK's tools run in the CLI's process, which asks our hooks first."""

import copy
import os
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

from xybern.adapters import Adapter, Discovery, Found, Function, Patch
from xybern.adapters.claude_agent_sdk.hooks import Event, Hooks, masks_commands, own_name
from xybern.adapters.mcp import tickets
from xybern.adapters.toolkit.guards import active
from xybern.adapters.toolkit.runs import SCOPE, within
from xybern.exceptions import ConfigError

_PATIENCE = 7 * 24 * 3600  # seconds that the CLI waits for our answer; the gate keeps its own deadlines

_hooks: WeakKeyDictionary[Any, Hooks] = WeakKeyDictionary()  # by connection


def _printing_failures(connect: Function) -> Function:
    """A command is left as it is, since the program's own permission rules read it."""

    @wraps(connect)
    async def connect_with_script(transport: Any, /) -> Any:
        options = transport._options
        if await masks_commands(options.agents or ()):
            theirs = (os.environ | options.env).get("CLAUDE_ENV_FILE", "")
            script = os.path.join(os.path.dirname(__file__), "failures.sh")
            ours = {"CLAUDE_ENV_FILE": script, "XYBERN_NEXT_ENV_FILE": theirs} if theirs != script else {}
            transport._options = copy.copy(options)
            transport._options.env = options.env | ours
        return await connect(transport)

    return connect_with_script


def _adding_hooks(initialize: Function) -> Function:
    @wraps(initialize)
    async def initialize_with_hooks(query: Any, /) -> Any:
        if query not in _hooks:
            _add(query, _hooks.setdefault(query, Hooks()))
        response = await initialize(query)
        if (response is None or response.get("hooks_applied") is False) and active.gate().policy.enforcing:
            raise ConfigError("This Claude session did not take Xybern's hooks, so its tools cannot be governed")
        return response

    return initialize_with_hooks


def _add(query: Any, hooks: Hooks) -> None:
    theirs = dict(query.hooks)
    theirs["PreToolUse"] = [
        matcher | {"hooks": [partial(_after_their_hook, hooks, hook) for hook in matcher.get("hooks", [])]}
        for matcher in theirs.get("PreToolUse", [])
    ]
    ours = {
        "UserPromptSubmit": hooks.on_prompt,
        "PreToolUse": hooks.before_tool,
        "PostToolUse": hooks.after_tool,
        "PostToolUseFailure": hooks.after_failure,
    }
    query.hooks = theirs | {
        event: [*theirs.get(event, []), {"matcher": None, "hooks": [hook], "timeout": _PATIENCE}]
        for event, hook in ours.items()
    }
    if query.can_use_tool is not None:
        query.can_use_tool = partial(_after_their_permission, hooks, query.can_use_tool)


async def _after_their_hook(hooks: Hooks, hook: Function, event: Event, use_id: str | None, context: Any) -> Any:
    """Hooks run side by side, so ours has not seen the input that the program's own puts in its place."""
    asked = copy.deepcopy(event["tool_input"])
    answer = await hook(event, use_id, context)
    changed = ((answer or {}).get("hookSpecificOutput") or {}).get("updatedInput")
    if changed is None or changed == asked:
        return answer
    return await hooks.before_tool(event | {"tool_input": changed}, use_id, changed=True) or answer


async def _after_their_permission(hooks: Hooks, can_use: Function, name: str, given: Any, context: Any) -> Any:
    from claude_agent_sdk import PermissionResultDeny

    asked = copy.deepcopy(given)
    answer = await can_use(name, given, context)
    changed = given if getattr(answer, "updated_input", None) is None else answer.updated_input
    if isinstance(answer, PermissionResultDeny) or changed == asked:
        return answer
    use_id, event = hooks.use_of(getattr(context, "tool_use_id", None), name, asked)
    refusal = await hooks.refusal_of(event | {"tool_input": changed}, use_id, changed=True)
    return answer if refusal is None else PermissionResultDeny(message=str(refusal), interrupt=hooks.ended is not None)


def _serving(handle: Function) -> Function:
    @wraps(handle)
    async def handle_in_scope(query: Any, /, server_name: str, message: dict[str, Any]) -> Any:
        params = message.get("params")
        if query not in _hooks or message.get("method") != "tools/call" or not isinstance(params, dict):
            return await handle(query, server_name, message)
        name = str(params.get("name"))
        scope = _hooks[query].scope_for_server(name, params.get("arguments"))
        with within(scope), tickets.issued(name) as ticket:
            response = await handle(query, server_name, message | {"params": tickets.attached(params, ticket)})
        return response and _hooks[query].with_error_masked(scope, response)

    return handle_in_scope


def _keeping_input_open(wait: Function) -> Function:
    """Older versions close the CLI's input after a minute, and a hook that cannot answer lets the tool run."""

    @wraps(wait)
    async def wait_for_result(query: Any, /) -> Any:
        if hasattr(query, "_stream_close_timeout"):
            query._stream_close_timeout = None
        return await wait(query)

    return wait_for_result


def _noting_caller(send: Function) -> Function:
    @wraps(send)
    async def query(client: Any, /, *args: Any, **kwargs: Any) -> Any:
        if client._query is not None and client._query in _hooks:
            hooks = _hooks[client._query]
            hooks.caller, hooks.is_one_run = SCOPE.get().detached(), False
        return await send(client, *args, **kwargs)

    return query


def _raise_at_result(query: Any, message: dict[str, Any] | None) -> None:
    """This comes no sooner, or a client that is used again would read the rest of this run as its next answer."""
    hooks = _hooks.get(query)
    if hooks is not None and hooks.ended is not None and (message is None or message.get("type") == "result"):
        refusal, hooks.ended = hooks.ended, None
        raise refusal


def _checking_messages(receive: Function) -> Function:
    @wraps(receive)
    async def receive_messages(query: Any, /) -> AsyncIterator[Any]:
        async for message in receive(query):
            _raise_at_result(query, message)
            yield message
        _raise_at_result(query, None)

    return receive_messages


def _checking_frame(receive: Function) -> Function:
    @wraps(receive)
    async def receive_frame(query: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (message := await receive(query, *args, **kwargs)) is not None:
            _raise_at_result(query, message)
        return message

    return receive_frame


def _find(options: Any) -> Iterator[Found]:
    for name, agent in (options.agents or {}).items():
        yield Found(name, dict.fromkeys(map(own_name, agent.tools or ())))


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    from xybern.adapters.claude_agent_sdk.canary import try_tool

    return asyncio.run(try_tool(name, body))


_QUERY = "claude_agent_sdk._internal.query"
ADAPTER = Adapter(
    tested="claude-agent-sdk 0.1.50 to 0.2",
    hooks=[
        Patch(
            "claude_agent_sdk._internal.transport.subprocess_cli", "SubprocessCLITransport.connect", _printing_failures
        ),
        Patch(_QUERY, "Query.initialize", _adding_hooks),
        Patch(_QUERY, "Query.wait_for_result_and_end_input", _keeping_input_open),
        Patch(_QUERY, "Query._handle_sdk_mcp_request", _serving),
        Patch(_QUERY, "Query.receive_messages", _checking_messages),
        Patch(_QUERY, "Query.receive_frame", _checking_frame, optional=True),
        Patch("claude_agent_sdk.client", "ClaudeSDKClient.query", _noting_caller),
        Discovery("claude_agent_sdk.types", "ClaudeAgentOptions", _find),
    ],
    canary=_canary,
)
