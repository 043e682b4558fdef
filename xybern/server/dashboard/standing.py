"""These pages list standing approvals, and take them back."""

from contextlib import suppress

from starlette.responses import Response

from xybern.model.admin import Conflict
from xybern.server.dashboard.rendering import paged, render
from xybern.server.web.pages import Page, Visit, redirect

PATH = "/inbox/standing"


def listing(visit: Visit) -> Response:
    return render(visit, "standing.html", page=paged(visit, visit.caller.admin_api.standing_approvals()))


def withdraw(visit: Visit) -> Response:
    admin_api = visit.caller.admin_api
    approval = admin_api.standing_approval(visit.request.path_params["id"])
    with suppress(Conflict):  # It has ended already, which is what was wanted.
        admin_api.withdraw(approval.id, " ".join(visit.field("reason").split()) or None)
    return redirect(PATH)


PAGES = (Page("GET", PATH, "approver", listing), Page("POST", PATH + "/{id}/withdraw", "approver", withdraw))
