"""Each module is one section of the dashboard, and lists its pages in `PAGES`."""

from pathlib import Path

from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from xybern.server.dashboard import (
    activity,
    agents,
    backlog,
    charter,
    inbox,
    ledger,
    notifications,
    overview,
    settings,
    shadow,
    standing,
)

_SECTIONS = (overview, backlog, standing, inbox, activity, agents, charter, shadow, ledger, settings, notifications)
PAGES = tuple(page for section in _SECTIONS for page in section.PAGES)


def routes() -> list[BaseRoute]:
    return [
        *(page.route() for page in PAGES),
        Mount("/static/dashboard", StaticFiles(directory=Path(__file__).parent / "static")),
    ]
