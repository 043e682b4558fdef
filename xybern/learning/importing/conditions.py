"""This module says a host's permissions in the Charter's tests, and gives a call that each one matches."""

import re
from typing import Any

from xybern.charter.shell import patterns
from xybern.learning.importing.permissions import Permission, Policy

Condition = dict[str, Any]


def command_pattern(permission: Permission) -> str | None:
    """Returns the pattern for `command`, if the host's glob is the plain words of one command."""
    glob = " ".join(permission.pattern.split())
    if not patterns.is_valid(glob) or re.search(r" ![^ =]|\\", glob):
        return None
    if glob.endswith("*"):
        return glob.removesuffix(" *")
    return f"{glob} $"


def objection(permission: Permission) -> str | None:
    """Returns why a permission cannot be carried over, if it cannot."""
    is_loose = permission.subject == "expression" or (
        permission.subject == "command" and not command_pattern(permission)
    )
    if is_loose and permission.verdict == "allow" and (permission.subject == "expression" or "*" in permission.pattern):
        return "as an expression it would also permit any command that is joined to it"
    if permission.subject in ("read", "edit") and re.search(r"[$\0{\[]|^!", permission.pattern):
        return "`named` takes only the wildcards `*`, `?` and `**`"
    return None


def matching(permissions: list[Permission], policy: Policy, *, strict: bool) -> Condition | None:
    """Returns the condition that any of these permissions matches. They are all about the same kind of argument."""
    subject, given = permissions[0].subject, list(dict.fromkeys(each.pattern for each in permissions))
    if subject == "tool":
        return None
    if subject == "host":
        return {"args.url": {"host": given}}
    if subject in ("read", "edit"):
        test = {"named": given}
        if not strict:
            return {"any": [{f"args.{name}?": test} for name in policy.path_arguments]}
        one_is_given = {"any": [{f"args.{name}": {"exists": True}} for name in policy.path_arguments]}
        return one_is_given | {f"args.{name}?": test for name in policy.path_arguments}
    plain = [each for each in permissions if each.subject == "command" and command_pattern(each)]
    tests = {
        "command": list(dict.fromkeys(command_pattern(each) for each in plain)),
        "matches": [_expression(each) for each in permissions if each not in plain],
    }
    tests = {name: operands for name, operands in tests.items() if operands}
    return {"args.command": {"either": tests} if len(tests) > 1 else tests}


def of_tools(permission: Permission) -> Condition:
    return {"tool": {"like": list(permission.tools)}} | (
        {"server": {"like": permission.server}} if permission.server else {}
    )


def _expression(permission: Permission) -> str:
    if permission.subject == "expression":  # Gemini's is matched from the command's start, inside JSON.
        return r"(?:^|[;&|(\n])\s*(?:" + permission.pattern.removeprefix("^") + ")"
    glob, is_open = permission.pattern.removesuffix(" *"), permission.pattern.endswith(" *")
    text = re.sub(r"[][(){}.+?^$|\\]", r"\\\g<0>", glob).replace("*", ".*")
    return text if permission.verdict == "allow" else re.sub(r"\s+", r"\\s*", text) + r"(?:\s|$)" * is_open


def examples(permission: Permission, policy: Policy) -> list[dict[str, Any]]:
    """Returns the arguments of calls that the permission matches."""
    sample = re.sub(r"\*+|\?", "x", permission.pattern) + "/x" * (permission.pattern == ".")
    if permission.subject == "command":
        return [{"command": line} for line in permission.examples or [sample]]
    if permission.subject in ("read", "edit"):
        return [{policy.path_arguments[0]: sample}]
    if permission.subject == "host":
        return [{"url": f"https://{sample}/"}]
    return [{}] if permission.subject == "tool" else []
