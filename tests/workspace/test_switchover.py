"""A store on PostgreSQL finds the new primary, whatever has become of the old one."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from tests.support import eventually
from xybern.workspace.storage.store import StoreError

pytestmark = pytest.mark.postgres


class Balancer:
    """Passes new connections to `port`. Those in `silent` stay open, and carry nothing."""

    def __init__(self, port):
        self.port, self.open, self.silent = port, [], []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for end in self._listener, *self.open:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self.port))
                self.open += ends
                for way in ends, ends[::-1]:
                    threading.Thread(target=self._pass_on, args=way, daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and source not in self.silent:
                sink.sendall(data)
            if source not in self.silent:
                sink.shutdown(socket.SHUT_RDWR)


def opened(url):
    from xybern.workspace.storage.postgres import PostgresStore

    return closing(PostgresStore(url))


def url_of(*clusters):
    return f"postgresql://xybern@{','.join(f'127.0.0.1:{cluster.port}' for cluster in clusters)}/postgres"


def set_read_only(cluster, setting):
    import psycopg

    with psycopg.connect(url_of(cluster), autocommit=True) as admin:
        admin.execute(f"ALTER SYSTEM SET default_transaction_read_only = {setting}")
        admin.execute("SELECT pg_reload_conf()")
        eventually(lambda: admin.execute("SHOW default_transaction_read_only").fetchone() == (setting,))


def fill_pool(store):
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(store.reading())


def port_written_to(store):
    with store.writing(1) as sql:
        sql.run("DELETE FROM processes")
        return sql.value("SELECT inet_server_port()")


@pytest.fixture(scope="module")
def both(servers):
    with ExitStack() as stack:
        clusters = [servers.Cluster() for _ in range(2)]
        for cluster in clusters:
            stack.callback(cluster.remove)
            with opened(url_of(cluster)):
                pass
        yield clusters


@pytest.fixture
def old(both):
    yield both[0]
    set_read_only(both[0], "off")


@pytest.fixture
def new(both):
    return both[1]


@pytest.fixture
def balancer(old):
    with closing(Balancer(old.port)) as started:
        yield started


@pytest.mark.parametrize("found_by", ["balancer", "list of hosts"])
def test_an_old_primary_that_stays_up_read_only_is_left(old, new, balancer, found_by):
    url = f"postgresql://xybern@{balancer.address}/postgres" if found_by == "balancer" else url_of(old, new)
    with opened(url) as store:
        fill_pool(store)
        assert port_written_to(store) == old.port
        balancer.port = new.port
        set_read_only(old, "on")
        with store.reading() as sql:
            assert sql.value("SELECT inet_server_port()") == new.port
        assert [port_written_to(store) for _ in range(8)] == [new.port] * 8


def test_connections_that_go_silent_are_left(new, balancer):
    with opened(f"postgresql://xybern@{balancer.address}/postgres") as store:
        fill_pool(store)
        balancer.port, balancer.silent = new.port, list(balancer.open)
        assert [port_written_to(store) for _ in range(8)] == [new.port] * 8


def test_slow_work_and_a_wait_for_the_lock_are_not_taken_for_silence(old, monkeypatch):
    monkeypatch.setattr("xybern.workspace.storage.postgres._SILENCE", 0.1)
    with opened(url_of(old)) as store, ThreadPoolExecutor(1) as pool:
        with store.writing(1) as sql:
            waiting = pool.submit(port_written_to, store)
            sql.run("SELECT pg_sleep(0.8)")
        assert waiting.result() == old.port


def test_a_read_only_database_can_be_read_and_is_not_healthy(old):
    with opened(url_of(old)) as store:
        store.check()
        set_read_only(old, "on")
        with store.reading() as sql:
            assert sql.value("SELECT count(*) FROM processes") == 0
        with pytest.raises(StoreError, match="read-only"):
            store.check()
        set_read_only(old, "off")
        store.check()
