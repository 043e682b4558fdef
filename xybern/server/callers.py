"""A caller is whoever asks, with the admin API as their role lets them see it."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool

from xybern.decision import Decision
from xybern.model.access import ApiKey, Forbidden, Role, includes
from xybern.model.admin import LogQuery, Status, Tail
from xybern.model.agents import Agent
from xybern.model.record import Entry
from xybern.model.reports import Search, SearchResult
from xybern.server.tenant import Tenant
from xybern.workspace.admin.dashboard import DashboardAdmin
from xybern.workspace.directory import api_keys
from xybern.workspace.storage.transaction import Transaction

T = TypeVar("T")


class Caller(NamedTuple):
    """A caller is the holder of an API key, or a person who has signed in."""

    tenant: Tenant
    name: str
    role: Role
    key: ApiKey | None = None

    @property
    def admin_api(self) -> DashboardAdmin:
        """It checks no role: routes and pages declare the one that they need."""
        person = (self.key and self.key.person) or self.name
        if self.role == "agent":
            return _OwnRecordsAdmin(self, person)
        return DashboardAdmin(self.tenant.workspace, person, self.key)

    async def reading(self, read: Callable[[Transaction], T]) -> T:
        def run() -> T:
            with self.tenant.workspace.reading() as tx:
                return read(tx)

        return await run_in_threadpool(run)

    async def writing(self, write: Callable[[Transaction], T]) -> T:
        def run() -> T:
            with self.tenant.workspace.writing() as tx:
                return write(tx)

        return await run_in_threadpool(run)

    def require(self, role: Role) -> None:
        if not includes(self.role, role):
            remedy = f" `xybern login --role {role}` gets such a key." if self.key else ""
            raise Forbidden(f"That needs the role {role}, and {self.name} has the role {self.role}.{remedy}")

    def may_use(self, tx: Transaction, agent: str) -> bool:
        return self.key is None or self.tenant.keyring(tx).may_use(self.key.id, agent)

    def require_agent(self, tx: Transaction, agent: str) -> None:
        assert self.key is not None, "only keys act as agents"
        self.tenant.keyring(tx).require(self.key.id, agent)


class _OwnRecordsAdmin(DashboardAdmin):
    """A caller with the role agent sees only what it has sent itself."""

    def __init__(self, caller: Caller, person: str) -> None:
        super().__init__(caller.tenant.workspace, person)
        self._caller = caller

    def status(self) -> Status:
        status = super().status()
        return replace(status, processes=[process for process in status.processes if process.sender == self._sender])

    def agents(self) -> list[Agent]:
        known = super().agents()
        with self.workspace.reading() as tx:
            keyring, key = self._caller.tenant.keyring(tx), self._caller.key
        return [agent for agent in known if key is None or keyring.may_use(key.id, agent.name)]

    def log(self, query: LogQuery) -> list[Decision]:
        return super().log(replace(query, sender=self._sender))

    def tail(self, query: LogQuery, position: int | None) -> Tail:
        return super().tail(replace(query, sender=self._sender), position)

    def search(self, search: Search, most: int, seconds: float) -> SearchResult:
        return super().search(search._replace(query=replace(search.query, sender=self._sender)), most, seconds)

    def entry(self, id: str) -> Entry | None:
        entry = super().entry(id)
        return entry if entry and entry.record.sender == self._sender else None

    def prompt(self, chain: str | None) -> None:
        """A chain's request may have come from someone else."""

    @cached_property
    def _sender(self) -> str:
        with self.workspace.reading() as tx:
            return self._caller.key.principal if self._caller.key else api_keys.sender_of(tx, self.person)
