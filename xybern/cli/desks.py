"""How commands reach a workspace: the one that the settings name, or a server's own database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from xybern import config
from xybern.cli.printing import progress_bar
from xybern.exceptions import ConfigError
from xybern.links import local_user, open_desk
from xybern.model.desk import Desk


def desk() -> Desk:
    return open_desk(config.resolve({}))


@contextmanager
def chosen_desk(
    db: str | None, signing_key: str | None, workspace: str | None, existing: bool = False
) -> Iterator[Desk]:
    """Any of the options means the database itself, whatever the login. Unless `existing`, a workspace is made."""
    if not (db or signing_key or workspace):
        yield desk()
        return
    from xybern.workspace.desk import WorkspaceDesk
    from xybern.workspace.location import Location
    from xybern.workspace.workspace import DEFAULT, exists

    location, name = Location(config.home_folder(), db, signing_key), workspace or DEFAULT
    with closing(location.open_store()) as store:
        if existing and not exists(store, name):
            raise ConfigError(f"That database has no workspace named {name}")
        yield WorkspaceDesk(location.open_workspace(store, name), local_user())


@contextmanager
def showing_progress(workspace: Desk, label: str) -> Iterator[Desk]:
    """While it reads the whole ledger. A server does not say how far it is, so that bar pulses."""
    from xybern.workspace.desk import WorkspaceDesk

    with progress_bar(label) as progress:
        if isinstance(workspace, WorkspaceDesk):
            workspace.progress = progress
        yield workspace
