"""These pages find decisions, and show one or the whole of its chain."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs
from starlette.responses import Response

from xybern.model.admin import LogQuery, NotFound
from xybern.model.evaluation import Verdict
from xybern.model.names import first_id_at
from xybern.model.reports import Search
from xybern.server.dashboard import chains, exports
from xybern.server.dashboard.rendering import read, render
from xybern.server.web.pages import Page, Visit, redirect

_PAGE = 50
_SECONDS = 0.08  # One page may search for this long.
_CHAIN_PAGE = 200


class _Filters(Struct):
    q: Annotated[str, Meta(max_length=500)] = ""
    verdict: Verdict | None = None
    agent: str | None = None
    action: str | None = None
    rule: str = ""
    session: str | None = None
    chain: str | None = None
    since: date | None = None
    until: date | None = None
    before: str | None = None

    def search(self) -> Search:
        after = first_id_at(datetime.combine(self.since, time.min, UTC)) if self.since else None
        end = first_id_at(datetime.combine(self.until, time.max, UTC)) if self.until else None
        query = LogQuery(self.agent, self.action, self.verdict, self.chain, self.session, after, self.before or end)
        return Search(query, self.q.strip(), self.rule)


class _Exporting(Struct):
    format: Literal["csv", "json"]


class _ChainQuery(Struct):
    id: str
    after: str | None = None


def activity(visit: Visit) -> Response:
    filters, admin_api = read(visit, _Filters), visit.caller.admin_api
    found, killed = admin_api.search(filters.search(), _PAGE, _SECONDS), admin_api.state().killed
    given = {name: value for name, value in structs.asdict(filters).items() if value and name != "before"}
    values = {"filters": filters, "given": given, "killed": killed, "is_full": len(found.decisions) == _PAGE}
    return render(visit, "activity.html", found=found, **values)


def export(visit: Visit) -> Response:
    return exports.stream(visit.caller, read(visit, _Filters).search(), read(visit, _Exporting).format)


def decision(visit: Visit) -> Response:
    admin_api = visit.caller.admin_api
    entry = admin_api.entry(visit.request.path_params["id"])
    if entry is None or entry.record.verdict is None:
        raise NotFound("This workspace has no such decision for you to see.")
    prompt, killed = admin_api.prompt(entry.record.chain), admin_api.state().killed
    return render(visit, "decision.html", d=entry.decision(), record=entry.record, prompt=prompt, killed=killed)


def erase(visit: Visit) -> Response:
    id = visit.request.path_params["id"]
    visit.caller.admin_api.erase(id)
    return redirect(f"/activity/{id}")


def chain(visit: Visit) -> Response:
    asked, admin_api = read(visit, _ChainQuery), visit.caller.admin_api
    steps = admin_api.log(LogQuery(chain=asked.id, after=asked.after, limit=_CHAIN_PAGE + 1))
    if not steps:
        raise NotFound("This workspace has no such chain for you to see.")
    branches = chains.tree(steps[:_CHAIN_PAGE], admin_api.grants(steps))
    prompt, killed = admin_api.prompt(asked.id), admin_api.state().killed
    more = steps[_CHAIN_PAGE - 1].id if len(steps) > _CHAIN_PAGE else None
    return render(visit, "chain.html", asked=asked, branches=branches, prompt=prompt, more=more, killed=killed)


PAGES = (
    Page("GET", "/activity", "agent", activity),
    Page("GET", "/activity/export.{format}", "agent", export),
    Page("GET", "/activity/chain", "agent", chain),
    Page("GET", "/activity/{id}", "agent", decision),
    Page("POST", "/activity/{id}/erase", "admin", erase),
)
