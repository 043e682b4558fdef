"""Our hooks for one connection to the CLI. A hook that raises lets the tool run, so these answer and never raise."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from xybern.adapters import AgentRun, Call, Ending, ToolCall
from xybern.adapters.mcp import results
from xybern.adapters.toolkit.calls import BoundedCache, expand_home, map_texts
from xybern.adapters.toolkit.guards import InterceptionPoint, Permit, active, adrive
from xybern.adapters.toolkit.runs import SCOPE, Chain, Scope, Team
from xybern.exceptions import PolicyBlocked, SessionTerminated, XybernUnavailable

Event = dict[str, Any]

_SPAWNERS = ("Agent", "Task")
_PLAIN_SUB_AGENT = "general-purpose"
_SCHEDULERS = ("CronCreate", "ScheduleWakeup")
_FAILED = re.compile(r"(?:^|\n)Exit code \d+\s*\Z")  # `failures.sh` prints this.
_PATHS = ("file_path", "notebook_path", "path")

# Events are read inside the gate's boundary, where a malformed one is a refusal.
_POINT = InterceptionPoint(lambda read: read(), "claude-agent-sdk")

_scheduled: set[int] = set()  # The CLI will submit these prompts of a model's as if a person had.


class Hooks:
    def __init__(self) -> None:
        self.caller = SCOPE.get()  # whoever last sent a request
        self.is_one_run = True  # It is one `query()`, unless a client sends it requests.
        self.ended: PolicyBlocked | None = None  # to raise in place of the run's result
        self._run: Scope | None = None
        self._main: Scope | None = None  # the run's agent, if it has a name
        self._spawned: dict[str, Scope] = {}  # by the kind of sub-agent, since no event links one to its parent
        self._sub_agents = BoundedCache()  # by id; in the background they outlast their request
        self._open = BoundedCache()  # permits, by the id of the tool's use
        self._events = BoundedCache()  # likewise

    async def on_prompt(self, event: Event, *_: Any) -> Event:
        prompt = str(event.get("prompt")).strip()
        if prompt.startswith("<task-notification>") or hash(prompt) in _scheduled:
            return {}  # A model wrote it, so the person's request goes on.
        self._run, self._main, self._spawned = None, None, {}
        try:
            await self._start_run(event)
        except PolicyBlocked as refusal:  # we have failed, and the first tool would be refused for it too
            self.ended = refusal
            return {"decision": "block", "reason": str(refusal)}
        return {}

    async def before_tool(self, event: Event, use_id: str | None = None, *_: Any, changed: bool = False) -> Event:
        """Allowing is silence: an "allow" would skip the program's own permission rules."""
        if (refusal := await self.refusal_of(event, use_id, changed)) is None:
            return {}
        denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": str(refusal)}
        return {"hookSpecificOutput": denial} | self._stop()

    async def after_tool(self, event: Event, use_id: str | None = None, *_: Any) -> Event:
        permit, result = self._close(use_id), event.get("tool_response")
        try:
            cleaned = result if permit is None else permit.returned(result)
        except PolicyBlocked as refusal:  # it could not be masked, or a sub-agent has ended the session
            self.ended = self.ended or refusal
            cleaned = result
        if cleaned is result:
            return self._stop()
        output = {"hookEventName": "PostToolUse", "updatedToolOutput": cleaned}
        if event["tool_name"].startswith("mcp__"):
            output["updatedMCPToolOutput"] = cleaned  # all that older CLIs know
        return {"hookSpecificOutput": output} | self._stop()

    async def after_failure(self, event: Event, use_id: str | None = None, *_: Any) -> Event:
        if (permit := self._close(use_id)) is not None:
            error, change = str(event.get("error")), permit.result_filter()
            if change is not None and not change.only_looks and change.hide(error) != error:
                reason = "It ran and failed, and the CLI lets no hook mask what its error holds"
                self.ended = self.ended or XybernUnavailable(_action(event), reason)
            with suppress(PolicyBlocked):  # the session's end, which `_stop` sees too
                permit.raised(RuntimeError(error))
        return self._stop()

    def with_error_masked(self, scope: Scope, response: Event) -> Event:
        """The error of a tool that runs in this process can be masked before the CLI has it."""
        change = next((permit.result_filter() for permit in self._open.values() if permit.scope is scope), None)
        if change is None or change.only_looks:
            return response
        if "error" in response:
            return response | {"error": map_texts(response["error"], change)}
        result = response.get("result")
        return response | {"result": results.reshape_message(result, change)} if results.ending(result) else response

    async def refusal_of(self, event: Event, use_id: str | None, changed: bool) -> PolicyBlocked | None:
        """`changed` is for input that the program has put in place of the model's, which is then what runs."""
        if self.ended is not None:
            return self.ended
        try:
            scope = await self._scope_of(event)
            permit = await _admit(lambda: _read_use(event, scope))
        except PolicyBlocked as refusal:
            if isinstance(refusal, SessionTerminated) or active.gate().settings.on_refusal == "raise":
                self.ended = refusal
            return refusal
        if isinstance(permit.call, AgentRun) and permit.call.agent is not None:
            self._spawned[permit.call.agent] = permit.scope
        if permit.call is not None and (changed or use_id not in self._open):
            self._open.put(use_id, permit)
            self._events.put(use_id, event)
        return None

    def use_of(self, use_id: str | None, name: str, arguments: object) -> tuple[str | None, Event]:
        """This finds an open use of a tool, and who asked for it. Older versions give no id when they ask for
        permission.
        """
        for known, event in reversed(self._events.items()):
            if known == use_id or (use_id is None and (event["tool_name"], event["tool_input"]) == (name, arguments)):
                return known, event
        return use_id, {"tool_name": name}

    def scope_for_server(self, name: object, arguments: object) -> Scope:
        """This is for a tool that the CLI, once we have allowed it, asks this process to run."""
        for use_id, event in self._events.items():
            scope = self._open[use_id].scope
            unserved = scope.active_call is not None and scope.active_call.points == [_POINT]
            if unserved and _action(event) == name and event["tool_input"] == (arguments or {}):
                scope.active_call.points.append(self)
                return scope  # type: ignore[no-any-return]
        return self._main or self._run or self.caller

    def _close(self, use_id: str | None) -> Permit | None:
        self._events.pop(use_id, None)
        return self._open.pop(use_id, None)  # type: ignore[no-any-return]

    def _stop(self) -> Event:
        if self.ended is None and self._run is not None and self._run.team is not None:
            self.ended = self._run.team.ended
        return {} if self.ended is None else {"continue_": False, "stopReason": str(self.ended)}

    async def _start_run(self, event: Event) -> Scope:
        def read() -> AgentRun:
            run = AgentRun(None, request=lambda: event.get("prompt"), scope=self.caller)
            run.conversation, run.conversation_is_generated = event.get("session_id"), self.is_one_run
            return run

        self._run = (await _admit(read)).scope
        return self._run

    async def _scope_of(self, event: Event) -> Scope:
        run = self._run or await self._start_run(event)
        kind, sub_agent = event.get("agent_type"), event.get("agent_id")
        if sub_agent is None:
            if kind and self._main is None:
                self._main = (await _admit(lambda: AgentRun(kind, scope=run))).scope
            return self._main or run
        if sub_agent not in self._sub_agents:
            # One that no tool call of ours started, as a skill can, is handed its work now.
            scope = self._spawned.get(kind or "") or (await _admit(lambda: _spawn(kind, None, self._main or run))).scope
            self._sub_agents.put(sub_agent, scope)
        return self._sub_agents[sub_agent]  # type: ignore[no-any-return]


async def masks_commands(sub_agents: Iterable[str]) -> bool:
    """Say whether the Charter hides anything in what a command prints. After a fault, `after_failure` stops the run."""
    with suppress(Exception):
        gate = active.gate()
        gate.policy.refresh_for_call()
        if gate.policy.needs_sync:
            await adrive(gate.sync())
        agents = (SCOPE.get().agent or gate.settings.agent, _PLAIN_SUB_AGENT, *sub_agents)
        if gate.policy.enforcing and (charter := gate.policy.charter):
            return any(charter.result_filter(agent, "Bash") is not None for agent in agents)
    return False


async def _admit(read: Callable[[], Call]) -> Permit:
    return await adrive(active.gate().admit(_POINT, (read,), {}))


def _read_use(event: Event, scope: Scope) -> Call:
    name, arguments = event["tool_name"], event["tool_input"]
    if name in _SPAWNERS:
        return _spawn(arguments.get("subagent_type"), arguments.get("prompt"), scope)
    if name in _SCHEDULERS:
        _scheduled.add(hash(str(arguments.get("prompt")).strip()))
    if name.startswith("mcp__"):
        server = (event.get("mcp_server") or {}).get("name") or name.split("__")[1]
        return ToolCall(_action(event), arguments, scope=scope, server=server, context={"MCP server": server})
    if event.get("cwd"):  # rules would read a relative path from our own folder
        paths = {key: arguments[key] for key in _PATHS if isinstance(arguments.get(key), str)}
        arguments = arguments | {key: os.path.join(event["cwd"], expand_home(p)) for key, p in paths.items()}
    return ToolCall(name, arguments, scope=scope, ending=_ending if name == "Bash" else None)


def _ending(result: object) -> Ending | None:
    return "failed" if isinstance(result, dict) and _FAILED.search(str(result.get("stdout"))[-40:]) else None


def _spawn(kind: str | None, instruction: str | None, parent: Scope) -> AgentRun:
    """It has a team of its own, so that starting one of an ancestor's kind is no return of control."""
    agent, team = parent.agent or active.gate().settings.agent, Team(parent.team, len(parent.hops))
    scope = replace(parent, agent=agent, team=team, chain=parent.chain or Chain())
    return AgentRun(kind or _PLAIN_SUB_AGENT, request=lambda: instruction, scope=scope)


def _action(event: Event) -> str:
    """The server's part of an MCP tool's name may hold `__` too, as it does for "shop (prod)"."""
    name: str = event["tool_name"]
    prefix = f"mcp__{re.sub('[^A-Za-z0-9_-]', '_', (event.get('mcp_server') or {}).get('name') or '')}__"
    return name.removeprefix(prefix) if name.startswith(prefix) else own_name(name)


def own_name(name: str) -> str:
    """An MCP tool's name without its server's, as the server and the proxy know it."""
    parts = name.split("__", 2)
    return parts[2] if len(parts) == 3 and parts[0] == "mcp" else name
