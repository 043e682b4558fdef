"""This module reads Codex's .rules files. They are Starlark, of which Python's parser reads the plain calls."""

import ast
import shlex
from itertools import product
from math import prod
from typing import Literal

import msgspec

from xybern.learning.importing.permissions import Permission, Policy
from xybern.model.evaluation import Verdict

_VERDICTS: dict[str, Verdict] = {"allow": "allow", "prompt": "escalate", "forbidden": "block"}
_MAX_CHOICES = 1000


class _PrefixRule(msgspec.Struct, forbid_unknown_fields=True):
    pattern: list[str | list[str]]
    decision: Literal["allow", "prompt", "forbidden"] = "allow"
    justification: str = ""
    match: list[str | list[str]] = []
    not_match: list[str | list[str]] = []


def read(text: str) -> Policy:
    policy = Policy("Codex", "allow", ("Bash",))  # Codex runs any other command in its sandbox.
    for statement in ast.parse(text).body:
        source = " ".join((ast.get_source_segment(text, statement) or "").split())[:100]
        try:
            rule = _rule(statement)
        except (ValueError, TypeError) as error:
            policy.leave_out(f"line {statement.lineno}, {source}", str(error))
            continue
        examples = tuple(each if isinstance(each, str) else shlex.join(each) for each in rule.match)
        for words in product(*([word] if isinstance(word, str) else word for word in rule.pattern)):
            line, verdict = shlex.join(words), _VERDICTS[rule.decision]
            permission = Permission(
                line, verdict, policy.shell, "command", f"{line} *", 0, rule.justification, "", examples
            )
            policy.permissions.append(permission)
    return policy


def _rule(statement: ast.stmt) -> _PrefixRule:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), positional, keywords)):
            given = dict(zip(_PrefixRule.__struct_fields__, positional, strict=False))
            given |= {keyword.arg or "": keyword.value for keyword in keywords}
            if any(isinstance(node, ast.Name | ast.Call) for value in given.values() for node in ast.walk(value)):
                raise ValueError("its arguments are computed")
            rule = msgspec.convert({name: ast.literal_eval(value) for name, value in given.items()}, _PrefixRule)
            choices = prod(1 if isinstance(word, str) else len(word) for word in rule.pattern)
            if not rule.pattern or not 0 < choices <= _MAX_CHOICES:
                raise ValueError("its pattern is empty, or has too many choices")
            return rule
    raise ValueError("only plain calls of prefix_rule are read")
