"""This page shows where the shadow Charter differs from the one in force, and lets an admin promote or end it."""

from msgspec import Struct
from starlette.responses import Response

from xybern.model.admin import Conflict, LogQuery
from xybern.model.names import time_of
from xybern.server.dashboard import listings
from xybern.server.dashboard.charter import Version
from xybern.server.dashboard.rendering import link, read, render
from xybern.server.web.pages import Page, Visit, redirect

_LATEST = 1000  # So many decisions are compared unless all are asked for, since a million take seconds.


class _Comparing(Struct):
    whole: bool = False


class _Shown(Struct):
    since: str
    reviewed: Version  # The page showed the difference from this version.


def shadow(visit: Visit, problem: str | None = None) -> Response:
    admin_api, status = visit.caller.admin_api, 409 if problem else 200
    state = admin_api.state()
    if state.shadow is None:
        return render(visit, "charter_shadow.html", status, problem=problem, since=None)
    after = None if read(visit, _Comparing).whole else admin_api.id_back(LogQuery(), _LATEST)
    return render(
        visit,
        "charter_shadow.html",
        status,
        problem=problem,
        version=state.charter_version,
        since=state.shadow_since,
        began=time_of(state.shadow_since),
        is_partial=after is not None and after > state.shadow_since,
        replay=admin_api.shadow_differences(after),
        runs=listings.difference(state.charter or "", state.shadow),
    )


def promote(visit: Visit) -> Response:
    asked = read(visit, _Shown)
    try:
        applied = visit.caller.admin_api.promote_shadow(asked.since, None, replaces=asked.reviewed)
    except Conflict as conflict:
        return _unchanged(visit, conflict)
    return redirect(link("/charter", version=applied.version))


def end(visit: Visit) -> Response:
    try:
        visit.caller.admin_api.set_shadow(None, replaces=read(visit, _Shown).since)
    except Conflict as conflict:
        return _unchanged(visit, conflict)
    return redirect("/charter")


def _unchanged(visit: Visit, conflict: Conflict) -> Response:
    return shadow(visit, f"{conflict}, so nothing was changed. This is how it stands now.")


PAGES = (
    Page("GET", "/charter/shadow", "approver", shadow),
    Page("POST", "/charter/promote", "admin", promote),
    Page("POST", "/charter/shadow/end", "admin", end),
)
