"""This module explains in words why a request gets its verdict."""

from collections.abc import Iterator

from xybern.charter.clauses import Answer, Clause, operands
from xybern.charter.conditions import Condition
from xybern.charter.document import Node
from xybern.charter.entries import Budget, Capability, Rule
from xybern.charter.handoffs import Routes
from xybern.charter.plans import Planner
from xybern.model.names import action_key, agent_key
from xybern.model.request import Context, Request


def explain(planner: Planner, routes: Routes, request: Request, context: Context) -> list[str]:
    lines: list[str] = []
    for hop in request.hops:
        lines += _handoff(routes, hop.source, hop.target)
    if request.target is not None:
        return lines + list(_handoff(routes, request.agent, request.target))

    for grant, hop in routes.grants_above(request):
        lines.append(f"grant (line {grant.line}): {grant.objection(request, context, hop) or 'covers this call'}")
        lines += _condition("when", grant.when, request, context)
        if grant.max_actions is not None:
            lines.append(f"  takes 1 of {grant.max_actions} actions")
    for entry in sorted(planner.index.find(request.agent, request.action), key=lambda entry: entry.line):
        if isinstance(entry, Rule):
            lines += _rule(entry, request, context)
        elif isinstance(entry, Capability):
            outcome = "inside it" if entry.covers(action_key(request.action)) else "outside it, so block"
            lines.append(f"can (line {entry.line}): {request.action} is {outcome}")
        elif isinstance(entry, Budget):
            lines.append(_budget(entry, request))
    return lines


def _title(kind: str, name: str, line: int) -> str:
    return f"{kind} (line {line})" if name == f"line {line}" else f"{kind} {name} (line {line})"


def _handoff(routes: Routes, source: str, target: str) -> Iterator[str]:
    entries = routes.naming(target)
    for entry in entries:
        evaluation = entry.admission
        outcome = (
            f"admits {source}, so {evaluation.verdict}"
            if entry.admits(agent_key(source))
            else f"does not admit {source}"
        )
        yield f"{_title('hand-off', evaluation.rule, entry.line)}: names {target}, and {outcome}"
    if not entries:
        yield f"default: no hand-off entry names {target}, so {routes.between(source, target).evaluation.verdict}"


def _rule(rule: Rule, request: Request, context: Context) -> Iterator[str]:
    evaluation = rule.evaluation
    effect = f"and would {evaluation.verdict} if it were not a shadow" if rule.is_shadow else f"so {evaluation.verdict}"
    outcome = f"matches, {effect}" if rule.apply(request, context) else "does not match"
    yield f"{_title('rule', evaluation.rule, rule.line)}: {outcome}"
    yield from _condition("when", rule.when, request, context)
    yield from _condition("unless", rule.unless, request, context)


def _budget(budget: Budget, request: Request) -> str:
    charge = budget.charges(request)[0]
    if charge.amount is None and budget.charge(request).amount is not None:
        outcome = f"{budget.per} cannot be read, so {budget.verdict}"
    elif charge.amount is None:
        outcome = f"the amount is negative or cannot be read, so {budget.verdict}"
    else:
        outcome = f"takes {charge.amount:f} of {budget.limit:f} per {budget.per}; going over means {budget.verdict}"
    return f"{_title('budget', budget.rule, budget.line)}: {outcome}"


def _condition(
    lead: str, condition: Condition | None, request: Request, context: Context, depth: int = 1
) -> Iterator[str]:
    if condition is None:
        return
    start = "  " * depth + lead
    answer = condition.holds(request, context)
    if isinstance(condition, Clause):
        tests = " and ".join(f"{test} {_written(test, node)}" for test, node in condition.tests.items())
        path = condition.path.name + "?" * condition.path.optional
        counted = f", which counts as {_said(not condition.strict)}" if isinstance(answer, str) else ""
        yield f"{start} {path} {tests}: {_said(answer)}{counted}"
        return
    yield f"{start} {'all' if condition.needs_all else 'any'} of these: {_said(answer)}"
    for part in condition.parts:
        yield from _condition("-", part, request, context, depth + 1)


def _written(test: str, node: Node) -> str:
    """Every entry of a `where` must hold, so it is shown as it was typed."""
    if test != "where":
        return ", ".join(operands(node))
    if isinstance(node.value, dict):
        return "{" + ", ".join(f"{key}: {_written(test, inner)}" for key, inner in node.value.items()) + "}"
    return (
        f"[{', '.join(_written(test, item) for item in node.value)}]"
        if isinstance(node.value, list)
        else str(node.value)
    )


def _said(answer: Answer) -> str:
    return "unknown" if isinstance(answer, str) else "yes" if answer else "no"
