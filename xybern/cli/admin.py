"""How commands reach a workspace: the one that the settings name, or a server's own database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

from xybern import config
from xybern.cli.printing import progress_bar
from xybern.exceptions import ConfigError
from xybern.model.admin import Desk
from xybern.runtime.backends import local_user, open_desk


def desk() -> Desk:
    return open_desk(config.resolve({}))


@contextmanager
def chosen_desk(
    db: str | None, signing_key: str | None, workspace: str | None, existing: bool = False, read_only: bool = False
) -> Iterator[Desk]:
    """Any of the options means the database itself, whatever the login.

    A workspace is made unless it must be `existing`, or the command is `read_only`.
    """
    from xybern.workspace.admin.general import WorkspaceDesk
    from xybern.workspace.location import Location
    from xybern.workspace.workspace import DEFAULT, exists

    location, name = Location(config.home_folder(), db, signing_key), workspace or DEFAULT
    needs_copy = read_only and location.is_read_only
    if not (db or signing_key or workspace or (needs_copy and config.resolve({}).base_url is None)):
        yield desk()
        return
    with (
        location.copied() if needs_copy else nullcontext(location) as location,
        closing(location.open_store()) as store,
    ):
        if (existing or read_only) and not exists(store, name):
            raise ConfigError(f"That database has no workspace named {name}")
        yield WorkspaceDesk(location.open_workspace(store, name), local_user())


@contextmanager
def showing_progress(workspace: Desk, label: str) -> Iterator[Desk]:
    """While it reads the whole ledger. A server does not say how far it is, so that bar pulses."""
    from xybern.workspace.admin.general import WorkspaceDesk

    with progress_bar(label) as progress:
        if isinstance(workspace, WorkspaceDesk):
            workspace.progress = progress
        yield workspace
