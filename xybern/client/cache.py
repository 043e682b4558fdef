"""What this machine last heard from a workspace is kept on disk, so a new process starts from it."""

import os
import sys
import time
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from xybern.charter.applied import compiled
from xybern.exceptions import CharterError, ConfigError
from xybern.ledger.keys import from_base64url, is_signed
from xybern.ledger.statements import charter_statement, succession_statement
from xybern.model.decision_point import WorkspaceState
from xybern.model.evaluation import BuiltIn, Mode
from xybern.model.record import to_json
from xybern.protocol.wire import Watch, WatchResponse
from xybern.util import background, forks
from xybern.util.files import private_folder, private_opener, write_private

CONFIRMED_FOR = 60.0


class _CachedState(msgspec.Struct, frozen=True):
    origin: str = ""
    public_key: str = ""  # It is trusted from first sight.
    state: WorkspaceState = msgspec.field(default_factory=lambda: WorkspaceState(revision=-1), name="standing")


class _Flag:
    """Later processes start from this flag. It has its own file, so that setting it overwrites no newer state."""

    def __init__(self, home: str, name: str) -> None:
        self._home = home
        self._path = os.path.join(home, "servers", name)
        self.is_set = os.path.exists(self._path)

    def set(self) -> None:
        if not self.is_set:
            self.is_set = True
            with suppress(OSError):
                private_folder(self._home, "servers")
                write_private(self._path, b"")

    def clear(self) -> None:
        if self.is_set:
            self.is_set = False
            with suppress(OSError):
                os.unlink(self._path)


class StateCache:
    def __init__(self, home: str, workspace_tag: str, key_tag: str) -> None:
        self._home = home
        self._path = os.path.join(home, "servers", workspace_tag + ".json")
        self._ends_path = os.path.join(home, "servers", workspace_tag + ".ended")  # These came since it was written.
        self._heard = self._read()
        # The server last turned the key away, or proved to be another workspace.
        self.shut_out = _Flag(home, f"{workspace_tag}.{key_tag}.refused")
        # The server let a request run out of time, and has not answered since.
        self.silent = _Flag(home, f"{workspace_tag}.silent")
        self._replaced_keys: set[str] = set()
        self._start_afresh()
        forks.in_child(self._start_afresh)

    @property
    def last_mode(self) -> Mode | None:
        """Give None if this machine has never heard."""
        state = self._heard.state
        return state.mode if state.revision >= 0 else None

    def state(self) -> WorkspaceState:
        """A mode that cannot be known counts as enforce, so that no failure sets an agent free."""
        state = self._heard.state
        if self.last_mode is None or self.shut_out.is_set:
            return replace(state, mode="enforce", confirmed=False)
        # Unlike the monotonic clock, the wall clock goes on while a laptop sleeps.
        is_fresh = abs(time.time() - self._confirmed_at) < CONFIRMED_FOR
        return state if is_fresh else replace(state, confirmed=False)

    def watch_request(self) -> Watch:
        """Make a watch request. It relies on nothing unconfirmed, since the server's database may be restored."""
        state = self.state()
        return Watch(state.revision, state.charter_version, only_changes=True) if state.confirmed else Watch()

    def learn(self, request: Watch, response: WatchResponse) -> None:
        with self._lock, forks.delayed():  # A child must not inherit half an import.
            known, state = self._heard, response.state
            if response.public_key in self._replaced_keys:
                return  # Another thread has since heard of a rotation.
            if known.public_key and (response.origin != known.origin or not _leads_to(known.public_key, response)):
                raise ConfigError(
                    f"The workspace's signing key has changed. If that is as it should be, delete {self._path}"
                )
            if state is not None and state.since is not None and state.since > known.state.revision:
                self.invalidate()  # Another thread has since heard of a restored database.
                return
            is_latest = request.revision == known.state.revision or not self.state().confirmed  # Two threads may ask.
            if state is not None and (is_latest or state.revision > known.state.revision):
                self._keep(_CachedState(response.origin, response.public_key, self._with_charter(state, response)))
                self._replaced_keys |= {known.public_key} - {response.public_key}
            self._confirmed_at = time.time()
            self.shut_out.clear()
            self.silent.clear()

    def invalidate(self) -> None:
        self._confirmed_at = float("-inf")

    def note_end(self, session: str, rule: str, reason: str) -> None:
        """The very next call must know of a `terminate`, even before the watch reports it."""
        with self._lock:
            state = self._heard.state
            if rule in BuiltIn.STOPS:
                self.invalidate()
            elif session not in state.killed:
                self._keep(replace(self._heard, state=replace(state, killed={session: reason}, since=state.revision)))

    def _with_charter(self, state: WorkspaceState, response: WatchResponse) -> WorkspaceState:
        text, version, known = state.charter, state.charter_version, self._heard.state
        if version and version == known.charter_version and text in (None, known.charter):
            return replace(state, charter=known.charter)
        if version:
            signed = charter_statement(response.origin, version, text or "")
            key, signature = from_base64url(response.public_key), from_base64url(response.charter_signature or "")
            if not is_signed(key, signature, signed):
                raise ConfigError("The Charter that the server sent is not signed by its workspace")
            # Compiling imports modules, which our threads may not do among green threads.
            if sys.modules.keys().isdisjoint(("gevent", "eventlet")):
                with suppress(CharterError):  # The gate meets the error again, and reports it.
                    compiled(text or "", version)
        return state

    def _keep(self, heard: _CachedState) -> None:
        """Sessions that have ended are only appended, since there may be very many."""
        known, change = self._heard, heard.state
        heard = replace(heard, state=change.merged_into(known.state))
        with suppress(OSError):  # The next process will have to ask.
            private_folder(self._home, "servers")
            if change.since is not None and change.killed:
                with open(self._ends_path, "ab", opener=private_opener) as file:
                    file.write(b"\n" + to_json(change.killed))
                known = replace(known, state=replace(known.state, revision=change.revision))
            if heard != known:
                write_private(self._path, to_json(heard))
                os.unlink(self._ends_path)
        self._heard = heard

    def _read(self) -> _CachedState:
        ends: dict[str, str] = {}
        with suppress(OSError), open(self._ends_path, "rb") as file:  # Another process may be about to move these.
            for line in file:
                with suppress(ValueError):  # It was cut short.
                    ends |= msgspec.json.decode(line, type=dict[str, str])
        try:
            with open(self._path, "rb") as file:
                heard = msgspec.json.decode(file.read(), type=_CachedState)
        except (FileNotFoundError, NotADirectoryError):
            heard = _CachedState()
        except (OSError, ValueError) as error:
            raise ConfigError(f"{self._path} cannot be read: {error}. Delete it.") from None
        heard.state.killed.update(ends)
        return heard

    def _start_afresh(self) -> None:
        self._lock = background.Lock()
        self.invalidate()  # A forked child has no watch until its first call.


def _leads_to(key: str, response: WatchResponse) -> bool:
    """Say whether the workspace's key is this one, or was reached from it by rotations that each key endorsed."""
    for successor in response.successions if key != response.public_key else ():
        signed = succession_statement(response.origin, successor.public_key)
        if is_signed(from_base64url(key), from_base64url(successor.endorsement), signed):
            key = successor.public_key
    return key == response.public_key
