"""The first page: what has been decided, what is running, and the enforce switch."""

from collections import Counter
from typing import Literal, NamedTuple

from msgspec import Struct
from starlette.responses import Response

from xybern.model.match import BuiltIn, Mode
from xybern.server.dashboard import chart
from xybern.server.dashboard.rendering import read, render
from xybern.server.web.pages import Page, Visit, redirect
from xybern.workspace import tallies, usage
from xybern.workspace.workspace import DEFAULT


class Period(NamedTuple):
    label: str
    span: int
    bars: int


PERIODS = {
    "day": Period("24 hours", tallies.HOUR, 24),
    "week": Period("7 days", tallies.DAY, 7),
    "month": Period("30 days", tallies.DAY, 30),
}


class _Viewing(Struct):
    period: Literal["day", "week", "month"] = "day"


class _Switching(Struct):
    mode: Mode


def overview(visit: Visit) -> Response:
    status, tenant = visit.caller.desk.status(), visit.caller.tenant
    if not (status.agents and visit.may("approver")):  # the figures are everyone's, and an agent sees only its own
        is_embedded = visit.hub.location.database is None and status.workspace == DEFAULT
        return render(visit, "welcome.html", workspace=status, is_embedded=is_embedded)
    chosen = read(visit, _Viewing).period
    with tenant.workspace.reading() as tx:
        starts = tallies.latest(tx, PERIODS[chosen].span, PERIODS[chosen].bars)
        over_time, totals = tallies.over_time(tx, starts), tallies.totals(tx, starts)
        charter = tenant.charter(tenant.workspace.standing(tx))
        budgets = usage.of_budgets(tx, charter) if charter else []
    rules: Counter[tuple[str, str]] = Counter()
    for tally in totals:
        if (tally.rule, tally.verdict) != (BuiltIn.DEFAULT, "allow"):  # which is when no rule fires
            rules[tally.rule, tally.verdict] += tally.decisions
    return render(
        visit,
        "overview.html",
        workspace=status,
        periods=PERIODS,
        chosen=chosen,
        chart=chart.draw(over_time),
        verdicts=sum(over_time.values(), Counter()),
        rules=rules.most_common(6),
        observed=[tally for tally in totals if tally.verdict != "allow" and not tally.enforced],
        budgets=budgets,
    )


def switch(visit: Visit) -> Response:
    visit.caller.desk.set_mode(read(visit, _Switching).mode)
    return redirect("/")


PAGES = (Page("GET", "/", "agent", overview), Page("POST", "/mode", "admin", switch))
