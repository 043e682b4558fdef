"""This page confirms `xybern login`. The code must be typed, so a stranger's link cannot log their machine in."""

from starlette.responses import Response

from xybern.model.access import includes
from xybern.model.admin import NotFound
from xybern.server import devices
from xybern.server.web.pages import Page, Visit
from xybern.workspace.directory import device_logins


def ask_for_code(visit: Visit) -> Response:
    return visit.render("device_code.html", problem=None)


def confirm(visit: Visit) -> Response:
    """Take the code alone to show what is asking, and then the code with the answer."""
    server_state, person = visit.server_state, visit.caller.name
    server_state.code_guesses.spend(person)
    try:
        device = device_logins.waiting(server_state.store, visit.field("code"))
    except NotFound as problem:
        return visit.render("device_code.html", 404, problem=str(problem))
    server_state.code_guesses.refund(person)
    if not visit.field("answer"):
        assert visit.account is not None
        choices = [name for name, role in visit.account.roles.items() if includes(role, device.role)]
        return visit.render("device_confirm.html", device=device, choices=choices)
    workspace = visit.field("workspace") if visit.field("answer") == "approve" else None
    device_logins.answer(server_state.store, device, person, workspace)
    return visit.render("device_done.html", device=device, workspace=workspace)


PAGES = (Page("GET", devices.PAGE, "agent", ask_for_code), Page("POST", devices.PAGE, "agent", confirm))
