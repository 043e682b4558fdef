"""Commands reach the workspace that the settings name, or a server's own database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

from xybern import config
from xybern.cli.printing import progress_bar
from xybern.exceptions import ConfigError
from xybern.model.admin import AdminApi
from xybern.runtime.backends import local_user, open_admin_api


def admin_api() -> AdminApi:
    return open_admin_api(config.resolve({}))


@contextmanager
def chosen_admin_api(
    db: str | None, signing_key: str | None, workspace: str | None, existing: bool = False, read_only: bool = False
) -> Iterator[AdminApi]:
    """Any of the options means the database itself, whatever the login.

    A workspace is made unless it must be `existing`, or the command is `read_only`.
    """
    from xybern.workspace.admin.general import WorkspaceAdmin
    from xybern.workspace.location import Location
    from xybern.workspace.workspace import DEFAULT, exists

    location, name = Location(config.home_folder(), db, signing_key), workspace or DEFAULT
    needs_copy = read_only and location.is_read_only
    if not (db or signing_key or workspace or (needs_copy and config.resolve({}).base_url is None)):
        yield admin_api()
        return
    with (
        location.copied() if needs_copy else nullcontext(location) as location,
        closing(location.open_store()) as store,
    ):
        if (existing or read_only) and not exists(store, name):
            raise ConfigError(f"That database has no workspace named {name}")
        yield WorkspaceAdmin(location.open_workspace(store, name), local_user())


@contextmanager
def showing_progress(workspace: AdminApi, label: str) -> Iterator[AdminApi]:
    """Show a progress bar while the whole ledger is read. A server does not say how far it is."""
    from xybern.workspace.admin.general import WorkspaceAdmin

    with progress_bar(label) as progress:
        if isinstance(workspace, WorkspaceAdmin):
            workspace.progress = progress
        yield workspace
