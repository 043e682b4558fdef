"""These pages show agents and their hand-offs, and stop agents or their sessions."""

from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from starlette.responses import Response

from xybern.ledger.keys import from_base64url
from xybern.model.admin import LogQuery, NotFound, StopKind
from xybern.model.names import agent_key
from xybern.model.reports import DAY, Search
from xybern.server.dashboard import graph
from xybern.server.dashboard.rendering import link, paged, read, render
from xybern.server.web.pages import Page, Visit, redirect

_DAYS = 30
_RECENT, _SECONDS = 200, 0.05  # An agent's sessions come from this many decisions, found within this time.


class _Naming(Struct):
    name: str
    reason: str | None = None
    next: str = "/agents"
    kind: StopKind | None = None


def agents(visit: Visit) -> Response:
    admin_api, wanted = visit.caller.admin_api, visit.request.query_params.get("q", "")
    known, routes, killed = admin_api.agents(), _routes(visit), admin_api.state().killed_only_for
    page = paged(visit, [agent for agent in known if agent_key(wanted) in agent_key(agent.name)])
    values = {"routes": routes, "picture": graph.draw(routes), "days": _DAYS}
    return render(visit, "agents.html", known=len(known), q=wanted, page=page, killed=killed, **values)


def agent(visit: Visit) -> Response:
    admin_api, key = visit.caller.admin_api, agent_key(read(visit, _Naming).name)
    found = next((agent for agent in admin_api.agents() if agent_key(agent.name) == key), None)
    if found is None:
        raise NotFound("No agent of that name has acted in this workspace.")
    state = admin_api.state()
    routes = [route for route in _routes(visit) if key in (agent_key(route.source), agent_key(route.target))]
    recent = admin_api.search(Search(LogQuery(agent=found.name)), _RECENT, _SECONDS).decisions
    latest = {decision.session: decision for decision in reversed(recent) if decision.session}
    return render(
        visit,
        "agent.html",
        agent=found,
        revocation=state.revoked.get(key),
        killed=state.killed_only_for,
        tokens=admin_api.tokens_used(found.name, _DAYS),
        tokens_today=dict(admin_api.tokens_used(found.name, 1)),
        keys=sorted(map(_signing_key, found.credentials), reverse=True),
        sessions=sorted(latest.values(), key=lambda decision: decision.id or "", reverse=True),
        routes=routes,
        picture=graph.draw(routes),
        days=_DAYS,
    )


def revoke(visit: Visit) -> Response:
    given = read(visit, _Naming)
    visit.caller.admin_api.revoke(given.name, given.reason)
    return redirect(link("/agents/detail", name=given.name))


def retire_keys(visit: Visit) -> Response:
    name = read(visit, _Naming).name
    visit.caller.admin_api.rotate_agent(name)
    return redirect(link("/agents/detail", name=name))


def kill(visit: Visit) -> Response:
    given = read(visit, _Naming)
    visit.caller.admin_api.kill(_session(visit, given.name), given.reason)
    return redirect(given.next)


def restore(visit: Visit) -> Response:
    given = read(visit, _Naming)
    visit.caller.admin_api.restore(given.name, given.kind)
    return redirect(given.next)


def _session(visit: Visit, typed: str) -> str:
    """Give the session that was meant. Killing an id that nobody uses would look like success, and stop nothing."""
    admin_api = visit.caller.admin_api
    live = {process.id for process in admin_api.status().processes}
    for session in typed, typed.strip():
        if session in live or admin_api.log(LogQuery(session=session, limit=1)):
            return session
    if any(agent_key(agent.name) == agent_key(typed) for agent in admin_api.agents()):
        raise NotFound(f"`{typed}` is an agent, so nothing was killed. Its page lists its sessions, and can revoke it.")
    raise NotFound(f"No session `{typed}` has been seen, so nothing was killed. `xybern kill` takes any id.")


def _routes(visit: Visit) -> list[graph.EdgePath]:
    return graph.routes(visit.caller.admin_api.lately(DAY, _DAYS).totals)


def _signing_key(credential: str) -> tuple[datetime, str]:
    """Give the time when the agent's key was enrolled, and its public half."""
    claims = msgspec.json.decode(from_base64url(credential.split(".")[1]))
    return datetime.fromtimestamp(claims["iat"], UTC), claims["cnf"]["jwk"]["x"]


PAGES = (
    Page("GET", "/agents", "approver", agents),
    Page("GET", "/agents/detail", "approver", agent),
    Page("POST", "/agents/revoke", "admin", revoke),
    Page("POST", "/agents/retire-keys", "admin", retire_keys),
    Page("POST", "/agents/kill", "approver", kill),
    Page("POST", "/agents/restore", "admin", restore),
)
