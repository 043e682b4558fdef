"""Why an action gets its verdict, in words."""

from collections.abc import Iterator

from xybern.charter.clauses import Answer, Clause, operands
from xybern.charter.conditions import Condition
from xybern.charter.engine import Charter
from xybern.charter.entries import Budget, Capability, Rule
from xybern.model.evaluation import BuiltIn
from xybern.model.names import action_key, agent_key
from xybern.model.request import Request


def explain(charter: Charter, action: Request) -> list[str]:
    lines: list[str] = []
    for hop in action.hops:
        lines += _handoff(charter, hop.source, hop.target)
    if action.target is not None:
        return lines + list(_handoff(charter, action.agent, action.target))

    for grant, hop in charter.routes.grants_above(action):
        lines.append(f"grant (line {grant.line}): {grant.objection(action, hop) or 'covers this call'}")
        lines += _condition("when", grant.when, action)
        if grant.max_actions is not None:
            lines.append(f"  takes 1 of {grant.max_actions} actions")
    for entry in sorted(charter.planner.index.find(action.agent, action.name), key=lambda entry: entry.line):
        if isinstance(entry, Rule):
            lines += _rule(entry, action)
        elif isinstance(entry, Capability):
            inside = entry.covers(action_key(action.name))
            lines.append(
                f"can (line {entry.line}): {action.name} is {'inside' if inside else 'outside'} it" + _so(inside)
            )
        elif isinstance(entry, Budget):
            lines.append(_budget(entry, action))
    match = charter.match(action)
    if match.rule == BuiltIn.DEFAULT:
        lines.append(f"default: no rule matches for certain, so {match.verdict}")
    return lines


def _so(passes: bool) -> str:
    return "" if passes else ", so block"


def _title(kind: str, name: str, line: int) -> str:
    return f"{kind} (line {line})" if name == f"line {line}" else f"{kind} {name} (line {line})"


def _handoff(charter: Charter, source: str, target: str) -> Iterator[str]:
    entries = charter.routes.naming(target)
    for entry in entries:
        match = entry.admission.match
        outcome = (
            f"admits {source}, so {match.verdict}" if entry.admits(agent_key(source)) else f"does not admit {source}"
        )
        yield f"{_title('hand-off', match.rule, entry.line)}: names {target}, and {outcome}"
    if not entries:
        yield f"default: no hand-off entry names {target}, so {charter.contents.default.match.verdict}"


def _rule(rule: Rule, action: Request) -> Iterator[str]:
    match = rule.finding.match
    outcome = f"matches, so {match.verdict}" if rule.apply(action) else "does not match"
    yield f"{_title('rule', match.rule, rule.line)}: {outcome}"
    yield from _condition("when", rule.when, action)
    yield from _condition("unless", rule.unless, action)


def _budget(budget: Budget, action: Request) -> str:
    charge = budget.charge(action)
    if charge.amount is None:
        outcome = f"the amount is negative or cannot be read, so {budget.verdict}"
    else:
        outcome = f"takes {charge.amount:f} of {budget.limit:f} per {budget.per}; going over means {budget.verdict}"
    return f"{_title('budget', budget.rule, budget.line)}: {outcome}"


def _condition(lead: str, condition: Condition | None, action: Request, depth: int = 1) -> Iterator[str]:
    if condition is None:
        return
    start = "  " * depth + lead
    answer = condition.holds(action)
    if isinstance(condition, Clause):
        tests = " and ".join(f"{test} {', '.join(operands(node))}" for test, node in condition.tests.items())
        path = condition.path.name + "?" * condition.path.optional
        counted = f", which counts as {_said(not condition.strict)}" if isinstance(answer, str) else ""
        yield f"{start} {path} {tests}: {_said(answer)}{counted}"
        return
    yield f"{start} {'all' if condition.needs_all else 'any'} of these: {_said(answer)}"
    for part in condition.parts:
        yield from _condition("-", part, action, depth + 1)


def _said(answer: Answer) -> str:
    return "unknown" if isinstance(answer, str) else "yes" if answer else "no"
