"""The gate uses the workspace under XYBERN_HOME through here, in its own process."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from xybern.exceptions import ConfigError
from xybern.journal.delivery import catch_up
from xybern.journal.journal import Journal, JournalFull
from xybern.ledger.keys import agent_signer, seed_at
from xybern.model.agents import Process, Profile
from xybern.model.decided import Decided
from xybern.model.decision_point import EscalationStatus, WorkspaceState
from xybern.model.evaluation import Evaluation
from xybern.model.record import Line
from xybern.model.request import ChainState, Context, History, Request
from xybern.util import forks
from xybern.util.files import private_folder
from xybern.workspace import ingest, pruning
from xybern.workspace.audit import erasure
from xybern.workspace.commit import commit, fingerprints
from xybern.workspace.directory import agents, processes
from xybern.workspace.state import chains, history
from xybern.workspace.storage.sqlite import SqliteStore
from xybern.workspace.storage.store import TIMEOUT, StoreError
from xybern.workspace.workspace import Workspace

if TYPE_CHECKING:
    from concurrent.futures import Future

    from xybern.workspace.watcher import Watcher

DATABASE = "workspace.db"
_OBSERVERS_TIMEOUT = 0.5
_AFTER_A_TIMEOUT = 0.005  # After one timeout, observed calls wait only this long for a stuck workspace.
_SWEEP = 0.25  # Erasing or pruning takes this many seconds at a time.


def signing_key_file(home: str) -> str:
    return os.path.join(private_folder(home, "keys"), "workspace.key")


def open_embedded(home: str) -> Workspace:
    try:
        store, key_file = SqliteStore(os.path.join(private_folder(home), DATABASE)), signing_key_file(home)
        return Workspace(store, seed_at(key_file), key_file=key_file)
    except OSError as error:
        raise ConfigError(f"The workspace in {home} cannot be opened: {error}. Set XYBERN_HOME to move it.") from error


class EmbeddedDecisionPoint:
    def __init__(self, workspace: Workspace, home: str) -> None:
        self.workspace = workspace
        self.journal = Journal(os.path.join(home, "journal", "embedded"))
        self._home = home
        self._observers_timeout = _OBSERVERS_TIMEOUT

    def state(self) -> WorkspaceState:
        with self.workspace.reading() as tx:
            return self.workspace.state(tx)

    def sync(self) -> None:
        """Do nothing, since the state is read afresh each time."""

    def trail(self, session: str) -> ChainState | None:
        self.catch_up()
        with self.workspace.reading() as tx:
            return chains.latest_trail(tx, session)

    def handed(self, handoff: str) -> ChainState | None:
        self.catch_up()
        with self.workspace.reading() as tx:
            return chains.state_under(tx, handoff)

    def history(self, request: Request) -> History:
        with self.workspace.reading() as tx:
            return history.of(tx, request)

    def commit(self, request: Request, context: Context, evaluation: Evaluation) -> Decided:
        prints = fingerprints(self.workspace.secrets, request, evaluation)
        try:
            with self.workspace.writing(TIMEOUT if request.enforced else self._observers_timeout) as tx:
                self._observers_timeout = _OBSERVERS_TIMEOUT
                decided = commit(tx, self.workspace.state(tx), request, context, evaluation, prints)
                # Nothing reads back the record of a call that was only counted, so it can share a batch's signature.
                if len(tx.entries) > 1 or decided.entry.record.escalation_id or request.target is not None:
                    return decided
                tx.entries.clear()
        except StoreError:
            self._observers_timeout = _AFTER_A_TIMEOUT
            raise
        try:
            self.journal.append(decided.entry)
        except JournalFull:
            self.ingest([decided.entry])  # It has been counted, and must not run without its record.
        return decided

    def watch(self, escalation_id: str) -> Future[EscalationStatus]:
        return self._watcher.watch(escalation_id)

    def ingest(self, lines: Sequence[Line]) -> None:
        keys = self._public_keys({line.name for line in lines if type(line) is Profile})
        with self.workspace.writing() as tx:
            for name, public_key in keys.items():
                agents.enrol(tx, name, public_key, by="this machine")
            ingest.ingest(tx, lines)
            sweeps_due = erasure.due(tx.sql)
        if sweeps_due:
            self.expire()

    def announce(self, process: Process) -> None:
        with self.workspace.writing() as tx:
            processes.announce(tx, process)
        self.expire()

    def expire(self) -> None:
        erasure.expire(self.workspace, _SWEEP)
        pruning.prune(self.workspace, _SWEEP)

    def catch_up(self) -> None:
        catch_up(self.journal, self.ingest)

    def _public_keys(self, names: set[str]) -> dict[str, bytes]:
        with forks.delayed():  # A child must not inherit half an import, which the first key starts.
            return {name: agent_signer(self._home, name).public for name in names}

    @cached_property
    def _watcher(self) -> Watcher:
        from xybern.workspace.watcher import Watcher

        return Watcher(self.workspace)
