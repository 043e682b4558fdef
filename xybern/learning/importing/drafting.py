"""This module writes the Charter for a host's permissions.

A Charter's strictest rule wins. So where the host lets a looser rule overrule a stricter one, that gets an `unless`.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from xybern.charter import Charter
from xybern.exceptions import CharterError
from xybern.learning.importing import conditions
from xybern.learning.importing.permissions import Permission, Policy
from xybern.learning.writing import DraftWriter
from xybern.model.evaluation import STRICTNESS
from xybern.util.globs import matcher

Entry = dict[str, Any]

_VERBS = {"allow": "allow", "escalate": "ask before", "block": "deny"}


class Imported(NamedTuple):
    text: str
    left_out: list[str]


def draft(policy: Policy, name: str) -> Imported:
    kept = []
    for permission in policy.permissions:
        if why := conditions.objection(permission) or _fault(permission, policy):
            policy.leave_out(f"{_VERBS[permission.verdict]} {permission.source}", why)
        else:
            kept.append(permission)
    kept = _with_default(kept, policy)
    handoffs = [{"to": target, "then": verdict} for target, verdict in dict(policy.handoffs).items()]
    sections = {"rules": list(_rules(kept, policy)), "handoffs": handoffs}
    sections["tests"] = list(_tests(kept, policy, Charter.parse(_written(policy, name, sections))))
    return Imported(_written(policy, name, sections), list(dict.fromkeys(policy.left_out)))


def _fault(permission: Permission, policy: Policy) -> str | None:
    """Returns why the Charter would not load with it."""
    entry = _entry([permission], [], policy)
    try:
        Charter.parse(_written(Policy("", "block", ()), "", {"rules": [entry]}))
    except CharterError as error:
        return str(error).partition("\n")[0].partition(": ")[2]
    return None


def _with_default(permissions: list[Permission], policy: Policy) -> list[Permission]:
    """A permission on every tool becomes the default, and those that it overrules go."""
    general = [each for each in permissions if each.tools == ("*",) and each.subject == "tool" and not each.server]
    if not general:
        return permissions
    top = max(general, key=lambda each: (each.rank, STRICTNESS[each.verdict]))
    policy.default = top.verdict
    return [each for each in permissions if (each.rank, STRICTNESS[each.verdict]) > (top.rank, STRICTNESS[top.verdict])]


def _rules(permissions: list[Permission], policy: Policy) -> Iterator[Entry]:
    groups: dict[object, tuple[list[Permission], list[Permission]]] = {}
    for permission in permissions:
        if permission.verdict == "allow" == policy.default:
            continue
        looser = [other for other in permissions if _overrules(other, permission)]
        if any(_replaces(other, permission) for other in looser):
            continue
        tools = permission.tools if permission.subject != "tool" or looser else ()
        key = permission.verdict, _family(permission), tools, permission.server, permission.reason, tuple(looser)
        groups.setdefault(key, ([], looser))[0].append(permission)
    for group, looser in groups.values():
        yield _entry(group, looser, policy)
        if group[0].subject in ("read", "edit") and group[0].verdict != "allow":  # The shell reaches files too.
            named = [each.pattern for each in group] + [f"!{each.pattern}" for each in looser]
            when = {"args.command": {"reads" if group[0].subject == "read" else "writes": {"named": named}}}
            yield _entry(group, [], policy) | {"action": list(policy.shell), "when": when}


def _family(permission: Permission) -> str:
    return "command" if permission.subject == "expression" else permission.subject


def _overrules(other: Permission, permission: Permission) -> bool:
    if other.rank <= permission.rank or STRICTNESS[other.verdict] >= STRICTNESS[permission.verdict]:
        return False
    if permission.server or other.server:  # One tool of a server may be excepted from a rule on all of them.
        overlap = _covers(other.tools, permission.tools) or _covers(permission.tools, other.tools)
        servers = (other.server or "*",), (permission.server or "*",)
        return overlap and other.subject == permission.subject and (_covers(*servers) or _covers(*servers[::-1]))
    covers = _covers(other.tools, permission.tools)
    if other.subject == "tool" or permission.subject == "tool":
        return covers
    return covers and _family(other) == _family(permission)


def _covers(globs: tuple[str, ...], names: tuple[str, ...]) -> bool:
    return all(any(matcher(glob)(name) for glob in globs) for name in names)


def _replaces(other: Permission, permission: Permission) -> bool:
    """Say whether a permission that overrules another leaves nothing of it."""
    on_its_server = not other.server or bool(permission.server and matcher(other.server)(permission.server))
    return other.subject == "tool" and on_its_server and _covers(other.tools, permission.tools)


def _entry(group: list[Permission], looser: list[Permission], policy: Policy) -> Entry:
    first = group[0]
    entry: Entry = {"action": list(dict.fromkeys(tool for each in group for tool in each.tools))}
    if first.server:
        entry["server"] = first.server
    if when := conditions.matching(group, policy, strict=first.verdict == "allow"):
        entry["when"] = when
    if whole_tools := [each for each in looser if each.subject == "tool"]:
        entry["unless"] = {"any": list(map(conditions.of_tools, whole_tools))}
    elif exceptions := [each for each in looser if each.verdict == "allow" or each.subject != "expression"]:
        entry["unless"] = conditions.matching(exceptions, policy, strict=True)
    entry["then"] = first.verdict
    if first.verdict != "allow":
        entry["reason"] = first.reason or f"Your {policy.host} permissions {_VERBS[first.verdict]} this"
    return entry


def _tests(permissions: list[Permission], policy: Policy, charter: Charter) -> Iterator[Entry]:
    """A call that a permission matches should get its verdict. Where it does not, the person is told."""
    seen = set()
    conditional = {tool for each in permissions if each.subject != "tool" for tool in each.tools} | {*policy.shell}
    for permission in permissions:
        action, server = (re.sub(r"[*?]", "x", glob) for glob in (permission.tools[0], permission.server))
        for arguments in conditions.examples(permission, policy):
            if (key := (action, server, str(arguments))) in seen:
                continue
            verdict = charter.decide("agent", action, arguments, server=server or None).verdict
            if verdict == permission.verdict:
                seen.add(key)
                yield (
                    {"action": action} | ({"server": server} if server else {}) | {"args": arguments, "expect": verdict}
                )
            elif permission.rank >= 0 and (arguments or action not in conditional):
                example = next(iter(arguments.values()), action)
                policy.leave_out(
                    f"{_VERBS[permission.verdict]} {permission.source}",
                    f"the Charter's verdict on `{example}` is {verdict}",
                )


def _written(policy: Policy, name: str, sections: dict[str, list[Entry]]) -> str:
    writer = DraftWriter()
    writer.comment(f"These are the {policy.host} permissions of {name}.")
    if policy.left_out:
        writer.comment("These were not carried over:")
    for note in dict.fromkeys(policy.left_out):
        writer.comment(f"- {note}")
    writer.lines += ["charter: 1", f"default: {policy.default}"]
    for section, entries in sections.items():
        writer.lines += ["", f"{section}:"] if entries else []
        for entry in entries:
            if section == "rules":
                writer.blank()
                entry = {"id": writer.name(_VERBS[entry["then"]], entry.get("server") or entry["action"][0]), **entry}
            writer.entry(entry, brief=section != "rules")
    return writer.text()
