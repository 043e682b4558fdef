"""This module implements `sql`."""

from xybern.charter.checks import Check, Operand, on_text
from xybern.charter.logic import Truth
from xybern.charter.reader import suggest

KINDS = (
    *("select", "insert", "update", "delete", "merge", "create", "alter", "drop", "truncate", "grant", "revoke"),
    *("begin", "commit", "rollback", "set", "use", "show", "describe", "explain", "copy", "pragma", "analyze"),
)


def sql(operand: Operand) -> Check:
    wanted = {kind.lower() for kind in operand.texts()}
    for kind in wanted.difference(KINDS):
        operand.reject(kind, suggest(kind, KINDS))
    across = operand.across

    def check(text: str) -> Truth:
        from xybern.charter.parsers.statements import kinds  # sqlglot is slow to import.

        return across(None if kind is None else kind in wanted for kind in kinds(text))

    return on_text(check)
