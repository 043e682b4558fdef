"""A program that starts here uses the Charter that is named, else the applied one, else ./charter.yaml."""

import os
from typing import TYPE_CHECKING

from xybern import config
from xybern.cli.admin import admin_api
from xybern.cli.printing import local_time
from xybern.model.admin import NotFound, Status

if TYPE_CHECKING:
    from xybern.charter import Charter


def file(settings: config.Settings, status: Status) -> str | None:
    """Give the Charter's file, or None if it is the applied one or there is none."""
    falls_back = status.charter is None and settings.base_url is None and os.path.exists(config.CHARTER_FILE)
    return settings.charter or (config.CHARTER_FILE if falls_back else None)


def described(settings: config.Settings, status: Status) -> str:
    if settings.charter is not None:
        return settings.charter
    if applied := status.charter:
        return f"version {applied.version}, applied by {applied.by} on {local_time(applied.applied)}"
    if found := file(settings, status):
        return f"none applied; programs started here use ./{found}"
    return "none (xybern charter init)"


def loaded(named: str | None = None) -> "Charter":
    from xybern.charter import Charter

    if named := named or config.resolve({}).charter:
        return Charter.load(named)
    try:
        return Charter.parse(admin_api().charter_text(None), "the applied Charter")
    except NotFound:
        return Charter.load(config.CHARTER_FILE)
