"""Choosing the workspace that settings point to, and opening it."""

from typing import NamedTuple

from xybern.config import Settings, surely_observes
from xybern.exceptions import ConfigError, XybernError
from xybern.ledger.journal import Journal
from xybern.model.authority import Authority
from xybern.model.desk import Desk
from xybern.model.text import warn
from xybern.workspace.desk import WorkspaceDesk
from xybern.workspace.embedded import EmbeddedAuthority, open_embedded


class Link(NamedTuple):
    """A process's way to its workspace."""

    settings: Settings
    description: str
    authority: Authority
    journal: Journal
    desk: Desk | None  # for `on_escalation`

    def serves(self, settings: Settings) -> bool:
        return all(getattr(self.settings, name) == getattr(settings, name) for name in ("home", "base_url", "api_key"))


def open_link(settings: Settings) -> Link:
    return _embedded_link(settings, settings.home, f"embedded, in {settings.home}")


def open_working_link(settings: Settings) -> Link:
    """Where nothing can have asked for enforcement, a home that cannot be written must not stop the program."""
    try:
        return open_link(settings)
    except XybernError as error:
        if settings.base_url or not surely_observes(settings):
            raise ConfigError(str(error)) from error
        warn(f"Records go to a temporary folder: {error}")
        return _scratch_link(settings)


def _scratch_link(settings: Settings) -> Link:
    import tempfile

    try:
        folder = tempfile.mkdtemp(prefix="xybern-")
    except OSError as error:
        raise ConfigError(f"There is nowhere to keep records: {error}. Set XYBERN_HOME to a folder.") from error
    return _embedded_link(settings, folder, f"temporary, in {folder}")


def open_desk(settings: Settings) -> Desk:
    """The workspace for a person at the command line, with everything that processes have written so far."""
    authority = EmbeddedAuthority(open_embedded(settings.home), settings.home)
    authority.catch_up()
    return WorkspaceDesk(authority.workspace, local_user())


def local_user() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "local user"


def _embedded_link(settings: Settings, home: str, description: str) -> Link:
    authority = EmbeddedAuthority(open_embedded(home), home)
    return Link(
        settings, description, authority, authority.journal, WorkspaceDesk(authority.workspace, "the application")
    )
