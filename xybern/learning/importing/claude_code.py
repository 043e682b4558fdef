"""This module reads the `permissions` of Claude Code's settings.json."""

import re
from typing import Any

import msgspec

from xybern.learning.importing.permissions import Permission, Policy
from xybern.model.evaluation import Verdict

_SHELL = ("Bash", "Monitor")
_READING = ("Read", "Grep", "Glob", "NotebookRead")
_EDITING = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_NEVER_ASKS = (
    *("TodoWrite", "TaskCreate", "TaskUpdate", "TaskList", "TaskGet", "TaskOutput", "AskUserQuestion"),
    *("EnterPlanMode", "ExitPlanMode", "ToolSearch", "Grep", "Glob"),
)
_LISTS: dict[str, Verdict] = {"allow": "allow", "ask": "escalate", "deny": "block"}
_DEFAULTS: dict[str, Verdict] = {"bypassPermissions": "allow", "dontAsk": "block"}


def read(settings: dict[str, Any]) -> Policy:
    given = dict(settings["permissions"])
    mode = msgspec.convert(given.pop("defaultMode", "default"), str)
    policy = Policy("Claude Code", _DEFAULTS.get(mode, "escalate"), _SHELL, ("file_path", "notebook_path", "path"))
    if mode in ("plan", "auto"):
        policy.leave_out(f"defaultMode {mode}", "a Charter has no such mode, so what is not listed asks a person")
    policy.permissions.append(Permission("the tools that never ask", "allow", _NEVER_ASKS, rank=-1))
    policy.handoffs.append(("*", "allow"))
    for folder in [".", *msgspec.convert(given.pop("additionalDirectories", []), list[str])]:
        pattern = folder if folder.startswith(("/", "~", "./", "../")) or folder in (".", "..") else f"./{folder}"
        policy.permissions.append(Permission(f"reading in {folder}", "allow", _READING, "read", pattern))
        if mode == "acceptEdits":
            policy.permissions.append(Permission(f"acceptEdits in {folder}", "allow", _EDITING, "edit", pattern))
    for key, verdict in _LISTS.items():
        for rule in msgspec.convert(given.pop(key, []), list[str]):
            _add(policy, rule, verdict)
    for key in [*given, *(key for key in ("sandbox", "hooks") if key in settings)]:
        policy.leave_out(key, "it is a setting of the host, which goes on applying it")
    return policy


def _add(policy: Policy, rule: str, verdict: Verdict) -> None:
    found = re.fullmatch(r"([\w*.-]+)(?:\((.*)\))?", rule.strip(), re.DOTALL)
    if not found:
        policy.leave_out(rule, "it is not in the form Tool or Tool(pattern)")
        return
    tool, specifier = found[1], "" if found[2] == "*" else found[2] or ""
    tools = {"Bash": _SHELL, "Read": _READING, "Edit": _EDITING}.get(tool, (tool,))
    add = policy.permissions.append
    if tool in ("Agent", "Task"):
        policy.handoffs.append((specifier or "*", verdict))
    elif tool.startswith("mcp__") and not specifier:
        server, _, name = tool.removeprefix("mcp__").partition("__")
        add(Permission(rule, verdict, (name or "*",), server=server))
    elif not specifier:
        add(Permission(rule, verdict, tools))
    elif tool == "Bash":
        add(Permission(rule, verdict, tools, "command", re.sub(r":\*$", " *", specifier)))
        if specifier.endswith(":*") and re.match(r"(?:npm|pnpm|yarn|bun) run \S+$", specifier):
            add(Permission(rule, verdict, tools, "command", specifier))  # Scripts are often named as `test:unit` is.
    elif tool in _READING or tool in _EDITING:
        add(Permission(rule, verdict, tools, "read" if tool in _READING else "edit", _path(specifier, verdict)))
    elif tool == "WebFetch" and specifier.startswith("domain:"):
        add(Permission(rule, verdict, tools, "host", specifier.removeprefix("domain:")))
    else:
        policy.leave_out(rule, f"it is not known which argument of {tool} that pattern is for")


def _path(specifier: str, verdict: Verdict) -> str:
    """Two slashes start an absolute path there, and one starts from the project."""
    if specifier.startswith("/"):
        return specifier[1:] if specifier.startswith("//") else f".{specifier}"
    if specifier.startswith(("~", "./", "../")) or verdict != "allow":
        return specifier
    return f"./{specifier}" if "/" in specifier.rstrip("/") else f"./**/{specifier}"
