"""These pages show held actions, which can be answered only where their arguments are shown whole."""

from typing import Literal

from msgspec import Struct
from starlette.responses import Response

from xybern.model.access import includes
from xybern.model.admin import Conflict, Lasts, LogQuery, NotFound
from xybern.model.names import is_standing
from xybern.server.dashboard.rendering import read, render
from xybern.server.web.pages import Page, Visit, redirect

_STEPS = 8
_HOUR = 3600.0
_LASTING: dict[str, tuple[str, Lasts]] = {
    "session": ("this conversation", "session"),
    "1h": ("1 hour", _HOUR),
    "8h": ("8 hours", 8 * _HOUR),
    "7d": ("7 days", 7 * 24 * _HOUR),
}


class _Answering(Struct):
    id: str
    answer: Literal["approve", "reject", "withdraw"]
    reason: str = ""
    lasts: Literal["session", "1h", "8h", "7d"] | None = None


def escalation(visit: Visit, problem: str | None = None) -> Response:
    id = visit.request.path_params["id"]
    if is_standing(id):
        visit.caller.require("approver")
        return redirect(f"/inbox/{visit.caller.admin_api.standing_approval(id).escalation.id}#answer")
    workspace = _workspace_with(visit, id)
    if workspace not in (None, visit.caller.tenant.workspace.name):
        return render(visit, "elsewhere.html", workspace=workspace)
    visit.caller.require("approver")
    if workspace is None:
        raise NotFound("None of your workspaces has such an escalation. Check the link, and who you are signed in as.")
    admin_api = visit.caller.admin_api
    held, others = (
        admin_api.escalation(id),
        [call.id for call in admin_api.waiting() if call.is_yours and call.id != id],
    )
    steps = admin_api.log(
        LogQuery(chain=held.chain or "", before=held.decision_id, newest_first=True, limit=_STEPS + 1)
    )
    values: dict[str, object] = {"steps": steps[:_STEPS][::-1], "has_earlier": len(steps) > _STEPS, "others": others}
    values |= {
        "objections": {"approve": admin_api.objection(held, True), "reject": admin_api.objection(held, False)},
        "standing": held.standing_id and admin_api.standing_approval(held.standing_id),
        "lasting": _LASTING,
        "opening": admin_api.entry(held.decision_id),
        "machines": [process for process in admin_api.status().processes if process.id == held.session],
    }
    return render(visit, "escalation.html", 409 if problem else 200, held=held, problem=problem, **values)


def answer(visit: Visit) -> Response:
    given, admin_api = read(visit, _Answering), visit.caller.admin_api
    reason = " ".join(given.reason.split()) or None
    try:
        if given.answer == "withdraw":
            admin_api.withdraw(given.id, reason)
        else:
            admin_api.answer(given.id, given.answer == "approve", reason, given.lasts and _LASTING[given.lasts][1])
    except Conflict as conflict:
        return escalation(visit, f"Your answer was not counted. {conflict}.")
    return redirect(f"/inbox/{given.id}#answer")


def _workspace_with(visit: Visit, id: str) -> str | None:
    """A link in a message may be to any of the workspaces in which its reader approves."""
    for name, reader in visit.readers().items():
        if includes(reader.role, "approver") and reader.admin_api.has_escalation(id):
            return name
    return None


PAGES = (
    Page("GET", "/inbox/{id}", "agent", escalation),  # It checks the role in the escalation's own workspace.
    Page("POST", "/inbox/{id}", "approver", answer),
)
