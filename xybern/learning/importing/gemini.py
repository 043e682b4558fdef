"""This module reads Gemini CLI's policy files, and the lists of tools in its settings.json."""

import re
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from xybern.learning.importing.permissions import Permission, Policy
from xybern.model.evaluation import Verdict

_SHELL = ("run_shell_command",)
_NEVER_ASKS = ("read_file", "read_many_files", "list_directory", "glob", "grep_search", "search_file_content")
_VERDICTS: dict[str, Verdict] = {"allow": "allow", "ask_user": "escalate", "deny": "block"}
_CLASS_NAMES = {"ShellTool": "run_shell_command", "ReadFileTool": "read_file", "WriteFileTool": "write_file"}
_CLASS_NAMES |= {"EditTool": "replace", "WebFetchTool": "web_fetch", "GlobTool": "glob", "GrepTool": "grep_search"}


class _GeminiRule(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    decision: Literal["allow", "ask_user", "deny"]
    tool_name: str | list[str] = "*"
    mcp_name: str = ""
    command_prefix: str | list[str] = []
    command_regex: str = ""
    priority: float = 0
    deny_message: str = ""


def _policy() -> Policy:
    policy = Policy("Gemini CLI", "escalate", _SHELL, handoffs=[("*", "allow")])
    tools = (*_NEVER_ASKS, "google_web_search", "write_todos")
    policy.permissions.append(Permission("the tools that never ask", "allow", tools, rank=-1))
    return policy


def read_policy(settings: dict[str, Any]) -> Policy:
    policy = _policy()
    for number, given in enumerate(msgspec.convert(settings["rule"], list[dict[str, Any]]), start=1):
        source = (
            f"rule {number} ({given.get('commandPrefix') or given.get('commandRegex') or given.get('toolName', '*')})"
        )
        given = {("denyMessage" if key == "deny_message" else key): value for key, value in given.items()}
        if "modes" in given and given.get("decision") != "allow":
            policy.leave_out(f"the modes of {source}", "a Charter has no modes, so the rule holds in all")
            del given["modes"]
        if unknown := given.keys() - set(_GeminiRule.__struct_encode_fields__):
            policy.leave_out(source, f"a Charter has nothing like {', '.join(sorted(unknown))}")
            continue
        rule = msgspec.convert(given, _GeminiRule)
        base = Permission(source, _VERDICTS[rule.decision], _SHELL, rank=rule.priority, reason=rule.deny_message)
        if rule.command_regex:
            policy.permissions.append(replace(base, subject="expression", pattern=rule.command_regex))
        elif rule.command_prefix:
            policy.permissions += [
                replace(base, subject="command", pattern=f"{each} *") for each in _listed(rule.command_prefix)
            ]
        else:
            policy.permissions += [_of_tool(base, tool, rule.mcp_name) for tool in _listed(rule.tool_name)]
    return policy


def read_settings(settings: dict[str, Any]) -> Policy:
    policy, tools = _policy(), msgspec.convert(settings.get("tools", {}), dict[str, Any])
    lists: dict[Verdict, Any] = {
        "allow": tools.get("allowed", settings.get("allowedTools", [])),
        "block": tools.get("exclude", settings.get("excludeTools", [])),
    }
    for verdict, entries in lists.items():
        for entry in msgspec.convert(entries, list[str]):
            name, _, prefix = entry.removesuffix(")").partition("(")
            base, name = Permission(entry, verdict, _SHELL), _CLASS_NAMES.get(name, name)
            if prefix and name not in _SHELL:
                policy.leave_out(entry, "only the shell tool takes a pattern")
            else:
                policy.permissions.append(
                    replace(base, subject="command", pattern=f"{prefix} *") if prefix else _of_tool(base, name)
                )
    if "core" in tools or "coreTools" in settings:
        policy.leave_out("tools.core", "it says which tools the host offers, and the host goes on applying it")
    return policy


def _of_tool(base: Permission, tool: str, server: str = "") -> Permission:
    if not server and (found := re.fullmatch(r"mcp_([^_]+)_(.+)|mcp_(\*)|(.+?)__(.+)", tool)):
        server, tool, *_ = (*filter(None, found.groups()), "*")
    return replace(base, tools=(tool,), server=server)


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value
