"""One server process shares this between requests: the store, its workspaces, and the checking of API keys."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from ipaddress import ip_network

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from xybern.exceptions import ConfigError
from xybern.model.access import Unauthenticated
from xybern.server.admission import ConcurrencyLimit
from xybern.server.callers import Caller
from xybern.server.offload import Offloader
from xybern.server.oidc import OidcClient, Provider
from xybern.server.tenant import Tenant
from xybern.server.throttle import Throttle
from xybern.workspace.directory import api_keys, people
from xybern.workspace.location import Location
from xybern.workspace.storage.store import StoreError
from xybern.workspace.workspace import DEFAULT, exists


class ServerState:
    def __init__(
        self,
        location: Location,
        public_url: str | None,
        oidc: OidcClient | None,
        notify_internal: Sequence[str],
        offloads: bool = True,
    ) -> None:
        self.location = location
        self.store = location.open_store()
        self.offloader = Offloader(location) if offloads else None
        self.public_url = public_url
        self.provider = Provider(oidc) if oidc else None
        self.notify_internal = [ip_network(network) for network in notify_internal]
        self.closing = asyncio.Event()  # This is set at shutdown, to end open responses.
        self.password_guesses = Throttle(10, 30)  # It counts by name.
        self.sign_ins = Throttle(30, 5)  # It counts by address.
        self.code_guesses = Throttle(10, 10)  # It counts by person.
        self.logins = Throttle(60, 1)  # It counts by address.
        self.key_guesses = Throttle(30, 0.5)  # It counts by address.
        self._tenants: dict[str, Tenant] = {}
        self._opening = threading.Lock()
        self._known: dict[str, Caller] = {}  # This holds good keys by their digests.
        self._places: dict[str, tuple[str, str]] = {}  # This holds every key found.
        self._limits: defaultdict[tuple[Hashable, str | None], ConcurrencyLimit] = defaultdict(ConcurrencyLimit)

    def tenant(self, name: str) -> Tenant:
        """Give the tenant of a workspace that the store has named. This may block."""
        with self._opening:
            if name not in self._tenants:
                try:
                    self._tenants[name] = Tenant(self.location.open_workspace(self.store, name), bool(self.offloader))
                except ConfigError as error:  # This is the operator's fault, and not the request's.
                    raise StoreError(str(error)) from error
            return self._tenants[name]

    def create_workspace(self, name: str, founder: str) -> bool:
        """Create a workspace, or give False if the name is taken."""
        if exists(self.store, name):
            return False
        with self.tenant(name).workspace.writing() as tx:
            people.add_founder(tx, founder)
        return True

    def is_embedded(self, workspace: str) -> bool:
        return self.location.database is None and workspace == DEFAULT

    def url(self, request: Request) -> str:
        """Say where people reach this server, with no slash at the end."""
        return self.public_url or str(request.base_url).rstrip("/")

    def concurrency_limit(self, route: Hashable, digest: str | None) -> ConcurrencyLimit:
        """Give a route's limit. Unknown keys share one, so turning a request away needs no database."""
        place = self._places.get(digest or "")
        return self._limits[route, place[0] if place else None]

    async def caller(self, request: Request, digest: str | None, recheck: bool = True) -> Caller:
        """Without `recheck` the key may have been revoked, so the work must check it again as it commits."""
        if digest is None:
            raise Unauthenticated("This needs an API key, in the header `Authorization: Bearer xb_...`")
        if not recheck and digest in self._known:
            return self._known[digest]
        return await run_in_threadpool(self._check, digest, address_of(request))

    def _check(self, digest: str, address: str) -> Caller:
        name, id = self._places.get(digest) or self._locate(digest, address)
        tenant = self.tenant(name)
        with tenant.workspace.reading() as tx:
            try:
                key = tenant.keyring(tx).valid(id, tx.now)
            except Unauthenticated:
                self._known.pop(digest, None)
                raise
        caller = self._known[digest] = Caller(tenant, key.principal, key.role, key)
        return caller

    def _locate(self, digest: str, address: str) -> tuple[str, str]:
        with self.store.reading() as sql:
            place = api_keys.locate(sql, digest)
        if place is None:
            # Only wrong keys are slowed: one stale key must not shut out the good ones behind the same address.
            self.key_guesses.spend(address)
            raise Unauthenticated("This server does not know that API key")
        self._places[digest] = place
        return place


def server_state_of(request: Request) -> ServerState:
    server_state: ServerState = request.app.state.server_state
    return server_state


def key_digest_of(request: Request) -> str | None:
    headers = request.headers
    secret = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ").strip()
    return api_keys.digest(secret) if secret else None


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""
