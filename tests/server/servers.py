"""Real servers for tests and benchmarks: `xybern serve` in a process of its own, on SQLite or PostgreSQL."""

import ipaddress
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import ROOT, eventually
from xybern.client.admin import remote_admin_api
from xybern.client.http.transport import Transport
from xybern.workspace.admin.general import WorkspaceAdmin
from xybern.workspace.location import Location

PASSWORD = "a long enough password"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def certificate(folder):
    """A file with a self-signed certificate for loopback and xybern.test, and its key."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    names, now = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("xybern.test")], datetime.now(UTC)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName(names), False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, Path(folder, "server.pem")
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(signed.public_bytes(pem) + private)
    return file


class Server:
    """One `xybern serve`. It keeps its port across restarts."""

    program = ("-m", "xybern")

    def __init__(self, home, db=None, options=()):
        self.home, self.db, self.options = Path(home), db, options
        self.port = 0
        self.log = self.home / f"serve-{uuid.uuid4().hex}.log"
        self.process = None

    def launch(self):
        self.home.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, *self.program, "serve", "--port", str(self.port), *map(str, self.options)]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("XYBERN_")}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command + (["--db", self.db] if self.db else []),
                env=environment | {"XYBERN_HOME": str(self.home)},
                cwd=ROOT,
                stdout=log,
                stderr=log,
            )
        return self

    def ready(self):
        def announced():
            assert self.process.poll() is None, self.output
            return re.search(r"serving (\w+://[\d.]+:(\d+))", self.output)

        found = eventually(announced, 60)
        self.url, self.port = found[1], int(found[2])
        assert httpx.get(f"{self.url}/healthz", timeout=60, verify=False, trust_env=False).status_code == 200
        return self

    def start(self):
        return self.launch().ready()

    def stop(self, how=signal.SIGTERM):
        if self.process is not None and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(how)
            self.process.wait(60)

    @property
    def output(self):
        return self.log.read_text()


class Team:
    """A workspace on some servers. People use the last of them, and processes the first."""

    def __init__(self, servers, name=None):
        self.servers, self.server = servers, servers[0]
        self.url = self.server.url
        self.name = name or f"team-{uuid.uuid4().hex[:8]}"
        with self.operator() as admin_api:
            self.admin_key = admin_api.create_key("admin", "tests", None, None).secret
            self.agent_key = admin_api.create_key("agent", None, None, None).secret
        self.admin_api = self.admin_api_for(self.admin_key)

    @contextmanager
    def operator(self):
        """The desk of someone who has the database."""
        location = Location(str(self.server.home), self.server.db)
        store = location.open_store()
        try:
            yield WorkspaceAdmin(location.open_workspace(store, self.name), "operator")
        finally:
            store.close()

    def key(self, role="agent", agents=None, seconds=None):
        return self.admin_api.create_key(role, None, agents, seconds).secret

    def admin_api_for(self, key):
        return remote_admin_api(Transport(self.servers[-1].url, key))

    def env(self, key=None):
        """For `xybern(..., env=)` and `python(..., env=)`."""
        return {"XYBERN_BASE_URL": self.url, "XYBERN_API_KEY": key or self.agent_key}

    def api(self, method, path, key=None, headers=(), **options):
        headers = {"authorization": f"Bearer {key or self.agent_key}", **dict(headers)}
        return _http.request(method, f"{self.url}/api/v1{path}", headers=headers, **options)

    def person(self, role="admin", name=None):
        """Someone who has just joined, and is signed in."""
        browser = Browser(self.url, name or f"{role}-{uuid.uuid4().hex[:6]}")
        path = self.admin_api.invite(role)
        joined = browser.submit(path, page=path, name=browser.name, password=PASSWORD)
        assert joined.status_code == 200, joined.text
        return browser


class Browser(httpx.Client):
    def __init__(self, url, name=None):
        super().__init__(base_url=url, follow_redirects=True, timeout=60, trust_env=False, verify=False)
        self.name = name

    def submit(self, action, /, page="/sign-in", **fields):
        """Post a form, with the token that `page` carries."""
        token = re.search(r'name="csrf" value="(\w+)"', self.get(page).text)[1]
        return self.post(action, data={"csrf": token, **fields})


class Cluster:
    """A PostgreSQL of our own, on loopback."""

    def __init__(self):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        assert installed[-1], "PostgreSQL is not installed"
        self._bin, self.port = Path(installed[-1]).parent, free_port()
        self._folder = tempfile.mkdtemp(prefix="xybern-pg-")
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=xybern", "--encoding=UTF8", "--locale=C")
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder}"
        self._run("pg_ctl", "start", "--wait", "-o", options, "-l", f"{self._folder}/log")
        self.pid = int(Path(self._folder, "data", "postmaster.pid").read_text().split()[0])

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def processes(self):
        """The ids of those that live, the postmaster's first."""
        with suppress(FileNotFoundError, ProcessLookupError):
            children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
            return list(filter(is_alive, [self.pid, *map(int, children)]))
        return []

    def kill(self):
        os.kill(self.pid, signal.SIGSTOP)  # so that it starts no more
        killed = self.processes()
        for pid in reversed(killed):
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: not any(map(is_alive, killed)))
        for lock in Path(self._folder, "data", "postmaster.pid"), *Path(self._folder).glob(".s.*.lock"):
            lock.unlink()  # they name a process that may be a zombie for a while

    def is_ready(self):
        return subprocess.run([self._bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]).returncode == 0

    def remove(self):
        with suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self._folder)

    def database(self):
        """The URL of a new one. It sorts text as people do, which is not how ids sort."""
        import psycopg

        name, url = f"test_{uuid.uuid4().hex}", f"postgresql://xybern@127.0.0.1:{self.port}"
        with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
        return f"{url}/{name}"

    def _run(self, program, *arguments):
        command = [self._bin / program, "-D", f"{self._folder}/data", *arguments]
        subprocess.run(command, check=True, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL)


def is_alive(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@contextmanager
def running(*servers):
    """They start together."""
    try:
        for server in servers:
            server.launch()
        yield [server.ready() for server in servers]
    finally:
        for server in servers:
            server.stop()


_http = httpx.Client(timeout=60, trust_env=False)
