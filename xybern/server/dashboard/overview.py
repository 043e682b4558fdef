"""The first page shows what has been decided, what is running, and the enforce switch."""

from collections import Counter
from typing import Literal, NamedTuple

from msgspec import Struct
from starlette.responses import Response

from xybern.model.evaluation import BuiltIn, Mode
from xybern.model.names import first_id_at
from xybern.model.reports import DAY, HOUR
from xybern.server.dashboard import chart
from xybern.server.dashboard.rendering import read, render
from xybern.server.web.pages import Page, Visit, redirect


class Period(NamedTuple):
    label: str
    span: int
    bars: int


PERIODS = {
    "day": Period("24 hours", HOUR, 24),
    "week": Period("7 days", DAY, 7),
    "month": Period("30 days", DAY, 30),
}


class _Viewing(Struct):
    period: Literal["day", "week", "month"] = "day"


class _Switching(Struct):
    mode: Mode


def overview(visit: Visit) -> Response:
    admin_api = visit.caller.admin_api
    status = admin_api.status()
    if not (status.agents and visit.may("approver")):  # An agent may not see everyone's figures.
        return render(
            visit, "welcome.html", workspace=status, is_embedded=visit.server_state.is_embedded(status.workspace)
        )
    chosen = read(visit, _Viewing).period
    since, over_time, totals = admin_api.lately(PERIODS[chosen].span, PERIODS[chosen].bars)
    rules: Counter[tuple[str, str]] = Counter()
    for tally in totals:
        if (tally.rule, tally.verdict) != (BuiltIn.DEFAULT, "allow"):  # No rule fired for these.
            rules[tally.rule, tally.verdict] += tally.decisions
    return render(
        visit,
        "overview.html",
        workspace=status,
        periods=PERIODS,
        chosen=chosen,
        since=since,
        after=first_id_at(since),
        chart=chart.draw(over_time),
        verdicts=sum(over_time.values(), Counter()),
        rules=rules.most_common(6),
        observed=[tally for tally in totals if tally.verdict != "allow" and not tally.enforced],
        budgets=admin_api.budgets(),
        every_budget="budgets" in visit.request.query_params,
    )


def sidebar(visit: Visit) -> Response:
    """A page with no live part of its own fetches this one, to keep its mode and its count of held calls true."""
    return render(visit, "page.html")


def switch(visit: Visit) -> Response:
    visit.caller.admin_api.set_mode(read(visit, _Switching).mode)
    return redirect("/")


PAGES = (
    Page("GET", "/", "agent", overview),
    Page("GET", "/sidebar", "agent", sidebar),
    Page("POST", "/mode", "admin", switch),
)
