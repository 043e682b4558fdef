"""Where news of escalations is sent."""

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from xybern.exceptions import ConfigError
from xybern.server.dashboard.rendering import link, read, render
from xybern.server.notifications import delivery, messages, outbound
from xybern.server.web.pages import Page, Visit, redirect
from xybern.workspace import notices

PATH = "/settings/notifications"
_MOST = 20  # each is written to while a decision waits


class _New(Struct):
    kind: notices.Kind
    url: str = ""


def destinations(visit: Visit, secret: str | None = None, problem: str | None = None) -> Response:
    with visit.caller.tenant.workspace.reading() as tx:
        listed = [(destination, outbound.host_of(destination.address.url)) for destination in notices.listing(tx)]
        waiting = notices.waiting(tx)
    values = {"secret": secret, "problem": problem, "tested": visit.request.query_params.get("tested")}
    return render(visit, "notifications.html", 400 if problem else 200, listed=listed, waiting=waiting, **values)


def add(visit: Visit) -> Response:
    new = read(visit, _New)
    secret = messages.new_secret() if new.kind == "webhook" else None
    address = notices.Address(new.url.strip(), secret, visit.hub.url(visit.request))
    try:
        outbound.check_url(address.url, visit.hub.notify_internal)
        with visit.caller.tenant.workspace.writing() as tx:
            if len(notices.listing(tx)) >= _MOST:
                raise ConfigError(f"A workspace can have at most {_MOST} destinations")
            notices.add(tx, new.kind, address, visit.caller.name)
    except ConfigError as error:
        return destinations(visit, problem=str(error))
    return destinations(visit, secret) if secret else redirect(PATH)


async def test(visit: Visit) -> Response:
    workspace, id = visit.caller.tenant.workspace, visit.request.path_params["id"]
    destination = await visit.caller.reading(lambda tx: notices.find(tx, id))
    if failure := await delivery.try_out(visit.hub, workspace, destination):
        return await run_in_threadpool(destinations, visit, problem=f"The test was not delivered. {failure.why}")
    return redirect(link(PATH, tested=id))


def remove(visit: Visit) -> Response:
    with visit.caller.tenant.workspace.writing() as tx:
        notices.remove(tx, visit.request.path_params["id"], visit.caller.name)
    return redirect(PATH)


PAGES = (
    Page("GET", PATH, "admin", destinations),
    Page("POST", PATH, "admin", add),
    Page("POST", PATH + "/{id}/test", "admin", test),
    Page("POST", PATH + "/{id}/remove", "admin", remove),
)
