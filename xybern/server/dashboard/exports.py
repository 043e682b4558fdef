"""A download of decisions is written a step at a time, so that its length costs no memory."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator
from typing import Literal
from unicodedata import normalize

import msgspec
from starlette.responses import Response

from xybern.decision import Decision
from xybern.model.reports import Search
from xybern.server.callers import Caller
from xybern.server.dashboard.rendering import download
from xybern.util.text import visible

_FIRST = ("time", "verdict", "enforced", "agent", "action", "target", "arguments", "rule", "reason")
_COLUMNS = (*_FIRST, *(name for name in Decision.__struct_fields__ if name not in _FIRST and name != "usage"))
_FORMULA = ("=", "+", "-", "@")


def stream(caller: Caller, wanted: Search, format: Literal["csv", "json"]) -> Response:
    write, media_type = (_as_csv, "text/csv") if format == "csv" else (_as_json, "application/json")
    return download(f"decisions.{format}", write(_steps(caller, wanted)), media_type)


def _steps(caller: Caller, wanted: Search) -> Iterator[list[Decision]]:
    """Each has a transaction of its own, so a slow reader keeps none open."""
    admin_api = caller.admin_api
    while True:
        found = admin_api.search(wanted, sys.maxsize, seconds=0)
        yield found.decisions
        if found.reached is None:
            return
        wanted = wanted.before(found.reached)


def _as_json(steps: Iterable[list[Decision]]) -> Iterator[str]:
    """Write JSON in ASCII, so that it can hide nothing."""
    yield "["
    separator = "\n"
    for decisions in steps:
        yield separator + ",\n".join(map(json.dumps, msgspec.to_builtins(decisions))) if decisions else ""
        separator = ",\n" if decisions else separator
    yield "\n]\n"


def _as_csv(steps: Iterable[list[Decision]]) -> Iterator[str]:
    yield "\ufeff" + _lines([_COLUMNS])  # Without the mark, Excel does not read UTF-8.
    for decisions in steps:
        yield _lines([_cell(fields[name]) for name in _COLUMNS] for fields in msgspec.to_builtins(decisions))


def _lines(rows: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = visible(value if isinstance(value, str) else msgspec.json.encode(value).decode())
    return "'" + text if normalize("NFKC", text.lstrip()[:1]).startswith(_FORMULA) else text
