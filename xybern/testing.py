"""This pytest fixture gives each test a throwaway workspace. Use `pytest_plugins = ["xybern.testing"]`."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from xybern.charter import Charter
from xybern.decision import Decision
from xybern.model.admin import AdminApi, Escalation, LogQuery
from xybern.model.evaluation import Mode
from xybern.runtime import connection
from xybern.runtime.backends import open_admin_api

__all__ = ["ThrowawayWorkspace", "isolated", "xybern_workspace"]


class ThrowawayWorkspace:
    """A test governs its code with this, and sees and answers the decisions as a person would."""

    def use(self, charter: str | os.PathLike[str] | Charter, mode: Mode = "enforce", **options: Any) -> None:
        """Put a Charter in force: a file, its text, or a loaded one. The other options are those of `connect()`.

        If the code under test calls `connect()` too, it changes neither this Charter nor this mode.
        """
        if not isinstance(charter, Charter):
            is_text = isinstance(charter, str) and ("\n" in charter or charter.startswith("{"))
            charter = Charter.parse(str(charter)) if is_text else Charter.load(charter)
        self.admin_api.apply_charter(charter.text, None)
        self.admin_api.set_mode(mode)  # Programs that the test starts follow it too.
        connection.override(charter=None, mode=mode)
        connection.connect({"mode": mode, **options})

    @property
    def admin_api(self) -> AdminApi:
        """It has everything that has been recorded so far."""
        return open_admin_api(connection.resolved({}))

    def decisions(self, **filters: Any) -> list[Decision]:
        """They come oldest first. The filters are `agent`, `action`, `verdict`, `chain` and `session`."""
        admin_api, found = self.admin_api, list[Decision]()
        while page := admin_api.log(LogQuery(**filters, after=found[-1].id if found else None)):
            found += page
        return found

    def verdicts(self, **filters: Any) -> list[tuple[str | None, str]]:
        """Give each decision as its action, or the agent that it hands off to, and its verdict."""
        return [(decision.target or decision.action, decision.verdict) for decision in self.decisions(**filters)]

    def held(self, count: int = 1, timeout: float = 30) -> list[Escalation]:
        """Wait until so many calls are held, perhaps on other threads, and give all that are."""
        deadline = time.monotonic() + timeout
        while len(pending := self.admin_api.pending()) < count:
            if time.monotonic() > deadline:
                raise AssertionError(f"Expected {count} held calls, but after {timeout:g} s there are {len(pending)}")
            time.sleep(0.02)
        return pending

    def answer(self, approved: bool = True, reason: str | None = None, id: str | None = None) -> Escalation:
        """Approve or reject a held call, by default the oldest."""
        return self.admin_api.answer(id or self.held()[0].id, approved, reason)


@contextmanager
def isolated(home: str | os.PathLike[str], *, allow_servers: bool = False) -> Iterator[ThrowawayWorkspace]:
    """Within the block, this process and its children use the workspace in `home`, and none of their own settings."""
    with pytest.MonkeyPatch.context() as patch, connection.set_aside():
        for name in [name for name in os.environ if name.startswith("XYBERN_")]:
            patch.delenv(name)
        patch.setenv("XYBERN_HOME", os.fspath(home))
        if not allow_servers:
            connection.override(home=os.fspath(home), base_url=None, api_key=None)
        yield ThrowawayWorkspace()


@pytest.fixture
def xybern_workspace(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ThrowawayWorkspace]:
    with isolated(tmp_path_factory.mktemp("xybern")) as workspace:
        yield workspace
