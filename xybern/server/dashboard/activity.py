"""These pages find decisions, and show one or the whole of its chain."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, structs
from starlette.responses import Response

from xybern.decision import Decision
from xybern.model.admin import LogQuery, NotFound
from xybern.model.evaluation import Verdict
from xybern.model.names import first_id_at
from xybern.model.reports import Search
from xybern.server.dashboard import chains, exports
from xybern.server.dashboard.rendering import read, render
from xybern.server.web.pages import Page, Visit, redirect

_PAGE = 50
_SECONDS = 0.08  # One page may search for this long.
_SECONDS_FURTHER = 20.0  # A person who asks to look further back will wait this long.
_CHAIN_PAGE = 200


class _Filters(Struct):
    q: Annotated[str, Meta(max_length=500)] = ""
    match: Literal["part"] | None = None
    verdict: Verdict | None = None
    user: str = ""
    sender: str | None = None
    agent: str | None = None
    action: str | None = None
    rule: str = ""
    session: str | None = None
    chain: str | None = None
    since: date | None = None
    until: date | None = None
    after: Annotated[str, Meta(pattern="^rec_0[0-9a-f]{13}$")] | None = None
    before: str | None = None

    def search(self) -> Search:
        after = first_id_at(datetime.combine(self.since, time.min, UTC)) if self.since else self.after
        end = first_id_at(datetime.combine(self.until, time.max, UTC)) if self.until else None
        query = LogQuery(self.agent, self.action, self.verdict, self.chain, self.session, after, self.before or end)
        return Search(
            structs.replace(query, sender=self.sender), self.q.strip(), self.rule, self.user, bool(self.match)
        )


class _Exporting(Struct):
    format: Literal["csv", "json"]


class _ChainQuery(Struct):
    id: str
    after: str | None = None


def activity(visit: Visit) -> Response:
    filters, admin_api = read(visit, _Filters), visit.caller.admin_api
    found = admin_api.search(filters.search(), _PAGE, _SECONDS_FURTHER if filters.before else _SECONDS)
    killed = admin_api.state().killed_only_for
    given = {name: value for name, value in structs.asdict(filters).items() if value and name != "before"}
    values = {"filters": filters, "given": given, "killed": killed, "is_full": len(found.decisions) == _PAGE}
    return render(visit, "activity.html", found=found, **values)


def export(visit: Visit) -> Response:
    return exports.stream(visit.caller, read(visit, _Filters).search(), read(visit, _Exporting).format)


def decision(visit: Visit) -> Response:
    admin_api, id = visit.caller.admin_api, visit.request.path_params["id"]
    entry = admin_api.entry(id)
    if entry is None or entry.record.verdict is None:
        for name, reader in visit.readers().items():
            if (other := reader.admin_api.entry(id)) and other.record.verdict:
                return render(visit, "elsewhere.html", workspace=name)
        raise NotFound("None of your workspaces has such a decision for you to see.")
    came_from = urlsplit(visit.request.headers.get("referer", ""))
    return render(
        visit,
        "decision.html",
        d=entry.decision(),
        record=entry.record,
        prompt=admin_api.prompt(entry.record.chain),
        holds_prompt=entry.content and entry.content.prompt,
        copies=admin_api.copies(entry) if visit.may("admin") else [],
        erasure=None if entry.content else admin_api.erasure_of(id),
        killed=admin_api.state().killed_only_for,
        search=came_from.query if came_from.path == "/activity" else "",
    )


def erase(visit: Visit) -> Response:
    id = visit.request.path_params["id"]
    for each in id, *map(str, visit.form.getlist("also")):
        visit.caller.admin_api.erase(each)
    return redirect(f"/activity/{id}")


def chain(visit: Visit) -> Response:
    asked, admin_api = read(visit, _ChainQuery), visit.caller.admin_api
    steps = admin_api.log(LogQuery(chain=asked.id, after=asked.after, limit=_CHAIN_PAGE + 1))
    if not steps:
        raise NotFound("This workspace has no such chain for you to see.")
    shown = _handoffs_above(visit, steps[:_CHAIN_PAGE], asked.after or "") + steps[:_CHAIN_PAGE]
    branches = chains.tree(shown, admin_api.grants(shown))
    prompt, killed = admin_api.prompt(asked.id), admin_api.state().killed_only_for
    more = steps[_CHAIN_PAGE - 1].id if len(steps) > _CHAIN_PAGE else None
    return render(visit, "chain.html", asked=asked, branches=branches, prompt=prompt, more=more, killed=killed)


def _handoffs_above(visit: Visit, steps: list[Decision], after: str) -> list[Decision]:
    """Give the hand-offs of earlier pages that these steps were taken under, oldest first."""
    found: dict[str, Decision] = {}
    for _ in range(chains.DEEPEST):
        wanted = {step.handoff_id for step in steps if step.handoff_id and step.handoff_id <= after} - found.keys()
        steps = [entry.decision() for id in wanted if (entry := visit.caller.admin_api.entry(id))]
        found |= {step.id or "": step for step in steps}
    return [found[id] for id in sorted(found)]


PAGES = (
    Page("GET", "/activity", "agent", activity),
    Page("GET", "/activity/export.{format}", "agent", export),
    Page("GET", "/activity/chain", "agent", chain),
    Page("GET", "/activity/{id}", "agent", decision),
    Page("POST", "/activity/{id}/erase", "admin", erase),
)
