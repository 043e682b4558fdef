"""These pages manage people, API keys and workspaces."""

import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from msgspec import Struct
from starlette.responses import Response

from xybern.exceptions import ConfigError
from xybern.model.access import NewKey, Role
from xybern.model.admin import Conflict
from xybern.model.names import agent_key
from xybern.model.reports import DAY
from xybern.server.dashboard.rendering import listed, paged, read, render
from xybern.server.web.pages import Page, Visit, redirect

_WORKSPACE_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")


class _Person(Struct):
    name: str = ""
    role: Role = "agent"
    groups: str = ""


class _Key(Struct):
    role: Role
    name: str | None = None
    agents: str = ""
    days: int | None = None


class _Edge(Struct):
    allowed: bool


def members(visit: Visit, invitation: tuple[Role, str] | None = None, reset: tuple[str, str] | None = None) -> Response:
    admin_api, now = visit.caller.admin_api, datetime.now(UTC)
    made = admin_api.keys()
    valid = [key for key in made if not key.revoked and (key.expires is None or key.expires > now)]
    values = {"keys": valid, "invitation": invitation, "reset": reset, "invitations": admin_api.invitations()}
    return render(visit, "people.html", page=paged(visit, admin_api.people()), **values)


def invite(visit: Visit) -> Response:
    role = read(visit, _Person).role
    return members(visit, (role, visit.server_state.url(visit.request) + visit.caller.admin_api.invite(role)))


def withdraw_invitation(visit: Visit) -> Response:
    visit.caller.admin_api.withdraw_invitation(visit.request.path_params["id"])
    return redirect("/settings")


def add(visit: Visit) -> Response:
    person = read(visit, _Person)
    visit.caller.admin_api.add_person(person.name, person.role)
    return redirect("/settings")


def set_role(visit: Visit) -> Response:
    person = _someone_else(visit)
    visit.caller.admin_api.set_role(person.name, person.role)
    return redirect("/settings")


def set_groups(visit: Visit) -> Response:
    person = read(visit, _Person)
    visit.caller.admin_api.set_groups(person.name, listed(person.groups))
    return redirect("/settings")


def reset_password(visit: Visit) -> Response:
    name = read(visit, _Person).name
    return members(
        visit, reset=(name, visit.server_state.url(visit.request) + visit.caller.admin_api.reset_password(name))
    )


def remove(visit: Visit) -> Response:
    visit.caller.admin_api.remove_person(_someone_else(visit).name)
    return redirect("/settings")


def keys(visit: Visit, made: NewKey | None = None, problem: str | None = None) -> Response:
    page = paged(
        visit, sorted(visit.caller.admin_api.keys(), key=lambda key: (not key.revoked, key.created), reverse=True)
    )
    values = {"made": made, "problem": problem, "now": datetime.now(UTC)}
    return render(visit, "keys.html", 400 if problem else 200, page=page, **values)


def create_key(visit: Visit) -> Response:
    key = read(visit, _Key)
    agents = [glob.strip() for glob in key.agents.split(",")] if key.agents else None
    if spaced := next((glob for glob in agents or () if " " in glob and not _is_known(visit, glob)), None):
        return keys(visit, problem=f"No agent is called `{spaced}`. Put commas between names, or `?` for a space.")
    try:
        return keys(visit, visit.caller.admin_api.create_key(key.role, key.name, agents, key.days and key.days * DAY))
    except ConfigError as error:
        return keys(visit, problem=f"{error}.")


def revoke_key(visit: Visit) -> Response:
    visit.caller.admin_api.revoke_key(visit.request.path_params["id"])
    return redirect("/settings/keys")


def workspaces(visit: Visit, problem: str | None = None) -> Response:
    return render(
        visit, "workspaces.html", 400 if problem else 200, edge=visit.caller.admin_api.status().edge, problem=problem
    )


def create_workspace(visit: Visit) -> Response:
    name, server_state = visit.field("name").strip().lower(), visit.server_state
    if not _WORKSPACE_NAME.fullmatch(name):
        return workspaces(visit, "A workspace's name is up to 40 letters, digits and hyphens.")
    if not server_state.create_workspace(name, visit.caller.name):
        return workspaces(visit, f"This server already has a workspace called {name}.")
    visit.choose(name)
    return redirect("/")


def set_edge(visit: Visit) -> Response:
    visit.caller.admin_api.set_edge(read(visit, _Edge).allowed)
    return redirect("/settings/workspaces")


def _is_known(visit: Visit, glob: str) -> bool:
    return any(fnmatchcase(agent_key(agent.name), agent_key(glob)) for agent in visit.caller.admin_api.agents())


def _someone_else(visit: Visit) -> _Person:
    person = read(visit, _Person)
    if person.name == visit.caller.name:
        raise Conflict("Ask another admin to do that, so that the workspace is never left without one.")
    return person


PAGES = (
    Page("GET", "/settings", "admin", members),
    Page("POST", "/settings/people/invite", "admin", invite),
    Page("POST", "/settings/people/invitations/{id}/withdraw", "admin", withdraw_invitation),
    Page("POST", "/settings/people/add", "admin", add),
    Page("POST", "/settings/people/role", "admin", set_role),
    Page("POST", "/settings/people/groups", "admin", set_groups),
    Page("POST", "/settings/people/reset", "admin", reset_password),
    Page("POST", "/settings/people/remove", "admin", remove),
    Page("GET", "/settings/keys", "admin", keys),
    Page("POST", "/settings/keys", "admin", create_key),
    Page("POST", "/settings/keys/{id}/revoke", "admin", revoke_key),
    Page("GET", "/settings/workspaces", "admin", workspaces),
    Page("POST", "/settings/workspaces", "admin", create_workspace),
    Page("POST", "/settings/edge", "admin", set_edge),
)
