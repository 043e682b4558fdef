"""A backend opens the workspace that the settings point to. Only that kind is imported."""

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
from xybern.model.admin import AdminApi
from xybern.model.decision_point import DecisionPoint, WorkspaceState
from xybern.util import forks
from xybern.util.text import warn

if TYPE_CHECKING:
    from xybern.client.decision_point import RemoteDecisionPoint


class Backend(NamedTuple):
    """A backend is a process's way to its workspace."""

    settings: Settings
    description: str
    decision_point: DecisionPoint
    journal: Journal
    admin_api: Callable[[], AdminApi] | None  # This is for `on_escalation`, and is slow to import.
    close: Callable[[], None] = lambda: None
    glance: Callable[[], None] = lambda: None  # This gives a server a moment to confirm the state.

    def serves(self, settings: Settings) -> bool:
        return all(getattr(self.settings, name) == getattr(settings, name) for name in ("home", "base_url", "api_key"))

    def under(self, settings: Settings) -> Backend:
        """Reuse this backend with other settings that it serves. Closing it would wait for the server."""
        if settings.base_url is None:
            return self
        remote = cast("RemoteDecisionPoint", self.decision_point)
        return self._replace(settings=settings, decision_point=remote.under(settings))


def open_backend(settings: Settings) -> Backend:
    if settings.base_url is None:
        return _embedded_backend(settings, _embedded_home(settings))
    remote = _remote_decision_point(settings)
    close, wait_for_state = remote.state_watch.close, remote.glance
    return Backend(settings, settings.base_url, remote, remote.journal, None, close, wait_for_state)


def open_working_backend(settings: Settings) -> Backend:
    """A workspace that cannot be opened, as on a full disk, stops only a program that may have to enforce."""
    try:
        return open_backend(settings)
    except XybernError as error:
        problem = str(error)
    backend = None if settings.base_url else _standby_backend(settings)
    if backend is None:
        raise ConfigError(problem)
    warn(f"Observing goes on without the workspace: {problem}")
    return backend


def _standby_backend(settings: Settings) -> Backend | None:
    from xybern.workspace.standby import StandbyDecisionPoint, stored_state

    home, stored = _embedded_home(settings), WorkspaceState(mode="enforce")  # These apply if it cannot be read.
    with suppress(XybernError):
        stored = stored_state(home)
    if enforces(settings, stored.mode):
        return None
    journal = _embedded_journal(home)
    decision_point = cast(DecisionPoint, StandbyDecisionPoint(home, journal, stored))
    return Backend(settings, f"embedded, in {home}", decision_point, journal, None)


def _embedded_journal(home: str) -> Journal:
    return Journal(os.path.join(writable_folder(home), "journal", "embedded"))


def _embedded_home(settings: Settings) -> str:
    """A workspace that exists is never passed over, since it holds the mode."""
    from xybern.workspace.embedded import DATABASE

    has_workspace = os.path.exists(os.path.join(settings.home, DATABASE))
    return settings.home if has_workspace else writable_folder(settings.home)


def _collect_from_fallback(home: str, journal: Journal, ingest: Ingest) -> None:
    """Take in what was recorded while the home could not be written."""
    if is_writable(home) and (folder := existing_fallback(home)):
        catch_up(Journal(os.path.join(folder, os.path.relpath(journal.folder, home))), ingest)


def open_admin_api(settings: Settings) -> AdminApi:
    """Open the workspace for a person at the command line, with everything that processes have written so far."""
    if settings.base_url is not None:
        return _remote_admin_api(settings, settings.base_url)
    from xybern.workspace.admin.general import WorkspaceAdmin
    from xybern.workspace.embedded import EmbeddedDecisionPoint, open_embedded

    home = _embedded_home(settings)
    decision_point = EmbeddedDecisionPoint(open_embedded(home), home)
    decision_point.catch_up()
    _collect_from_fallback(settings.home, decision_point.journal, decision_point.ingest)
    decision_point.expire()
    return WorkspaceAdmin(decision_point.workspace, local_user())


def caught_up(settings: Settings) -> RemoteDecisionPoint:
    """If the server can be reached, give it this machine's records, and fetch its state."""
    decision_point = _remote_decision_point(settings)
    with suppress(XybernError):
        decision_point.state_watch.sync(time.monotonic() + settings.timeout, retries=())
        catch_up(decision_point.journal, decision_point.ingest)
        _collect_from_fallback(settings.home, decision_point.journal, decision_point.ingest)
    return decision_point


def local_user() -> str:
    """Give the operating system's account. The environment is not read, since anyone can claim any name there."""
    if sys.platform == "win32":
        return os.getlogin()
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container's user may have no name.
        return f"user {os.getuid()}"


def _embedded_backend(settings: Settings, home: str) -> Backend:
    from xybern.workspace.embedded import EmbeddedDecisionPoint, open_embedded

    def admin_api() -> AdminApi:
        from xybern.workspace.admin.general import WorkspaceAdmin

        return WorkspaceAdmin(decision_point.workspace, "the application")

    decision_point = EmbeddedDecisionPoint(open_embedded(home), home)
    decision_point.journal = _embedded_journal(home)
    return Backend(settings, f"embedded, in {home}", decision_point, decision_point.journal, admin_api)


def _remote_decision_point(settings: Settings) -> RemoteDecisionPoint:
    from xybern.client.decision_point import ObservedDecisions, RemoteDecisionPoint

    @cache
    def observed_state() -> ObservedDecisions:
        with forks.delayed():  # A child must not inherit half an import.
            from xybern.workspace.simulation.observed import ObservedState

        return ObservedState()

    return RemoteDecisionPoint(settings, writable_folder(settings.home), observed_state)


def _remote_admin_api(settings: Settings, url: str) -> AdminApi:
    from xybern.client.admin import remote_admin_api
    from xybern.client.http.transport import Transport

    key, own = settings.api_key, logins.saved_cli_key(settings.home)
    if own and own.expires > time.time() and saved_login(settings.home) == {"base_url": url, "api_key": key}:
        key = own.key
    caught_up(settings)
    return remote_admin_api(Transport(url, key), after_change=lambda: caught_up(settings))
