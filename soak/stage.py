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
from xybern.ledger.journal import SUFFIX
from xybern.model.desk import Desk
from xybern.workspace.desk import WorkspaceDesk
from xybern.workspace.embedded import open_embedded

CHARTER = Path(__file__).with_name("charter.yaml").read_text()

# Each kind of seat: how many there are, the share of the calls that each makes, and its options.
Cast = dict[str, tuple[int, int, dict[str, str]]]

_WORKER = {"AGENT": "worker", "MODE": "enforce", "ESCALATION_WAIT": "0.25"}
_EMBEDDED: Cast = {"embedded": (4, 15, {}), "embedded-observing": (1, 7, {"MODE": "observe"})}
_ON_SERVERS: Cast = {
    "asking": (2, 1, {}),
    "impatient": (1, 1, {"TIMEOUT": "1"}),
    "failing-open": (1, 1, {"TIMEOUT": "1", "FAIL_OPEN": "true"}),
    "edge": (3, 7, {"DECIDE": "edge"}),
    "observing": (1, 8, {"MODE": "observe", "REDACT": "false"}),
}


class Site:
    """A workspace, with the environment in which the command line administers it."""

    def __init__(self, name: str, home: Path, desk: Desk, login: dict[str, str]) -> None:
        self.name, self.home, self.desk = name, home, desk
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("XYBERN_")}
        self.environment = inherited | login | {"XYBERN_HOME": str(home)}
        self.seats: list[Seat] = []
        desk.apply_charter(CHARTER, None)

    def xybern(self, *arguments: object, output: IO[bytes] | int = subprocess.PIPE) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "xybern", *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, cwd=ROOT, stdout=output, stderr=subprocess.PIPE, text=True, timeout=600
        )

    def deliver_backlog(self) -> bool:
        """What killed workers have left goes with the next process to come along. True if nothing remains."""
        self.seats[0].start()
        self.seats[0].finish()
        return not any(self.home.glob(f"journal/*/*{SUFFIX}"))


class Seat:
    """A worker, and each that takes its place after a kill."""

    def __init__(self, sheet: Sheet, quota: int, environment: dict[str, str], seed: int, bug: str) -> None:
        self.sheet, self.quota = sheet, quota
        self.enforces = environment["XYBERN_MODE"] == "enforce"
        self._environment, self._seed, self._bug = environment, seed, bug
        self._lives = 0
        self.start()

    def start(self) -> None:
        sheet, self._lives = self.sheet, self._lives + 1
        sheet.dials.ended = sheet.dials.begun
        command = [sys.executable, *_program(sheet, self._bug), "work", f"{self._seed} {sheet.name} {self._lives}"]
        with sheet.path.with_suffix(".log").open("a") as log:
            self.process = subprocess.Popen(command, env=self._environment, cwd=ROOT, stdout=log, stderr=log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def finish(self) -> None:
        assert self.process.wait(60) == 0, f"The worker {self.sheet.name} failed as it ended"

    def is_idle(self) -> bool:
        assert self.process.poll() is None, f"The worker {self.sheet.name} ended with {self.process.returncode}"
        return bool(self.sheet.dials.ended >= self.sheet.dials.allowed)


class Stage:
    """Whatever it starts is ended by `stack`."""

    def __init__(self, stack: ExitStack, folder: Path, seed: int, actions: int, with_servers: bool, bug: str) -> None:
        self._stack, self._folder, self._bug = stack, folder, bug
        self.servers: dict[Server, Sheet] = {}
        self.relays: list[Relay] = []
        self.cluster: Cluster | None = None
        workspace = open_embedded(str(folder / "embedded"))
        stack.callback(workspace.store.close)
        embedded = Site("embedded", folder / "embedded", WorkspaceDesk(workspace, "approver"), {})
        casts: list[tuple[Site, Cast, dict[str, str]]] = [(embedded, _EMBEDDED, {})]
        if with_servers:
            site, login = self._start_servers()
            casts.append((site, _ON_SERVERS, login))
        self.sites = [site for site, _, _ in casts]
        shares = sum(count * share for _, kinds, _ in casts for count, share, _ in kinds.values())
        for site, kinds, login in casts:
            for kind, (count, share, options) in kinds.items():
                variables = login | {f"XYBERN_{name}": value for name, value in (_WORKER | options).items()}
                quota = -(-actions * share // shares)
                for number in range(1, count + 1):
                    sheet = Sheet(folder / f"{kind}-{number}.sheet", quota)
                    site.seats.append(Seat(sheet, quota, site.environment | variables, seed, bug))
                    stack.callback(site.seats[-1].kill)
        self.seats = [seat for site in self.sites for seat in site.seats]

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

    def _start_servers(self) -> tuple[Site, dict[str, str]]:
        """One reaches the database through a relay. Gives their workspace, and the workers' login."""
        cluster = self.cluster = Cluster()
        self._stack.callback(cluster.remove)
        database, to_database = cluster.database(), Relay([cluster.port])
        for number, url in enumerate([database.replace(f":{cluster.port}/", f":{to_database.port}/"), database], 1):
            server, sheet = Server(self._folder / "servers", url), Sheet(self._folder / f"server-{number}.sheet", 0)
            server.program, self.servers[server] = _program(sheet, self._bug), sheet
            self._stack.callback(server.launch().stop, signal.SIGKILL)
        team = Team([server.ready() for server in self.servers])
        self.relays = [Relay([server.port for server in self.servers]), to_database]
        login = {"XYBERN_BASE_URL": f"http://127.0.0.1:{self.relays[0].port}", "XYBERN_API_KEY": team.agent_key}
        return Site("servers", self._folder / "clients", team.desk, login | {"XYBERN_API_KEY": team.admin_key}), login


def limit_files(pid: int, size: int) -> None:
    """To the process, its disk is full once a file has this size."""
    with suppress(ProcessLookupError):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def _program(sheet: Sheet, bug: str) -> tuple[str, ...]:
    return "-m", "soak.process", str(sheet.path), bug


def _is_healthy(server: Server) -> bool:
    assert server.process.poll() is None, f"A server ended by itself:\n{server.output[-2000:]}"
    return _http.get(f"{server.url}/healthz").is_success


_http = httpx.Client(timeout=60, trust_env=False, headers={"connection": "close"})
