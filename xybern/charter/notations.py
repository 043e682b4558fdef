"""This module finds rules that are written as another product would read them, and that here would never fire."""

import re
from collections.abc import Iterator

from xybern.charter.clauses import Clause, operands
from xybern.charter.conditions import clauses
from xybern.charter.document import Fault
from xybern.charter.engine import Charter
from xybern.charter.entries import Contents

_IMPORT = "`xybern charter import` translates a whole file"
# Each row has the tests that it is for, the shape of an operand, and what is wrong with that.
_OPERANDS = (
    (
        "is in has like contains gt ge lt le",
        r"(?:\$\{?|\{\{ ?)?(?:args|user)\.[A-Za-z_][\w.]*(?: ?\}\}?)?",
        "is read as plain text; to compare with another value, write `{is: {ref: PATH}}`",
    ),
    (
        "is in like contains command",
        r"[A-Za-z_]\w*\(.*[*:/ ].*\)|Bash\(.*\)",
        f"is a coding agent's own notation; write what is in the brackets. {_IMPORT}",
    ),
    ("is in like contains", r"[\w -]+:\*", "is a coding agent's notation for a prefix; use `command`"),
    (
        "is in like contains host",
        r"domain:.+",
        "is a coding agent's notation for a host; use `host`, without `domain:`",
    ),
    ("is in like contains", r"(?:.*/)?\*\*/.*", "does not match where `**/` stands for no folder; use `named`"),
    (
        "is in contains",
        r"(?=.*\w)(?:\*.*|.*\*)",
        "has a `*` that is only a star here; use `like`, `named` or `command`",
    ),
    (
        "like",
        r".*\{[^{}\"]+,[^{}\"]+\}.*|\^.*\$",
        "has signs that are only text in a glob; list the choices, or use `matches`",
    ),
)
_ACTIONS = (
    (r".+\(.*\)", f"names no tool; give the tool as `action`, and what is in the brackets under `when`. {_IMPORT}"),
    (r"mcp__.*", "names no tool; give an MCP tool's own name as `action`, and its server's as `server`"),
    (
        r".*\|.*|(?:.*_)?\.\*.*|\^.*|.*\$|.*\{.*\}.*",
        "is read as a glob, and not as an expression; for several names write a list",
    ),
)


def warnings(charter: Charter) -> list[str]:
    return [f"{charter.origin}:{line}: {message}" for line, message in sorted(set(mistakes(charter.contents)))]


def mistakes(contents: Contents) -> Iterator[Fault]:
    for entry in (*contents.rules, *contents.budgets, *contents.results, *contents.traits):
        yield from _of_actions(entry.line, entry.actions)
    for capability in contents.capabilities:
        yield from _of_actions(capability.line, capability.can)
    grants = [handoff.grant for handoff in contents.handoffs if handoff.grant]
    for grant in grants:
        yield from _of_actions(grant.line, grant.actions)
    conditions = [condition for rule in contents.rules for condition in (rule.when, rule.unless)]
    for clause in clauses(*conditions, *(grant.when for grant in grants)):
        yield from _of_clause(clause)


def _of_actions(line: int, actions: tuple[str, ...]) -> Iterator[Fault]:
    for action in actions:
        if problem := next((problem for shape, problem in _ACTIONS if re.fullmatch(shape, action)), None):
            yield line, f"`{action}` {problem}"


def _of_clause(clause: Clause) -> Iterator[Fault]:
    tests = list(clause.tests.items())
    for test, node in tests:
        if isinstance(node.value, dict):
            tests += node.value.items()
            continue
        for text in operands(node):
            problems = (
                problem
                for names, shape, problem in _OPERANDS
                if test in names.split() and re.fullmatch(shape, text[:500])
            )
            if problem := next(problems, None):
                yield clause.line, f"`{text}` {problem}"
