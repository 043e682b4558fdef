"""The processes of a campaign: workers in their seats, two servers, a database, and the relays between them."""

import os
import resource
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import httpx

from soak.relay import Relay
from soak.sheet import Sheet
from tests.server.servers import Cluster, Server, Team
from tests.support import ROOT, eventually
from xybern.journal.journal import SUFFIX
from xybern.model.admin import AdminApi
from xybern.workspace.admin.general import WorkspaceAdmin
from xybern.workspace.embedded import open_embedded

CHARTER = Path(__file__).with_name("charter.yaml").read_text()

# Each kind of seat: how many there are, the share of the calls that each makes, and its options.
Cast = dict[str, tuple[int, int, dict[str, str]]]

PERSON = "operator"  # This person administers every workspace, and made the servers' admin key.
_WORKER = {"AGENT": "worker", "ESCALATION_WAIT": "0.25"}
_PINNED = {"MODE": "enforce"}
_FAILING_OPEN = {"TIMEOUT": "1", "FAIL_OPEN": "true"}
_EMBEDDED: Cast = {"embedded": (4, 15, _PINNED), "embedded-observing": (1, 7, {"MODE": "observe"})}
_ON_SERVERS: Cast = {
    "asking": (1, 1, _PINNED),
    "impatient": (1, 1, {"TIMEOUT": "1"}),
    "failing-open": (1, 1, _PINNED | _FAILING_OPEN),
    "edge": (2, 10, _PINNED | {"DECIDE": "edge"}),
    "observing": (1, 8, {"MODE": "observe", "REDACT": "false"}),
}
# Each of these has a home and a key of its own, and the key is revoked now and then.
_KEYHOLDERS: Cast = {
    "revoked-failing-open": (1, 1, _FAILING_OPEN),
    "revoked-edge": (1, 1, {"DECIDE": "edge"}),
}
_NEWCOMERS_CALLS = 150


class Site:
    """A workspace, with the environment in which the command line administers it."""

    def __init__(self, name: str, home: Path, admin_api: AdminApi, login: dict[str, str]) -> None:
        self.name, self.home, self.admin_api = name, home, admin_api
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("XYBERN_")}
        self.environment = inherited | login | {"XYBERN_HOME": str(home)}
        self.worker_login: dict[str, str] = {}
        self.seats: list[Seat] = []
        admin_api.apply_charter(CHARTER, None)
        admin_api.set_mode("enforce")

    def xybern(self, *arguments: object, output: IO[bytes] | int = subprocess.PIPE) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "xybern", *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, cwd=ROOT, stdout=output, stderr=subprocess.PIPE, text=True, timeout=600
        )

    def deliver_backlog(self) -> bool:
        """What workers have left goes with the next process to use their home. True if nothing remains."""
        for seat in self.seats:
            if seat.has_backlog():
                seat.environment |= self.worker_login
                seat.start()
                seat.finish()
        return not any(seat.has_backlog() for seat in self.seats)


class Seat:
    """A worker, and each that takes its place after a kill."""

    def __init__(self, sheet: Sheet, quota: int, environment: dict[str, str], seed: int, bugs: str) -> None:
        self.sheet, self.quota, self.environment = sheet, quota, environment
        self.is_pinned = "XYBERN_MODE" in environment
        self.enforces = environment.get("XYBERN_MODE") != "observe"
        self._seed, self._bugs = seed, bugs
        self._lives = 0

    def start(self) -> None:
        sheet, self._lives = self.sheet, self._lives + 1
        sheet.dials.ended = sheet.dials.begun
        command = [sys.executable, *_program(sheet, self._bugs), "work", f"{self._seed} {sheet.name} {self._lives}"]
        with sheet.path.with_suffix(".log").open("a") as log:
            self.process = subprocess.Popen(
                command, env=self.environment, cwd=ROOT, stdout=log, stderr=log, start_new_session=True
            )

    def kill(self) -> None:
        """Its pool's processes go with it."""
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def finish(self) -> None:
        assert self.process.wait(60) == 0, f"The worker {self.sheet.name} failed as it ended"

    def is_idle(self) -> bool:
        assert not self.process.poll(), f"The worker {self.sheet.name} ended with {self.process.returncode}"
        return bool(self.sheet.dials.ended >= self.sheet.dials.allowed)

    def has_backlog(self) -> bool:
        return any(Path(self.environment["XYBERN_HOME"]).glob(f"journal/*/*{SUFFIX}"))


class Stage:
    """Whatever it starts is ended by `stack`."""

    def __init__(self, stack: ExitStack, folder: Path, seed: int, actions: int, with_servers: bool, bugs: str) -> None:
        self._stack, self._folder, self._seed, self._bugs = stack, folder, seed, bugs
        self._keys: dict[Seat, str] = {}  # the id of each keyholder's
        self.newcomers: list[Seat] = []
        self.servers: dict[Server, Sheet] = {}
        self.relays: list[Relay] = []
        self.cluster: Cluster | None = None
        workspace = open_embedded(str(folder / "embedded"))
        stack.callback(workspace.store.close)
        embedded = Site("embedded", folder / "embedded", WorkspaceAdmin(workspace, PERSON), {})
        casts = {embedded: _EMBEDDED}
        if with_servers:
            casts[self._start_servers()] = _ON_SERVERS | _KEYHOLDERS
        self.sites = list(casts)
        shares = sum(count * share for kinds in casts.values() for count, share, _ in kinds.values())
        for site, kinds in casts.items():
            for kind, (count, share, options) in kinds.items():
                for number in range(1, count + 1):
                    seat = self._seat(site, f"{kind}-{number}", -(-actions * share // shares), options)
                    if kind in _KEYHOLDERS:
                        seat.environment["XYBERN_HOME"] = str(folder / seat.sheet.name)
                        self._issue_key(seat)
                    self._start(seat)
        self.seats = [seat for site in self.sites for seat in site.seats]

    def start_newcomer(self, kind: str, revoked_key: str | None = None) -> Seat:
        """A worker with an empty home and no mode makes its calls and leaves. It is never struck, so it may fork."""
        name = f"{kind}-{len(self.newcomers) + 1}"
        options = {"HOME": str(self._folder / name), "TIMEOUT": "2"} | ({"API_KEY": revoked_key} if revoked_key else {})
        seat = self._seat(self.sites[-1], name, _NEWCOMERS_CALLS, options)
        dials = seat.sheet.dials
        dials.round, dials.allowed = self.seats[0].sheet.dials.round, seat.quota
        dials.key_is_revoked, dials.may_fork, dials.stop = revoked_key is not None, True, True
        self.newcomers.append(seat)
        self._start(seat)
        return seat

    def revoke_keys(self) -> list[Seat]:
        """Gives the workers that held them."""
        for id in self._keys.values():
            self.sites[-1].admin_api.revoke_key(id)
        return list(self._keys)

    def replace_revoked_keys(self) -> None:
        for seat in [seat for seat in self._keys if seat.sheet.dials.key_is_revoked]:
            seat.kill()
            self._issue_key(seat)
            seat.start()

    def _issue_key(self, seat: Seat) -> None:
        new = self.sites[-1].admin_api.create_key("agent", None, None, None)
        seat.environment["XYBERN_API_KEY"], self._keys[seat] = new.secret, new.key.id
        seat.sheet.dials.key_is_revoked = False

    def _seat(self, site: Site, name: str, quota: int, options: dict[str, str]) -> Seat:
        variables = site.worker_login | {f"XYBERN_{option}": value for option, value in (_WORKER | options).items()}
        sheet = Sheet(self._folder / f"{name}.sheet", quota)
        site.seats.append(Seat(sheet, quota, site.environment | variables, self._seed, self._bugs))
        return site.seats[-1]

    def _start(self, seat: Seat) -> None:
        seat.start()
        self._stack.callback(seat.kill)

    def mend(self) -> None:
        """Undo every fault, and start again whatever was killed."""
        for relay in self.relays:
            relay.mend()
        for seat in self.seats:
            if seat.process.returncode is None:
                limit_files(seat.process.pid, resource.RLIM_INFINITY)
                seat.process.send_signal(signal.SIGCONT)
            seat.sheet.dials.fills += seat.sheet.dials.fills % 2
        for sheet in [*self.servers.values(), *(seat.sheet for seat in self.seats)]:
            sheet.dials.clock = 0
        for seat in self.seats:
            if seat.process.returncode == -signal.SIGKILL:
                seat.start()
        if self.cluster is not None:
            self._mend_servers(self.cluster)

    def _mend_servers(self, cluster: Cluster) -> None:
        if not cluster.processes():
            cluster.start()
        for server in self.servers:
            server.process.send_signal(signal.SIGCONT)
        eventually(cluster.is_ready, 120)
        for server in [server.launch() for server in self.servers if server.process.returncode == -signal.SIGKILL]:
            server.ready()
        eventually(lambda: all(map(_is_healthy, self.servers)), 60)

    def _start_servers(self) -> Site:
        """One reaches the database through a relay. Gives their workspace."""
        cluster = self.cluster = Cluster()
        self._stack.callback(cluster.remove)
        database, to_database = cluster.database(), Relay([cluster.port])
        for number, url in enumerate([database.replace(f":{cluster.port}/", f":{to_database.port}/"), database], 1):
            server, sheet = Server(self._folder / "servers", url), Sheet(self._folder / f"server-{number}.sheet", 0)
            server.program, self.servers[server] = _program(sheet, self._bugs), sheet
            self._stack.callback(server.launch().stop, signal.SIGKILL)
        team = Team([server.ready() for server in self.servers])
        self.relays = [Relay([server.port for server in self.servers]), to_database]
        login = {"XYBERN_BASE_URL": f"http://127.0.0.1:{self.relays[0].port}", "XYBERN_API_KEY": team.agent_key}
        site = Site("servers", self._folder / "clients", team.admin_api, login | {"XYBERN_API_KEY": team.admin_key})
        site.worker_login = login
        return site


def limit_files(pid: int, size: int) -> None:
    """To the process, its disk is full once a file has this size."""
    with suppress(ProcessLookupError):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def _program(sheet: Sheet, bugs: str) -> tuple[str, ...]:
    return "-m", "soak.process", str(sheet.path), bugs


def _is_healthy(server: Server) -> bool:
    assert server.process.poll() is None, f"A server ended by itself:\n{server.output[-2000:]}"
    return _http.get(f"{server.url}/healthz").is_success


_http = httpx.Client(timeout=60, trust_env=False, headers={"connection": "close"})
