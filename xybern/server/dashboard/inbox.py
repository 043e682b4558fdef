"""These pages show held actions, which can be answered only where their arguments are shown whole."""

from typing import Literal

from msgspec import Struct
from starlette.responses import Response

from xybern.model.access import includes
from xybern.model.admin import Conflict, LogQuery, NotFound
from xybern.server.callers import Caller
from xybern.server.dashboard.rendering import paged, read, render
from xybern.server.web.pages import Page, Visit, redirect

_STEPS = 8
_RECENT = 8


class _Answering(Struct):
    id: str
    answer: Literal["approve", "reject", "withdraw"]
    reason: str = ""


def inbox(visit: Visit) -> Response:
    admin_api = visit.caller.admin_api
    page = paged(visit, admin_api.pending_ids())
    waiting, closed = [admin_api.escalation(id) for id in page.items], admin_api.lately_answered(_RECENT)
    return render(visit, "inbox.html", page=page, waiting=waiting, closed=closed)


def escalation(visit: Visit, problem: str | None = None) -> Response:
    id = visit.request.path_params["id"]
    workspace = _workspace_with(visit, id)
    if workspace not in (None, visit.caller.tenant.workspace.name):
        return render(visit, "elsewhere.html", workspace=workspace)
    visit.caller.require("approver")
    if workspace is None:
        raise NotFound("None of your workspaces has such an escalation. Check the link, and who you are signed in as.")
    admin_api = visit.caller.admin_api
    held, others = admin_api.escalation(id), [other for other in admin_api.pending_ids() if other != id]
    steps = admin_api.log(
        LogQuery(chain=held.chain or "", before=held.decision_id, newest_first=True, limit=_STEPS + 1)
    )
    values = {"steps": steps[:_STEPS][::-1], "has_earlier": len(steps) > _STEPS, "others": others}
    return render(visit, "escalation.html", 409 if problem else 200, held=held, problem=problem, **values)


def answer(visit: Visit) -> Response:
    given, admin_api = read(visit, _Answering), visit.caller.admin_api
    reason = " ".join(given.reason.split()) or None
    try:
        if given.answer == "withdraw":
            admin_api.withdraw(given.id, reason)
        else:
            admin_api.answer(given.id, given.answer == "approve", reason)
    except Conflict as conflict:
        return escalation(visit, f"Your answer was not counted. {conflict}.")
    return redirect(f"/inbox/{given.id}#answer")


def _workspace_with(visit: Visit, id: str) -> str | None:
    """A link in a message may be to any of the workspaces in which its reader approves."""
    assert visit.account is not None
    for name, role in visit.account.roles.items():
        reader = Caller(visit.server_state.tenant(name), visit.account.name, role)
        if includes(role, "approver") and reader.admin_api.has_escalation(id):
            return name
    return None


PAGES = (
    Page("GET", "/inbox", "approver", inbox),
    Page("GET", "/inbox/{id}", "agent", escalation),  # It checks the role in the escalation's own workspace.
    Page("POST", "/inbox/{id}", "approver", answer),
)
