"""The linter warns about a Charter that loads, but may not mean what its author does."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from xybern.charter.clauses import Clause, operands
from xybern.charter.conditions import Condition, Group, clauses
from xybern.charter.document import Fault
from xybern.charter.engine import Charter
from xybern.charter.entries import Budget, Capability, Rule
from xybern.charter.index import Index
from xybern.charter.notations import mistakes
from xybern.charter.reader import suggest
from xybern.charter.readings import as_number
from xybern.charter.records import tools_read
from xybern.charter.sources import place
from xybern.charter.tool_schemas import Schema, absent_step, choices
from xybern.model.agents import Agent
from xybern.model.evaluation import STRICTNESS
from xybern.model.names import action_key, agent_key, match_key
from xybern.model.request import NO_CONTEXT, Request
from xybern.util.globs import is_glob, matcher
from xybern.util.text import counted

Known = Mapping[str, Mapping[str, Schema | None]]  # This maps agent and tool to a JSON Schema.

_ADDRESS = re.compile(r"@|://|^[*.]*[\w*-]+(?:\.[\w*-]+)*\.(?:com|org|net|io|dev|example|internal|local|[a-z]{2}/)")
_ADDRESS_NAME = re.compile(r"url|uri|e?mail|domain|recipient|^(?:to|b?cc)$", re.IGNORECASE)
_PATH = re.compile(r"^(?:[~.*]*/|[A-Za-z]:\\)")
_PATH_NAME = re.compile(r"path|file|folder|dir", re.IGNORECASE)
_LOOK_ALIKES = re.compile(r"(?=.*[a-z]).*[\u0370-\u052f\u200b-\u200f\u2010-\u201f\ufeff]")
_MAX_NAMED = 12
_SOON = 14  # A rule that lapses within so many days gets a warning.


def tools_of(agents: Iterable[Agent]) -> Known:
    return {agent.name: {tool.name: tool.schema for tool in agent.tools} for agent in agents}


def warnings(charter: Charter, known: Known) -> list[str]:
    """Give each warning as `origin:line: doubt; suggestion`. Those about tools need `known` to list some."""
    found = [*_of_conditions(charter), *_of_rules(charter), *_of_handoffs(charter, known)]
    found += mistakes(charter.contents)
    if any(known.values()):
        found += [*_of_names(charter, known), *_of_coverage(charter, known)]
    return [f"{place(charter.origin, line)}: {message}" for line, message in sorted(set(found))]


def _of_conditions(charter: Charter) -> Iterator[Fault]:
    contents = charter.contents
    labels = {label for traits in contents.traits for label in traits.labels}
    conditions = [condition for rule in contents.rules for condition in (rule.when, rule.unless)]
    conditions += [entry.grant.when for entry in contents.handoffs if entry.grant]
    for clause in clauses(*conditions):
        if better := _better_test(clause):
            yield clause.line, f"`like` and `contains` also let look-alikes of {clause.path.name} in; use `{better}`"
        if _is_empty_range(clause):
            yield clause.line, f"no number passes all the tests on {clause.path.name}; check the bounds"
        if clause.path.name == "risk" and not clause.path.optional and not any(t.risk for t in contents.traits):
            yield clause.line, "no action has a `risk`, so it is always unknown; declare it under `actions`"
        if clause.path.name == "server" and "mcp__" in str(_form(clause)):
            yield clause.line, "no server is named so; write its name without `mcp__`"
        if "judge" in clause.tests and contents.judge is None:
            yield clause.line, "no model is named, so `judge` is always unknown; add `judge: {url: …, model: …}`"
        for label in _named(clause, "label:"):
            if label not in labels:
                yield clause.line, f"no action has the label `{label}`; {suggest(label, labels, 'add it in `actions`')}"


def _named(clause: Clause, kind: str) -> list[str]:
    return [mark.removeprefix(kind) for mark in clause.marks if mark.startswith(kind)]


def _better_test(clause: Clause) -> str | None:
    loose = [text for test in ("like", "contains") if test in clause.tests for text in operands(clause.tests[test])]
    if not loose or not clause.strict or clause.path.name == "server" or clause.tests.keys() & {"host", "under"}:
        return None
    name = "".join(clause.path.steps[-1:])
    if any(map(_ADDRESS.search, loose)) or _ADDRESS_NAME.search(name):
        return "host"
    names_folder = _PATH_NAME.search(name) and any("/" in text or "\\" in text for text in loose)
    return "under" if names_folder or any(map(_PATH.search, loose)) else None


def _is_empty_range(clause: Clause) -> bool:
    bounds = {test: as_number(node.value) for test, node in clause.tests.items()}
    return any(
        low > high or (low == high and (above, below) != ("ge", "le"))
        for above in ("gt", "ge")
        for below in ("lt", "le")
        if (low := bounds.get(above)) is not None and (high := bounds.get(below)) is not None
    )


def _of_rules(charter: Charter) -> Iterator[Fault]:
    absolute = [rule for rule in charter.contents.rules if not (rule.when or rule.unless or rule.is_shadow)]
    overruling: Index[Rule | Capability] = Index([*absolute, *charter.contents.capabilities])
    for rule in charter.contents.rules:
        verdict = rule.evaluation.verdict
        if rule.until is not None and (days := (rule.until - time.time()) / 86400) < _SOON:
            lapse = "has lapsed" if days < 0 else f"lapses within {counted(int(days) + 1, 'day')}"
            yield rule.line, f"this rule {lapse}; remove it, or move its `until`"
        if rule.when and _form(rule.when) == _form(rule.unless):
            yield rule.line, "`when` and `unless` are the same, so no plain value matches this rule; change one"
        if verdict == "allow" == charter.contents.default.verdict:
            yield rule.line, "this changes nothing, as `allow` never beats a stricter rule; give that rule `unless`"
        elif line := _overruled_by(overruling, rule):
            yield rule.line, f"this rule never decides, because line {line} is always stricter; narrow that one"
        for name in filter(_LOOK_ALIKES.match, rule.actions + rule.agents):
            yield rule.line, f"{name!a} has a character that only looks like a plain one; type the name again"


def _form(condition: Condition | None) -> Any:
    if isinstance(condition, Group):
        return condition.needs_all, [_form(part) for part in condition.parts]
    return condition and (condition.path.name, {test: operands(node) for test, node in condition.tests.items()})


def _overruled_by(overruling: Index[Rule | Capability], rule: Rule) -> int | None:
    """A glob that matches another as if it were a name covers it, so long as it has no `?`."""
    strictness = STRICTNESS[rule.evaluation.verdict]

    def overrules(entry: Rule | Capability, action: str) -> bool:
        if "?" in "".join(entry.actions + entry.agents):
            return False
        if isinstance(entry, Capability):
            return strictness < STRICTNESS["block"] and not is_glob(action) and not entry.covers(action)
        return STRICTNESS[entry.evaluation.verdict] > strictness

    line = None
    for agent in rule.agents:
        for action in rule.actions:
            line = next((entry.line for entry in overruling.find(agent, action) if overrules(entry, action)), None)
            if line is None:
                return None
    return line


def _of_handoffs(charter: Charter, known: Known) -> Iterator[Fault]:
    """Warn where a target can do more than its source, since only a grant limits it after a hand-off."""
    contents = charter.contents
    named = [name for entry in contents.handoffs for name in entry.targets + entry.sources]
    named += [name for capability in contents.capabilities for name in capability.agents]
    tools = {agent_key(agent): [action_key(tool) for tool in its] for agent, its in known.items()}
    agents = list(dict.fromkeys([*tools, *named]))
    limits = {agent: _limits(charter, agent) for agent in agents}
    for source in filter(limits.get, agents):
        for target in agents:
            route = charter.routes.between(source, target)
            if target == source or route.grants or route.evaluation.verdict in ("block", "terminate"):
                continue
            reach = tools.get(target) or [name for limit in limits[target] for name in limit.can] or ["*"]
            beyond = [name for name in reach if _can(limits[target], name) and not _can(limits[source], name)]
            if beyond:
                admitting = [entry for entry in charter.routes.naming(target) if entry.admits(source)]
                what = "any action" if beyond == ["*"] else _listing(beyond)
                advice = "add `lend`" if admitting else f"add an entry in `handoffs` for `{target}`"
                line = admitting[0].line if admitting else limits[source][0].line
                yield line, f"`{source}` can reach beyond its `can` by handing off to `{target}` ({what}); {advice}"


def _limits(charter: Charter, agent: str) -> list[Capability]:
    return [entry for entry in charter.planner.index.find(agent, "") if isinstance(entry, Capability)]


def _can(limits: list[Capability], action: str) -> bool:
    return all(limit.covers(action) for limit in limits)


def _of_names(charter: Charter, known: Known) -> Iterator[Fault]:
    contents = charter.contents
    tools = {action_key(tool) for its in known.values() for tool in its}
    agents = set(map(agent_key, known))
    scoped = [*contents.rules, *contents.budgets, *contents.capabilities, *contents.traits, *contents.results]
    for entry in (*scoped, *contents.models):
        yield from _unmatched(entry.line, entry.can if isinstance(entry, Capability) else entry.actions, tools, "tool")
        yield from _unmatched(entry.line, entry.agents, agents, "agent")
    for rule in contents.rules:
        for clause in clauses(rule.when, rule.unless):
            yield from _unmatched(clause.line, [*_named(clause, "did:"), *tools_read(clause)], tools, "tool")
    for handoff in contents.handoffs:
        yield from _unmatched(handoff.line, handoff.targets + handoff.sources, agents, "agent")
        if grant := handoff.grant:
            yield from _unmatched(grant.line, grant.actions, tools, "tool")
            lent = [schema for its in known.values() for tool, schema in its.items() if grant.covers(action_key(tool))]
            for clause in clauses(grant.when):
                yield from _of_argument(clause.line, clause.path.steps, lent)


def _unmatched(line: int, patterns: Collection[str], names: set[str], kind: str) -> Iterator[Fault]:
    key = match_key if kind == "tool" else agent_key
    keys = set(map(key, names))
    for pattern in patterns:
        if key(pattern) not in keys and not (is_glob(pattern) and any(map(matcher(key(pattern)), keys))):
            yield line, f"`{pattern}` names no known {kind}; {suggest(pattern, names, 'check the spelling')}"


def _of_coverage(charter: Charter, known: Known) -> Iterator[Fault]:
    schemas: dict[int, list[Schema | None]] = {}
    uncovered: dict[str, set[str]] = {}
    for agent, its in known.items():
        for tool, schema in its.items():
            entries = charter.planner.index.find(agent, tool)
            for entry in entries:
                schemas.setdefault(id(entry), []).append(schema)
            if not any(isinstance(entry, Rule | Budget | Capability) for entry in entries):
                uncovered.setdefault(agent, set()).add(tool)
    for rule in charter.contents.rules:
        for clause in clauses(rule.when, rule.unless):
            yield from _of_argument(clause.line, clause.path.steps, schemas.get(id(rule), []))
            for path in clause.refs:
                yield from _of_argument(clause.line, path.steps, schemas.get(id(rule), []))
            yield from _of_choices(clause, schemas.get(id(rule), []))
    for budget in charter.contents.budgets:
        for path in filter(None, (budget.sum, budget.per_path)):
            yield from _of_argument(budget.line, path.steps, schemas.get(id(budget), []))
    line, verdict = charter.contents.default_line, charter.contents.default.verdict
    for agent, tools in uncovered.items():
        yield line, f"no rule covers {_listing(tools)} for the agent {agent}; `default` applies ({verdict})"


def _of_argument(line: int, steps: tuple[str, ...], schemas: list[Schema | None]) -> Iterator[Fault]:
    absent = [schema and absent_step(schema, steps) for schema in schemas]
    missing = [step for step in absent if isinstance(step, tuple)]
    if missing and len(missing) == len(absent):
        offered = {name for _, names in missing for name in names}
        advice = suggest(missing[0][0], offered, f"there are: {_listing(offered) or 'none'}")
        yield line, f"`args.{'.'.join(steps)}` is no argument of the tools that this covers; {advice}"


def _of_choices(clause: Clause, schemas: list[Schema | None]) -> Iterator[Fault]:
    if len(clause.path.steps) != 1 or clause.fact or not schemas or clause.tests.keys() & {"exists", "has"}:
        return
    name = clause.path.steps[0]
    listed = [(schema and choices(schema, name)) or [] for schema in schemas]
    values = [value for some in listed for value in some]
    if all(listed) and all(clause.holds(Request("", "", {name: value}), NO_CONTEXT) is False for value in values):
        yield clause.line, f"no value of {clause.path.name} passes this; it is one of {_listing(map(str, values))}"


def _listing(unsorted: Iterable[str]) -> str:
    names = sorted(set(unsorted))
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more
