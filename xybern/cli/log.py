"""This module implements `xybern log`."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

import click
from msgspec.structs import replace

from xybern import config
from xybern.cli.admin import admin_api
from xybern.cli.options import json_option, since_option
from xybern.cli.printing import compact, echo, local_time, print_json, print_table
from xybern.decision import Decision
from xybern.model.admin import AdminApi, LogQuery
from xybern.model.evaluation import Verdict
from xybern.model.names import first_id_at
from xybern.util.text import clipped

_SHOWN = 50


@click.command()
@click.option("--agent", help="Only this agent's.")
@click.option("--action", help="Only those on this tool.")
@click.option("--verdict", type=click.Choice(get_args(Verdict), case_sensitive=False), help="Only this verdict.")
@click.option("--chain", help="Only this chain's.")
@click.option("--session", help="Only this session's.")
@since_option
@click.option("--limit", type=click.IntRange(min=0), help=f"Only the latest so many [{_SHOWN}; all with --json].")
@click.option("--follow", "-f", is_flag=True, help="Go on printing decisions as they are made.")
@json_option
def log(after: str | None, limit: int | None, follow: bool, as_json: bool, **filters: Any) -> None:
    """List decisions, oldest first."""
    workspace = admin_api()
    query = LogQuery(after=after, **filters)
    position = workspace.tail(query, None).position
    limit = _SHOWN if limit is None and not as_json else limit
    decisions = _pages(workspace, query) if limit is None else _latest(workspace, query, limit)
    if follow:
        decisions = _followed(decisions, workspace, query, position)
    if as_json:
        print_json(decisions, flush_each=follow)
    elif follow:
        for decision in decisions:
            echo("  ".join(cell for cell in _cells(decision) if cell))
    else:
        headings = ["time", "verdict", "agent", "action", "arguments", "outcome", "reason"]
        print_table(headings, map(_cells, decisions), empty=_why_none(query))


def _why_none(query: LogQuery) -> str:
    none = "No decisions. `xybern run python app.py` makes some." if query == LogQuery() else "No decision matches."
    if config.resolve({}).base_url is None:
        return none
    return f"{none} An agent key sees only its own; `xybern login --role approver` sees all."


def _pages(workspace: AdminApi, query: LogQuery) -> Iterator[Decision]:
    while page := workspace.log(query):
        yield from page
        query = replace(query, before=page[-1].id) if query.newest_first else replace(query, after=page[-1].id)


def _latest(workspace: AdminApi, query: LogQuery, limit: int) -> Iterator[Decision]:
    newest_first = _pages(workspace, replace(query, newest_first=True, limit=min(limit, query.limit)))
    return reversed([decision for _, decision in zip(range(limit), newest_first, strict=False)])


def _followed(earlier: Iterator[Decision], workspace: AdminApi, query: LogQuery, position: int) -> Iterator[Decision]:
    started, shown = first_id_at(datetime.now(UTC) - timedelta(minutes=1)), set()
    for decision in earlier:
        if (decision.id or "") > started:  # It may have arrived after `position` was read.
            shown.add(decision.id)
        yield decision
    while True:
        tail = workspace.tail(query, position)
        yield from (decision for decision in tail.decisions if decision.id not in shown)
        if tail.position == position:
            time.sleep(0.2)
        position = tail.position


def _cells(decision: Decision) -> list[str]:
    return [
        local_time(decision.time),
        decision.verdict if decision.enforced or decision.verdict == "allow" else f"would {decision.verdict}",
        (decision.agent or "") + (f" for {decision.on_behalf_of}" if decision.on_behalf_of else ""),
        (decision.action or "") if decision.target is None else f"-> {decision.target}",
        clipped(compact(decision.arguments), 80, "..."),
        decision.outcome or "",
        decision.reason if decision.verdict != "allow" or decision.escalation_id else "",
    ]
