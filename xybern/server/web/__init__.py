"""These are pages for people. Each module lists its own in `PAGES`."""

from pathlib import Path

from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from xybern.server.web import accounts, device, passwords, sso
from xybern.server.web.pages import error_page

__all__ = ["PAGES", "error_page", "routes"]

PAGES = (*accounts.PAGES, *device.PAGES, *passwords.PAGES, *sso.PAGES)


def routes() -> list[BaseRoute]:
    return [
        *(page.route() for page in PAGES),
        Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
    ]
