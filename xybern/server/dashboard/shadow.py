"""This page shows where the shadow Charter differs from the one in force, and lets an admin promote it."""

from msgspec import Struct
from starlette.responses import Response

from xybern.model.admin import LogQuery
from xybern.model.names import time_of
from xybern.server.dashboard import listings
from xybern.server.dashboard.rendering import link, read, render
from xybern.server.web.pages import Page, Visit, redirect

_LATEST = 1000  # So many decisions are compared unless all are asked for, since a million take seconds.


class _Comparing(Struct):
    whole: bool = False


class _Promotion(Struct):
    since: str


def shadow(visit: Visit) -> Response:
    admin_api = visit.caller.admin_api
    state = admin_api.state()
    if state.shadow is None:
        return render(visit, "charter_shadow.html", since=None)
    after = None if read(visit, _Comparing).whole else admin_api.id_back(LogQuery(), _LATEST)
    return render(
        visit,
        "charter_shadow.html",
        since=state.shadow_since,
        began=time_of(state.shadow_since),
        is_partial=after is not None and after > state.shadow_since,
        replay=admin_api.shadow_differences(after),
        runs=listings.difference(state.charter or "", state.shadow),
    )


def promote(visit: Visit) -> Response:
    applied = visit.caller.admin_api.promote_shadow(read(visit, _Promotion).since, None)
    return redirect(link("/charter", version=applied.version))


def end(visit: Visit) -> Response:
    visit.caller.admin_api.set_shadow(None)
    return redirect("/charter")


PAGES = (
    Page("GET", "/charter/shadow", "approver", shadow),
    Page("POST", "/charter/promote", "admin", promote),
    Page("POST", "/charter/shadow/end", "admin", end),
)
