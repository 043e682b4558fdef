"""Each module is one section of the dashboard, and lists its pages in `PAGES`."""

from pathlib import Path

from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from xybern.server.dashboard import activity, agents, charter, inbox, ledger, notifications, overview, settings

PAGES = (
    *overview.PAGES,
    *inbox.PAGES,
    *activity.PAGES,
    *agents.PAGES,
    *charter.PAGES,
    *ledger.PAGES,
    *settings.PAGES,
    *notifications.PAGES,
)


def routes() -> list[BaseRoute]:
    return [
        *(page.route() for page in PAGES),
        Mount("/static/dashboard", StaticFiles(directory=Path(__file__).parent / "static")),
    ]
