"""Choosing the workspace that settings point to, and opening it. Only the one kind is imported."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, cast

from xybern.config import Settings, enforces, logins, saved_login
from xybern.config.home import existing_fallback, is_writable, writable_folder
from xybern.exceptions import ConfigError, XybernError
from xybern.journal.delivery import Ingest, catch_up
from xybern.journal.journal import Journal
from xybern.model.admin import Desk
from xybern.model.decision_point import Authority, Standing
from xybern.util import forks
from xybern.util.text import warn

if TYPE_CHECKING:
    from xybern.client.decision_point import RemoteAuthority, Scratchpad


class Link(NamedTuple):
    """A process's way to its workspace."""

    settings: Settings
    description: str
    authority: Authority
    journal: Journal
    desk: Desk | None  # for `on_escalation`
    close: Callable[[], None] = lambda: None
    glance: Callable[[], None] = lambda: None  # gives a server a moment to confirm the standing

    def serves(self, settings: Settings) -> bool:
        return all(getattr(self.settings, name) == getattr(settings, name) for name in ("home", "base_url", "api_key"))

    def under(self, settings: Settings) -> Link:
        """For settings that it serves. Closing it to open another would wait for the server."""
        if settings.base_url is None:
            return self
        return self._replace(settings=settings, authority=cast("RemoteAuthority", self.authority).under(settings))


def open_link(settings: Settings) -> Link:
    if settings.base_url is None:
        return _embedded_link(settings, _embedded_home(settings))
    authority = _remote_authority(settings)
    return Link(settings, settings.base_url, authority, authority.journal, None, authority.feed.close, authority.glance)


def open_working_link(settings: Settings) -> Link:
    """A workspace that cannot be opened, as on a full disk, stops only a program that may have to enforce."""
    try:
        return open_link(settings)
    except XybernError as error:
        problem = str(error)
    link = None if settings.base_url else _standby_link(settings)
    if link is None:
        raise ConfigError(problem)
    warn(f"Observing goes on without the workspace: {problem}")
    return link


def _standby_link(settings: Settings) -> Link | None:
    from xybern.workspace.standby import StandbyAuthority, stored_standing

    home, stored = _embedded_home(settings), Standing(mode="enforce")  # unless it can be read
    with suppress(XybernError):
        stored = stored_standing(home)
    if enforces(settings, stored.mode):
        return None
    journal = _embedded_journal(home)
    authority = cast(Authority, StandbyAuthority(home, journal, stored))
    return Link(settings, f"embedded, in {home}", authority, journal, None)


def _embedded_journal(home: str) -> Journal:
    return Journal(os.path.join(writable_folder(home), "journal", "embedded"))


def _embedded_home(settings: Settings) -> str:
    """A workspace that exists is never passed over, since it holds the mode."""
    from xybern.workspace.embedded import DATABASE

    has_workspace = os.path.exists(os.path.join(settings.home, DATABASE))
    return settings.home if has_workspace else writable_folder(settings.home)


def _collect_from_fallback(home: str, journal: Journal, ingest: Ingest) -> None:
    """Takes in what was recorded while the home could not be written."""
    if is_writable(home) and (folder := existing_fallback(home)):
        catch_up(Journal(os.path.join(folder, os.path.relpath(journal.folder, home))), ingest)


def open_desk(settings: Settings) -> Desk:
    """The workspace for a person at the command line, with everything that processes have written so far."""
    if settings.base_url is not None:
        return _remote_desk(settings, settings.base_url)
    from xybern.workspace.admin.general import WorkspaceDesk
    from xybern.workspace.embedded import EmbeddedAuthority, open_embedded

    home = _embedded_home(settings)
    authority = EmbeddedAuthority(open_embedded(home), home)
    authority.catch_up()
    _collect_from_fallback(settings.home, authority.journal, authority.ingest)
    authority.expire()
    return WorkspaceDesk(authority.workspace, local_user())


def caught_up(settings: Settings) -> RemoteAuthority:
    """If the server can be reached, it has been given this machine's records, and this machine has its standing."""
    authority = _remote_authority(settings)
    with suppress(XybernError):
        authority.feed.look(time.monotonic() + settings.timeout, retries=())
        catch_up(authority.journal, authority.ingest)
        _collect_from_fallback(settings.home, authority.journal, authority.ingest)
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


def _embedded_link(settings: Settings, home: str) -> Link:
    from xybern.workspace.admin.general import WorkspaceDesk
    from xybern.workspace.embedded import EmbeddedAuthority, open_embedded

    authority = EmbeddedAuthority(open_embedded(home), home)
    authority.journal = _embedded_journal(home)
    desk = WorkspaceDesk(authority.workspace, "the application")
    return Link(settings, f"embedded, in {home}", authority, authority.journal, desk)


def _remote_authority(settings: Settings) -> RemoteAuthority:
    from xybern.client.decision_point import RemoteAuthority

    @cache
    def scratchpad() -> Scratchpad:
        with forks.delayed():  # a child must not inherit half an import
            from xybern.workspace.simulation.observed import Scratchpad

        return Scratchpad()

    return RemoteAuthority(settings, writable_folder(settings.home), scratchpad)


def _remote_desk(settings: Settings, url: str) -> Desk:
    from xybern.client.admin import remote_desk
    from xybern.client.http.transport import Transport

    key, own = settings.api_key, logins.saved_cli_key(settings.home)
    if own and own.expires > time.time() and saved_login(settings.home) == {"base_url": url, "api_key": key}:
        key = own.key
    caught_up(settings)
    return remote_desk(Transport(url, key), after_change=lambda: caught_up(settings))
