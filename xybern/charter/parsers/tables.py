"""This module finds the tables that a text of SQL touches."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from sqlglot import exp

from xybern.charter.parsers.statements import kinds, readings

Name = tuple[str, ...]  # These are a table's catalogue, schema and own name, as far as they are given.

# The other kinds, such as `use` and `set`, reach tables without naming them, or change what a name means.
_NAMING_KINDS = frozenset(
    {"select", "insert", "update", "delete", "merge", "create", "alter", "drop", "truncate", "explain"}
    | {"begin", "commit", "rollback"}
)
_RUNS_A_QUERY = re.compile(r"dblink|_to_xml|crosstab|ts_stat|ts_rewrite|open(query|rowset)|external_query|set_config")
_WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Into, exp.Schema)


@lru_cache(maxsize=4)  # Several rules often ask about the same text.
def tables(text: str) -> frozenset[Name | None]:
    """None stands for something that may be any table."""
    found: set[Name | None] = set() if kinds(text) <= _NAMING_KINDS else {None}
    if None not in kinds(text):
        statements = readings(text)
        found.update([name for statement in statements for name in _named_in(statement)] if statements else [None])
    return frozenset(found)


def _named_in(statement: Any) -> Iterator[Name | None]:
    for node in statement.walk():
        if _hides_a_table(node):
            yield None
        elif isinstance(node, exp.Table) and not _is_common_table(node):
            is_named = isinstance(node.this, exp.Identifier)
            yield tuple(part.name.casefold() for part in node.parts) if is_named else None


def _hides_a_table(node: Any) -> bool:
    if isinstance(node, exp.Anonymous):
        return _RUNS_A_QUERY.search(node.name.lower()) is not None
    if isinstance(node, exp.Identifier):  # sqlglot takes the query `TABLE t` for a name and its alias.
        return not node.quoted and node.name.lower() == "table"
    if isinstance(node, exp.Create | exp.Drop | exp.Alter):
        return node.args.get("kind") not in ("TABLE", "VIEW")
    if isinstance(node, exp.In):  # SQLite has `x IN t`.
        return node.args.get("field") is not None
    return isinstance(node, exp.TableFromRows) or bool(node.args.get("is_database"))


def _is_common_table(table: Any) -> bool:
    """Say whether the name is one that a `WITH` round it defines. What is written to is always a real table."""
    if table.db or (isinstance(table.parent, _WRITES) and table.arg_key in ("this", "tables")):
        return False
    child, node = table, table.parent
    while node is not None:
        if isinstance(node, exp.With):
            visible = node.expressions if node.recursive else node.expressions[: child.index or 0]
        else:
            visible = [] if isinstance(child, exp.With) else getattr(node.args.get("with_"), "expressions", [])
        if any(_spelling(common.args["alias"].this) == _spelling(table.this) for common in visible):
            return True
        child, node = node, node.parent
    return False


def _spelling(name: Any) -> tuple[str, bool] | None:
    return (name.name, name.quoted) if isinstance(name, exp.Identifier) else None
