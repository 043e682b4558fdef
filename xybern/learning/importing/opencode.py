"""This module reads the `permission` of opencode.json, where the last rule that matches wins."""

import re
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from xybern.learning.importing.permissions import Permission, Policy
from xybern.model.evaluation import Verdict

_Action = Literal["allow", "ask", "deny"]
_VERDICTS: dict[str, Verdict] = {"allow": "allow", "ask": "escalate", "deny": "block"}
_TOOLS = {"edit": ("edit", "write", "patch", "multiedit", "apply_patch")}
_THE_HOSTS_OWN = ("external_directory", "doom_loop")


def read(settings: dict[str, Any]) -> Policy:
    policy = Policy("OpenCode", "allow", ("bash",), ("filePath", "file_path", "path"))
    given = settings.get("permission", {})
    tools = msgspec.convert({"*": given} if isinstance(given, str) else given, dict[str, _Action | dict[str, _Action]])
    switched = msgspec.convert(settings.get("tools", {}), dict[str, bool])
    for tool, rules in [*((tool, "deny") for tool, is_on in switched.items() if not is_on), *tools.items()]:
        for pattern, action in ({"*": rules} if isinstance(rules, str) else rules).items():
            _add(policy, tool, pattern, _VERDICTS[action])
    for name, agent in msgspec.convert(settings.get("agent", {}), dict[str, dict[str, Any]]).items():
        if agent.keys() & {"permission", "tools"}:
            policy.leave_out(f"agent.{name}", "add rules with `agent` for what differs for this one")
    return policy


def _add(policy: Policy, tool: str, pattern: str, verdict: Verdict) -> None:
    source = tool if pattern == "*" else f"{tool}: {pattern}"
    base = Permission(source, verdict, _TOOLS.get(tool, (tool,)), rank=len(policy.permissions))
    if tool == "*" == pattern and not policy.permissions:
        policy.default = verdict
    elif tool in _THE_HOSTS_OWN:
        policy.leave_out(source, "it is a check of the host's own, which goes on making it")
    elif tool == "task":
        policy.handoffs.append((pattern, verdict))
    elif pattern == "*":
        policy.permissions.append(base)
    elif tool == "bash":
        policy.permissions.append(replace(base, subject="command", pattern=pattern))
    elif tool in ("read", "edit"):
        policy.permissions.append(replace(base, subject="read" if tool == "read" else "edit", pattern=_path(pattern)))
    elif tool == "webfetch" and (found := re.fullmatch(r"(?:https?|\*)://((?:\*\.)?[\w.-]+)/\*", pattern)):
        policy.permissions.append(replace(base, subject="host", pattern=found[1]))
    else:
        policy.leave_out(source, f"it is not known which argument of {tool} that pattern is for")


def _path(pattern: str) -> str:
    """There `*` also matches slashes."""
    pattern = re.sub(r"(?<=/)\*(?!\*)", "**/*", pattern.replace("$HOME", "~"))
    return pattern if pattern.startswith(("/", "~", "./", "*")) else f"./{pattern}"
