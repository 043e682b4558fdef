"""These pages set where notifications of escalations are sent."""

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from xybern.exceptions import ConfigError
from xybern.model.reports import DestinationKind
from xybern.server.dashboard.rendering import link, listed, read, render
from xybern.server.notifications import delivery, messages, outbound
from xybern.server.web.pages import Page, Visit, redirect

PATH = "/settings/notifications"


class _New(Struct):
    kind: DestinationKind
    url: str = ""
    groups: str = ""


def destinations(visit: Visit, secret: str | None = None, problem: str | None = None) -> Response:
    hosts = [(each, outbound.host_of(each.address.url)) for each in visit.caller.admin_api.destinations()]
    waiting = visit.caller.admin_api.waiting_notices()
    values = {"secret": secret, "problem": problem, "tested": visit.request.query_params.get("tested")}
    return render(visit, "notifications.html", 400 if problem else 200, listed=hosts, waiting=waiting, **values)


def add(visit: Visit) -> Response:
    new = read(visit, _New)
    secret = messages.new_secret() if new.kind == "webhook" else None
    try:
        outbound.check_url(new.url.strip(), visit.server_state.notify_internal)
        visit.caller.admin_api.add_destination(
            new.kind, new.url.strip(), secret, visit.server_state.url(visit.request), listed(new.groups)
        )
    except ConfigError as error:
        return destinations(visit, problem=str(error))
    return destinations(visit, secret) if secret else redirect(PATH)


async def test(visit: Visit) -> Response:
    workspace, id = visit.caller.tenant.workspace, visit.request.path_params["id"]
    destination = await run_in_threadpool(visit.caller.admin_api.destination, id)
    if failure := await delivery.try_out(visit.server_state, workspace, destination):
        return await run_in_threadpool(destinations, visit, problem=f"The test was not delivered. {failure.why}")
    return redirect(link(PATH, tested=id))


def remove(visit: Visit) -> Response:
    visit.caller.admin_api.remove_destination(visit.request.path_params["id"])
    return redirect(PATH)


PAGES = (
    Page("GET", PATH, "admin", destinations),
    Page("POST", PATH, "admin", add),
    Page("POST", PATH + "/{id}/test", "admin", test),
    Page("POST", PATH + "/{id}/remove", "admin", remove),
)
