"""These pages change a password, given the old one or an admin's link."""

from starlette.responses import Response

from xybern.model.admin import Conflict
from xybern.server.web.accounts import SHORTEST_PASSWORD, hash_of, verified_hash
from xybern.server.web.pages import Page, Visit, redirect
from xybern.workspace.directory import passwords, people, sign_ins
from xybern.workspace.storage.store import now_micros

_PATH = "/password"
_TOO_SHORT = f"A password needs at least {SHORTEST_PASSWORD} characters."


def change_form(visit: Visit, problem: str | None = None) -> Response:
    with visit.server_state.store.reading() as sql:
        if not people.password_of(sql, visit.caller.name):
            raise Conflict("You sign in through the identity provider, which is where your password is changed.")
    return _form(visit, visit.caller.name, problem, asks_current=True)


def change(visit: Visit) -> Response:
    name, new = visit.caller.name, visit.field("new")
    if len(new) < SHORTEST_PASSWORD:
        return change_form(visit, _TOO_SHORT)
    if verified_hash(visit, name) is None:
        return change_form(visit, "That is not your current password.")
    hashed, workspace = hash_of(new), visit.caller.tenant.workspace
    with workspace.writing() as tx:
        passwords.change(tx, name, hashed)
    visit.cookie = sign_ins.begin(visit.server_state.store, name, workspace.name)
    return redirect(f"{_PATH}?changed=1")


def reset_form(visit: Visit, problem: str | None = None) -> Response:
    return _form(visit, _reset(visit).person, problem, asks_current=False)


def reset(visit: Visit) -> Response:
    (workspace, name), new = _reset(visit), visit.field("new")
    if len(new) < SHORTEST_PASSWORD:
        return reset_form(visit, _TOO_SHORT)
    hashed = hash_of(new)
    with visit.server_state.tenant(workspace).workspace.writing() as tx:
        passwords.reset(tx.sql, visit.request.path_params["token"], tx.now)  # Someone may have used it meanwhile.
        passwords.change(tx, name, hashed)
    visit.cookie = sign_ins.begin(visit.server_state.store, name, workspace)
    return redirect(f"{_PATH}?changed=1")


def _reset(visit: Visit) -> passwords.Reset:
    with visit.server_state.store.reading() as sql:
        return passwords.reset(sql, visit.request.path_params["token"], now_micros())


def _form(visit: Visit, name: str, problem: str | None, asks_current: bool) -> Response:
    values = {"name": name, "problem": problem, "asks_current": asks_current, "shortest": SHORTEST_PASSWORD}
    return visit.render("password.html", 400 if problem else 200, **values)


PAGES = (
    Page("GET", _PATH, "agent", change_form),
    Page("POST", _PATH, "agent", change),
    Page("GET", passwords.RESET_PATH + "{token}", "anyone", reset_form),
    Page("POST", passwords.RESET_PATH + "{token}", "anyone", reset),
)
