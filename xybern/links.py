"""Choosing the workspace that settings point to, and opening it. Only the one kind is imported."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, cast

from xybern import logins
from xybern.config import Settings, saved_login, surely_observes
from xybern.exceptions import ConfigError, XybernError
from xybern.ledger.delivery import catch_up
from xybern.ledger.journal import Journal
from xybern.model import forks
from xybern.model.authority import Authority
from xybern.model.desk import Desk
from xybern.model.files import private_folder
from xybern.model.text import warn

if TYPE_CHECKING:
    from xybern.client.authority import RemoteAuthority, Scratchpad


class Link(NamedTuple):
    """A process's way to its workspace."""

    settings: Settings
    description: str
    authority: Authority
    journal: Journal
    desk: Desk | None  # for `on_escalation`
    close: Callable[[], None] = lambda: None

    def serves(self, settings: Settings) -> bool:
        return all(getattr(self.settings, name) == getattr(settings, name) for name in ("home", "base_url", "api_key"))

    def under(self, settings: Settings) -> Link:
        """For settings that it serves. Closing it to open another would wait for the server."""
        if settings.base_url is None:
            return self
        return self._replace(settings=settings, authority=cast("RemoteAuthority", self.authority).under(settings))


def open_link(settings: Settings) -> Link:
    if settings.base_url is None:
        return _embedded_link(settings, settings.home, f"embedded, in {settings.home}")
    authority = _remote_authority(settings)
    return Link(settings, settings.base_url, authority, authority.journal, None, authority.feed.close)


def open_working_link(settings: Settings) -> Link:
    """Where nothing can have asked for enforcement, a home that cannot be written must not stop the program."""
    try:
        return open_link(settings)
    except XybernError as error:
        if settings.base_url or not surely_observes(settings):
            raise ConfigError(str(error)) from error
        warn(f"Records go to a temporary folder: {error}")
        folder = _temporary_folder()
        return _embedded_link(settings, folder, f"temporary, in {folder}")


def _temporary_folder() -> str:
    import tempfile

    try:
        return tempfile.mkdtemp(prefix="xybern-")
    except OSError as error:
        raise ConfigError(f"There is nowhere to keep records: {error}. Set XYBERN_HOME to a folder.") from error


def open_desk(settings: Settings) -> Desk:
    """The workspace for a person at the command line, with everything that processes have written so far."""
    if settings.base_url is not None:
        return _remote_desk(settings, settings.base_url)
    from xybern.workspace.desk import WorkspaceDesk
    from xybern.workspace.embedded import EmbeddedAuthority, open_embedded

    authority = EmbeddedAuthority(open_embedded(settings.home), settings.home)
    authority.catch_up()
    authority.expire()
    return WorkspaceDesk(authority.workspace, local_user())


def caught_up(settings: Settings) -> RemoteAuthority:
    """If the server can be reached, it has been given this machine's records, and this machine has its standing."""
    authority = _remote_authority(settings)
    with suppress(XybernError):
        authority.feed.look(time.monotonic() + settings.timeout, retries=())
        catch_up(authority.journal, authority.ingest)
    return authority


def local_user() -> str:
    """The operating system's account. It is not read from the environment, where anyone can claim any name."""
    if sys.platform == "win32":
        return os.getlogin()
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container's user may have no name.
        return f"user {os.getuid()}"


def _embedded_link(settings: Settings, home: str, description: str) -> Link:
    from xybern.workspace.desk import WorkspaceDesk
    from xybern.workspace.embedded import EmbeddedAuthority, open_embedded

    authority = EmbeddedAuthority(open_embedded(home), home)
    return Link(
        settings, description, authority, authority.journal, WorkspaceDesk(authority.workspace, "the application")
    )


def _remote_authority(settings: Settings) -> RemoteAuthority:
    from xybern.client.authority import RemoteAuthority

    @cache
    def scratchpad() -> Scratchpad:
        with forks.delayed():  # a child must not inherit half an import
            from xybern.workspace.scratchpad import Scratchpad

        return Scratchpad()

    with suppress(OSError):
        if os.access(private_folder(settings.home), os.W_OK):
            return RemoteAuthority(settings, settings.home, scratchpad)
    folder = _temporary_folder()
    warn(f"{settings.home} cannot be written, so agents' keys and waiting records go to {folder}")
    return RemoteAuthority(settings, folder, scratchpad)


def _remote_desk(settings: Settings, url: str) -> Desk:
    from xybern.client.desk import remote_desk
    from xybern.client.transport import Transport

    key, own = settings.api_key, logins.saved_cli_key(settings.home)
    if own and own.expires > time.time() and saved_login(settings.home) == {"base_url": url, "api_key": key}:
        key = own.key
    caught_up(settings)
    return remote_desk(Transport(url, key), after_change=lambda: caught_up(settings))
