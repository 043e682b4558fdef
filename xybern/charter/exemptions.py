"""Proposing the edit that stops a Charter from holding one call. The rest of its text, comments included, is kept."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from xybern.charter.engine import Charter
from xybern.exceptions import CharterError
from xybern.model.coverage import coverage_of, value_at
from xybern.model.evaluation import BuiltIn, Evaluation
from xybern.model.request import NEW_SESSION, NO_CONTEXT, Request
from xybern.util.globs import is_glob
from xybern.values.masking import MASK

_MAX_RULES = 20


def propose(text: str, request: Request) -> str | None:
    """Exempt the calls that have this one's user, and its values in the arguments that the rules read.

    Give None where no such edit can be found, as for a budget, a hand-off, or a rule of an included file.
    """
    if request.target is not None or is_glob(request.agent) or is_glob(request.action):
        return None
    try:
        evaluation = Charter.parse(text).evaluate(request, NO_CONTEXT)
        condition = _condition(request, evaluation)
        if evaluation.verdict != "escalate" or MASK in json.dumps(condition, ensure_ascii=False):
            return None
        for _ in range(_MAX_RULES):
            charter = Charter.parse(text)
            evaluation = charter.evaluate(request, NO_CONTEXT)  # Any rule on history might be one that held it.
            if evaluation.verdict == "allow" or evaluation.rule == BuiltIn.DEFAULT:
                break
            if evaluation.verdict != "escalate":
                return None
            [line] = (rule.line for rule in charter.contents.rules if rule.evaluation.rule == evaluation.rule)
            text = _exempting(text, line, request, condition)
        if evaluation.verdict != "allow":
            scope = {"agent": request.agent, "action": request.action} | ({"when": condition} if condition else {})
            text = _with_rule(text, _flow(scope | {"then": "allow"}))
        return text if Charter.parse(text).evaluate(request, NEW_SESSION).verdict == "allow" else None
    except (CharterError, ValueError, yaml.YAMLError):
        return None


def _condition(request: Request, evaluation: Evaluation) -> dict[str, Any]:
    paths = coverage_of(request, evaluation).paths or tuple(request.arguments)
    tests = {key: test for path in paths for key, test in _tests(f"args.{path}", value_at(request.arguments, path))}
    return tests | ({"user": request.user} if request.user else {})


def _tests(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _tests(f"{path}.{name}", inner)
    else:
        yield path, {"exists": False} if value in (None, "", [], {}) else value


def _exempting(text: str, line: int, request: Request, condition: dict[str, Any]) -> str:
    rules = _rules(text)
    [rule] = (node for node in (rules[1].value if rules else ()) if node.start_mark.line + 1 == line)
    if not condition:  # Nothing tells such calls apart, so only the rule's list of tools can change.
        return _without_action(text, rule, request.action)
    if unless := _entry(rule, "unless"):
        key, old = unless
        return _replaced(text, key, old, f"unless: {{any: [{_one_line(old)}, {_flow(condition)}]}}")
    [then] = (key.start_mark for key, _ in rule.value if key.value == "then")
    gap = ", " if rule.flow_style else "\n" + " " * then.column
    return f"{text[: then.index]}unless: {_flow(condition)}{gap}{text[then.index :]}"


def _without_action(text: str, rule: yaml.Node, action: str) -> str:
    [(key, actions)] = (pair for pair in rule.value if pair[0].value == "action")
    names = [node.value for node in actions.value] if isinstance(actions, yaml.SequenceNode) else [actions.value]
    names.remove(action)
    if names:
        return _replaced(text, key, actions, f"action: {_flow(names)}")
    kept = (pair for pair in rule.value if pair[0].value in ("id", "action", "agent", "when", "unless"))
    fields = ", ".join(f"{key.value}: {_one_line(value)}" for key, value in kept)
    return _replaced(text, rule, rule, f"{{{fields}, then: allow}}")


def _with_rule(text: str, rule: str) -> str:
    rules = _rules(text)
    if rules is None:
        return f"{text.rstrip()}\n\nrules:\n  - {rule}\n"
    key, listed = rules
    if not isinstance(listed, yaml.SequenceNode) or not listed.value:
        return _replaced(text, key, listed, f"rules: [{rule}]")
    start = listed.start_mark
    if listed.flow_style:
        return f"{text[: start.index + 1]}{rule}, {text[start.index + 1 :]}"
    return f"{text[: start.index]}- {rule}\n{' ' * start.column}{text[start.index :]}"


def _rules(text: str) -> tuple[yaml.Node, yaml.Node] | None:
    root = yaml.compose(text, yaml.SafeLoader)
    return _entry(root, "rules") if root else None


def _entry(mapping: yaml.Node, name: str) -> tuple[yaml.Node, yaml.Node] | None:
    return next((pair for pair in mapping.value if pair[0].value == name), None)


def _replaced(text: str, first: yaml.Node, last: yaml.Node, new: str) -> str:
    """A block's own end is where the next thing starts, so go by its last value."""
    while isinstance(last, yaml.CollectionNode) and not last.flow_style:
        last = last.value[-1] if isinstance(last, yaml.SequenceNode) else last.value[-1][1]
    end = len(text[: last.end_mark.index].rstrip())
    return text[: first.start_mark.index] + new + text[end:]


def _one_line(node: yaml.Node) -> str:
    """Everything inside a flow sequence is written in flow style, with its quotes as they were typed."""
    wrapped = yaml.SequenceNode("tag:yaml.org,2002:seq", [node], flow_style=True)
    return str(yaml.serialize(wrapped, width=1 << 30, allow_unicode=True)).strip()[1:-1]


def _flow(value: object) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=1 << 30, allow_unicode=True).strip()
