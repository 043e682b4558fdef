"""This module implements `sql`."""

from xybern.charter.checks import Check, Operand, on_text
from xybern.charter.logic import Truth, some
from xybern.charter.reader import suggest
from xybern.util.globs import matcher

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


def tables(operand: Operand) -> Check:
    patterns = [[matcher(part) for part in text.casefold().split(".")] for text in operand.texts()]
    across, strict = operand.across, operand.strict

    def is_listed(name: tuple[str, ...]) -> Truth:
        """Only the database knows whether `orders` is `public.orders`, so that is unknown."""
        return some(
            all(fits(part) for fits, part in zip(pattern[::-1], name[::-1], strict=False))
            and (len(pattern) == len(name) or None)
            for pattern in patterns
        )

    def check(text: str) -> Truth:
        from xybern.charter.parsers.tables import tables as tables_in

        names = tables_in(text)
        return across(None if name is None else is_listed(name) for name in names) if names else strict

    return on_text(check)
