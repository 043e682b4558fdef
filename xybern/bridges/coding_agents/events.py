"""A host's input is read into the events that matter: a conversation's start, a prompt, and a tool's start and end."""

import os
import re
from contextlib import suppress
from typing import Any, NamedTuple

from xybern.bridges import strict_json
from xybern.bridges.coding_agents.hosts import CURSOR, OPENCODE, Host
from xybern.bridges.strict_json import Unreadable
from xybern.util.homes import expand_home

PROMPT_EVENTS = ("UserPromptSubmit", "beforeSubmitPrompt", "BeforeAgent")
END_EVENTS = ("PostToolUse", "postToolUse", "AfterTool", "PostToolUseFailure", "postToolUseFailure")

_TOOL_EVENTS = ("PreToolUse", "preToolUse", "BeforeTool", "beforeMCPExecution")
# Each of these Cursor events is for one tool, whose name and argument fields are listed.
_NARROW_EVENTS = {
    "beforeShellExecution": ("Shell", ("command", "cwd")),
    "beforeReadFile": ("Read", ("file_path",)),
    "subagentStart": ("Task", ("subagent_type", "task")),
}
_RESPONSES = ("tool_response", "tool_output", "error", "error_message")
_ATTACHMENTS = "--- Content from referenced files ---"  # Gemini puts the files named with `@` after this.
_PATH_ARGUMENTS = ("file_path", "notebook_path", "path", "dir_path", "filePath")


class EventSource(NamedTuple):
    conversation: str
    turn: str | None  # This is the host's own id for the prompt that is being answered.
    user: str | None
    sub_agent: str | None
    call: str | None  # This is the host's own id for the use of a tool.


class SessionStart(NamedTuple):
    origin: EventSource
    has_past: bool  # The conversation has turns already, which we may not have seen.


class Prompt(NamedTuple):
    origin: EventSource
    text: str | None  # This is None if no person began the turn.


class ToolUse(NamedTuple):
    origin: EventSource
    name: str
    arguments: dict[str, Any]
    target: str | None  # This is the sub-agent that it starts.
    project: str
    folder: str  # This is the agent's working folder, which moves as it runs `cd`.
    full_name: str  # This includes an MCP tool's server, as the host writes it.
    server: str | None = None  # See `ToolCall.server`.

    @property
    def context(self) -> dict[str, object]:
        return {"folder": self.folder, "server": None if self.full_name == self.name else self.full_name}


class ToolEnd(NamedTuple):
    use: ToolUse
    response: Any
    failed: bool  # Some hosts say so only inside the response.


def fields_of(data: bytes) -> dict[str, Any]:
    fields = strict_json.read(data)
    if not isinstance(fields, dict):
        raise Unreadable("The hook's input is not a JSON object")
    return fields


def read_event(host: Host, fields: dict[str, Any]) -> Prompt | SessionStart | ToolUse | ToolEnd | None:
    """Give None for an event that does not matter. An unknown one that names a tool is judged."""
    event, origin = _text(fields, "hook_event_name"), _origin(host, fields)
    if event in PROMPT_EVENTS:
        text = _text(fields, "prompt") or ""
        typed = None if text.lstrip().startswith("<task-notification>") else text.partition(_ATTACHMENTS)[0]
        return None if origin.sub_agent else Prompt(origin, typed)
    if event == "SessionStart":
        return SessionStart(origin, fields.get("source") not in ("startup", "clear"))
    if event in END_EVENTS:
        use = _tool_use(host, fields, origin, _text(fields, "tool_name"), fields.get("tool_input"))
        response = next((fields[key] for key in _RESPONSES if key in fields), None)
        return ToolEnd(use, response, event.endswith("Failure"))
    if event in _NARROW_EVENTS:
        name, keys = _NARROW_EVENTS[event]
        return _tool_use(host, fields, origin, name, {key: fields[key] for key in keys if key in fields})
    starts_nothing = event and (event.lower().startswith(("post", "after")) or "tool_name" not in fields)
    if starts_nothing and event not in _TOOL_EVENTS:
        return None
    return _tool_use(host, fields, origin, _text(fields, "tool_name"), fields.get("tool_input"))


def _origin(host: Host, fields: dict[str, Any]) -> EventSource:
    conversation = _text(fields, "parent_conversation_id", "conversation_id", "session_id") or host.name
    sub_agent = _text(fields, "agent_id") and (_text(fields, "agent_type") or host.spawned[1])
    turn = _text(fields, "prompt_id", "turn_id", "generation_id")
    return EventSource(conversation, turn, _text(fields, "user_email"), sub_agent, _text(fields, "tool_use_id"))


def _tool_use(host: Host, fields: dict[str, Any], origin: EventSource, name: str | None, arguments: Any) -> ToolUse:
    if name is None:
        raise Unreadable("The hook's input has no tool_name")
    if isinstance(arguments, str) and host is CURSOR:
        arguments = strict_json.read(arguments.encode(errors="surrogatepass"))
    if not isinstance(arguments, dict):
        raise Unreadable("The hook's tool_input is not a JSON object")

    roots = fields.get("workspace_roots")
    project = roots[0] if isinstance(roots, list) and roots else os.environ.get(host.project_variable)
    folder = _path(_text(fields, "cwd") or project or os.getcwd())
    project = _path(project or folder)
    if name == "apply_patch":
        arguments["file_path"] = _patched_files(_text(arguments, "patchText" if host is OPENCODE else "command") or "")
    own_name = _own_name(name, fields)
    if folder != project and own_name == name:  # Rules read a relative path from the project.
        arguments |= {key: os.path.join(folder, expand_home(path)) for key, path in _paths(arguments)}
    target = _text(arguments, host.spawned[0]) or host.spawned[1] if name in host.spawners else None
    full_name = _full_name(name, fields.get("mcp_context"))
    return ToolUse(origin, own_name, arguments, target, project, folder, full_name, _server(name, own_name, fields))


def _server(name: str, own_name: str, fields: dict[str, Any]) -> str | None:
    """Give the name that an MCP tool's server has in the host's settings, or an empty text if the host hides it."""
    for field, key in (("mcp_context", "server_name"), ("mcp_server", "name")):
        if isinstance(given := fields.get(field), dict) and (server := _text(given, key)):
            return server
    if own_name != name:
        return name.removesuffix(own_name)[len("mcp") :].strip("_:")
    return "" if fields.get("hook_event_name") == "beforeMCPExecution" else None


def _own_name(name: str, fields: dict[str, Any]) -> str:
    """Give an MCP tool's name without its server's, so that one rule holds in every host and behind the proxy."""
    if isinstance(context := fields.get("mcp_context"), dict) and (own := _text(context, "tool_name")):
        return own
    if isinstance(server := strict_json.inside(fields, "mcp_server", "name"), str):
        prefix = f"mcp__{re.sub('[^A-Za-z0-9_-]', '_', server)}__"  # The server's part may hold `__` too.
        if name.startswith(prefix) and name != prefix:
            return name.removeprefix(prefix)
    if name.startswith("MCP:"):
        return name.rpartition(":")[2] or name
    separator = "__" if name.startswith("mcp__") else "_"
    parts = name.split(separator, 2)
    return parts[2] if len(parts) == 3 and parts[0] == "mcp" and parts[2] else name


def _full_name(name: str, context: object) -> str:
    """Gemini names an MCP tool's server in a field of its own."""
    server = _text(context, "server_name") if isinstance(context, dict) else None
    return f"{server}: {name}" if server else name


def _patched_files(patch: str) -> list[str]:
    headers = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")
    return [line.partition(":")[2].strip() for line in patch.split("\n") if line.lstrip().startswith(headers)]


def _paths(arguments: dict[str, Any]) -> list[tuple[str, str]]:
    return [(key, _path(path)) for key in _PATH_ARGUMENTS if isinstance(path := arguments.get(key), str)]


def _path(value: object) -> str:
    with suppress(UnicodeError):
        if isinstance(value, str) and b"\0" not in os.fsencode(value):
            return value
    raise Unreadable("A path in the hook's input is not one that a file could have")


def _text(fields: dict[str, Any], *keys: str) -> str | None:
    """Give the first of these fields that is given."""
    for key in keys:
        value = fields.get(key)
        if not isinstance(value, str | None):
            raise Unreadable(f"The hook's {key} is not text")
        if value:
            return value
    return None
