"""This module finds the kinds of statement in a text of SQL, whose dialect nobody has told us."""

import logging
import re
import time
from collections.abc import Iterator
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import TokenError

from xybern.util import interrupts

Kinds = frozenset[str | None]  # None is a statement that was not understood.

_UNKNOWN: Kinds = frozenset({None})
_DIALECTS = ("postgres", "mysql", "sqlite", "tsql", "snowflake", "bigquery")
_CPU_SECONDS = 1.0
_MAX_WORDS = 50_000
_MAX_NODES = 60_000  # Abandoned nodes count too, which stops nestings that make the parser backtrack without end.

_KINDS = {
    **{kind: kind for kind in ("select", "insert", "update", "delete", "merge", "create", "alter", "drop", "grant")},
    **{kind: kind for kind in ("revoke", "commit", "rollback", "set", "use", "show", "describe", "copy", "pragma")},
    **dict.fromkeys(("union", "intersect", "except", "subquery"), "select"),
    "analyze": "analyze",
    "transaction": "begin",
    "truncatetable": "truncate",
}
# T-SQL needs no semicolon, so in `select 1 delete from t` what looks like an alias starts a statement.
_VERBS = frozenset(
    {"alter", "backup", "begin", "checkpoint", "commit", "create", "dbcc", "delete", "deny", "drop", "exec", "execute"}
    | {"grant", "insert", "into", "kill", "merge", "reconfigure", "restore", "revoke", "rollback", "set", "shutdown"}
    | {"truncate", "update", "use", "waitfor"}
)
_QUOTED_DIFFERENTLY = re.compile(r"""[\\#$`\[]|--\S|//|'''|\"\"\"""")
_READ_DIFFERENTLY = re.compile(r"/\*M?!|\r(?!\n)|\x00", re.IGNORECASE)
# Oracle's q'[…]' may hold quotes. The other choices step over the strings and comments in which it is only text.
_ORACLE_QUOTE = re.compile(r"""(\bn?q')|'[^']*+'|"[^"]*+"|--[^\n]*+|/\*.*?(?:\*/|\Z)""", re.IGNORECASE | re.DOTALL)
_EXPLAIN = re.compile(
    r"\s*explain\s+(?:(?:analy[sz]e|verbose|query\s+plan|format\s*=\s*\w+)\s+|\([\w\s,]*\)\s*)*+", re.IGNORECASE
)
_SHOW_SETTING = re.compile(r"\s*show\s+[\w.]+[\s;]*", re.IGNORECASE)  # sqlglot does not parse PostgreSQL's SHOW.

# sqlglot logs the statements that it cannot parse, and they may hold secrets.
_parsing = ContextVar("parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda record: not _parsing.get())


@lru_cache(maxsize=4)  # Several rules often ask about the same text.
def kinds(text: str) -> Kinds:
    if explain := _EXPLAIN.match(text):  # With ANALYZE it runs the statement.
        return _kinds(text[explain.end() :]) | {"explain"}
    return frozenset({"show"}) if _SHOW_SETTING.fullmatch(text) else _kinds(text)


def _kinds(text: str) -> Kinds:
    nests_comments = any(part.count("/*") > 1 for part in text.split("*/")) or "/*/" in text
    if (
        nests_comments
        or _READ_DIFFERENTLY.search(text)
        or any(_ORACLE_QUOTE.findall(text))
        or re.subn(r"\w+|\S", "", text, count=_MAX_WORDS)[1] == _MAX_WORDS
    ):
        return _UNKNOWN
    if _QUOTED_DIFFERENTLY.search(text) and not _dialects_agree(text):
        return _UNKNOWN
    quiet = _parsing.set(True)
    try:
        deadline = time.thread_time() + _CPU_SECONDS
        for dialect in _DIALECTS:
            found = _parsed(text, Dialect.get_or_raise(dialect))
            if None not in found or time.thread_time() > deadline:
                break
        return found
    finally:
        _parsing.reset(quiet)


def readings(text: str) -> list[Any]:
    """Parse a text whose kinds are known. If dialects may differ over what is quoted, each one's statements count."""
    text = text[explain.end() :] if (explain := _EXPLAIN.match(text)) else text
    statements: list[Any] = []
    quiet = _parsing.set(True)
    try:
        for name in _DIALECTS:
            try:
                parsed = Dialect.get_or_raise(name).parse(_spelled(text, name), max_nodes=_MAX_NODES)
            except Exception as error:
                interrupts.reraise(error)
                continue
            if not any(isinstance(statement, exp.Command) for statement in parsed):
                statements += filter(None, parsed)
            if statements and not _QUOTED_DIFFERENTLY.search(text):
                break
        return statements
    finally:
        _parsing.reset(quiet)


def _spelled(text: str, dialect: str) -> str:
    """In MySQL, `--` begins a comment only before a space."""
    return re.sub(r"--(?=\S)", "- ", text) if dialect == "mysql" else text


def _dialects_agree(text: str) -> bool:
    """Say whether all dialects agree where statements start, so that none runs another's string or comment."""
    outlines = set()
    for name in _DIALECTS:
        try:
            tokens = Dialect.get_or_raise(name).tokenize(_spelled(text, name))
        except TokenError:
            if ";" in text.rstrip("; \t\r\n"):  # The statements before the fault would run.
                return False
        else:
            words = [
                token.text.lower()
                for token in tokens
                if token.token_type.name.rpartition("_")[2] not in ("STRING", "IDENTIFIER")
            ]
            while tokens and words and tokens.pop().token_type.name == "SEMICOLON":
                words.pop()
            outlines.add(tuple(word for word in words if word == ";" or word in _VERBS))
    return len(outlines) == 1


def _parsed(text: str, dialect: Dialect) -> Kinds:
    found: set[str | None] = set()
    try:
        for statement in dialect.parse(text, max_nodes=_MAX_NODES):
            found.update(_of_statement(statement))
    except Exception as error:  # On odd input sqlglot raises many kinds, RecursionError among them.
        interrupts.reraise(error)
        return _UNKNOWN
    return frozenset(found) or _UNKNOWN


def _of_statement(statement: Any) -> Iterator[str | None]:
    if statement is None or statement.key == "semicolon":
        return
    yield "select" if statement.key == "values" else _KINDS.get(statement.key)
    for node in statement.walk():
        if node.key in _KINDS:
            yield _KINDS[node.key]
        yield from _implied(node)


def _implied(node: Any) -> tuple[str | None, ...]:
    """Give what a part of a statement does besides."""
    if isinstance(node, exp.Into):
        return ("create",)
    if isinstance(node, exp.Create) and node.args.get("replace"):
        return ("drop",)
    if isinstance(node, exp.Insert) and (node.args.get("overwrite") or node.args.get("alternative") == "REPLACE"):
        return ("update", "delete")
    if isinstance(node, exp.OnConflict) and node.expressions:
        return ("update",)
    if isinstance(node, exp.When) and node.args["then"].name.upper() == "DELETE":
        return ("delete",)
    if isinstance(node, exp.Identifier) and isinstance(node.parent, exp.Alias | exp.TableAlias):
        return (None,) if not node.quoted and node.name.lower() in _VERBS else ()
    return (None,) if isinstance(node, exp.Command) else ()
