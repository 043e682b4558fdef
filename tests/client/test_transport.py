"""HTTP, TLS and proxies, as the client meets them."""

import gzip
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from email.utils import formatdate

import pytest

import xybern
from tests.client.peers import OK, Peer, Tunnel, answering, read_request
from tests.server.servers import certificate, free_port
from tests.support import python
from xybern import auto
from xybern.client.http.deadline import DeadlineSocket
from xybern.client.http.exchange import Interrupted
from xybern.client.http.proxies import proxy_for
from xybern.client.http.transport import BadAnswer, Outage, Transport
from xybern.exceptions import ConfigError

NAMED = "https://xybern.test"  # only a mock proxy is ever asked for it


def ask(server, seconds=60.0, body=b"{}", **options):
    transport = server if isinstance(server, Transport) else Transport(server, "xb_key")
    return transport.request("POST", "/x", body, int, time.monotonic() + seconds, **{"retries": ()} | options)


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(file := certificate(tmp_path)))
    return file


@pytest.fixture
def through(monkeypatch):
    def use(proxy, login=""):
        for name, value in proxy.env(login).items():
            monkeypatch.setenv(name, value)

    return use


@pytest.fixture(params=["plain", "TLS", "a proxy", "a proxy with TLS"])
def reach(request, trusted, through):
    """Starts a server, and gives the URL that reaches it by each route in turn."""
    with ExitStack() as stack:

        def start(serve):
            server = stack.enter_context(Peer(serve, None if request.param == "plain" else trusted))
            if "proxy" not in request.param:
                return server.url
            through(stack.enter_context(Tunnel(server.port, trusted if "TLS" in request.param else None)))
            return NAMED

        yield start


@pytest.fixture
def ending():
    yield (event := threading.Event())
    event.set()


def test_a_connection_is_kept_and_carries_long_messages(reach):
    connections, answer = [], b" " * 1_000_000 + b"42"

    def serve(connection):
        connections.append(connection)
        answering(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % len(answer), answer)(connection)

    transport = Transport(reach(serve))
    assert [ask(transport, body=b" " * 1_000_000) for _ in range(3)] == [42] * 3 and len(connections) == 1


@pytest.mark.parametrize(
    "parts",
    [
        [b"HTTP/1.1 100 Continue\r\n\r\n", OK],
        [b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n", b"HTTP/1.1 102 Processing\r\n\r\n", OK],
        [b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\n4\r\n", b"1\r\n2\r\n0\r\nx: y\r\n\r\n"],
        [b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: 22\r\n\r\n", gzip.compress(b"42")],
    ],
)
def test_each_form_of_answer_is_read(parts):
    with Peer(answering(*parts)) as server:
        transport = Transport(server.url)
        assert [ask(transport), ask(transport)] == [42, 42]


@pytest.mark.parametrize("head", [b"HTTP/1.1 200 OK\r\nconnection: close", b"HTTP/1.0 200 OK"])
def test_a_connection_that_the_server_means_to_close_is_not_used_again(head, ending):
    def serve(connection):
        assert read_request(connection)[1]["accept-encoding"] == "identity"
        connection.sendall(head + b"\r\ncontent-length: 2\r\n\r\n42")
        ending.wait()

    with Peer(serve) as server:
        transport = Transport(server.url)
        assert [ask(transport), ask(transport)] == [42, 42]


@pytest.mark.parametrize("crossing", [False, True])
def test_a_408_for_an_idle_connection_is_not_the_next_answer(crossing):
    idle, said = threading.Event(), threading.Event()

    def serve(connection):
        read_request(connection)
        connection.sendall(OK)
        read_request(connection) if crossing else idle.wait()
        connection.sendall(b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\n\r\n")
        said.set()

    with Peer(serve) as server:
        transport = Transport(server.url)
        ask(transport)
        idle.set()
        assert crossing or said.wait(60)
        assert ask(transport, retries=(0.0,) if crossing else ()) == 42


def test_a_redirect_is_named_and_not_followed():
    moved = b"HTTP/1.1 308 Moved\r\nlocation: /new\x1b[2J\r\ncontent-length: 0\r\n\r\n"
    with Peer(answering(moved)) as server, pytest.raises(BadAnswer, match=r"redirects to '/new\\x1b"):
        ask(server.url)


def test_retry_after_may_be_a_date():
    later = formatdate(time.time() + 3600, usegmt=True).encode()
    answers = [OK, b"HTTP/1.1 429 Busy\r\nretry-after: %s\r\ncontent-length: 0\r\n\r\n" % later]
    with Peer(lambda each: answering(answers.pop())(each)) as server, pytest.raises(BadAnswer, match="429"):
        ask(server.url, retries=(0.0,))


@pytest.mark.parametrize("rest", [b"", b"\r\n", b"content-length: 9\r\n\r\nNo"])
@pytest.mark.parametrize("hangs_up", [False, True])
def test_a_refusal_counts_although_it_never_ends_and_the_request_is_not_read(rest, hangs_up, ending):
    def serve(connection):
        connection.sendall(b"HTTP/1.1 403 Forbidden\r\n" + rest)
        hangs_up or ending.wait()

    with Peer(serve) as server, pytest.raises(BadAnswer, match="403"):
        ask(server.url, 60 if hangs_up else 1, b" " * 16_000_000)


def test_a_refusal_that_has_arrived_counts_however_late_it_is_read(monkeypatch, ending):
    def serve(connection):
        connection.sendall(b"HTTP/1.1 403 Forbidden\r\n")
        ending.wait()

    recv = DeadlineSocket.recv
    monkeypatch.setattr(DeadlineSocket, "recv", lambda *arguments: time.sleep(0.1) or recv(*arguments))
    with Peer(serve) as server, pytest.raises(BadAnswer, match="403"):
        ask(server.url, 1, b" " * 16_000_000)


@pytest.mark.parametrize(
    "answer", [b"SSH-2.0-OpenSSH\r\n", OK.replace(b"OK\r\n", b"OK\r\ncontent-encoding: gzip\r\n"), b"x" * 100_000]
)
def test_nonsense_is_no_outage(answer):
    with Peer(answering(answer)) as server, pytest.raises(ConfigError):
        ask(server.url)


def test_an_answer_that_breaks_off_and_a_closed_port_are_outages():
    with Peer(lambda each: (read_request(each), each.sendall(OK[:-1]))) as server, pytest.raises(Outage):
        ask(server.url)
    with pytest.raises(Outage, match="refused"):
        ask(f"http://127.0.0.1:{free_port()}")


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nx: ", b"HTTP/1.1 200 OK\r\ncontent-length: 999999\r\n\r\n"])
def test_a_dripping_answer_ends_at_the_deadline(reach, start, ending):
    def serve(connection):
        connection.sendall(start)
        while not ending.wait(0.02):
            connection.sendall(b" ")

    with pytest.raises(Outage, match="timed out") as outage:
        ask(reach(serve), 0.3)
    assert isinstance(outage.value.__cause__, TimeoutError)


def test_an_upload_that_crawls_ends_at_the_deadline(reach, ending):
    def serve(connection):
        while not ending.wait(0.02):
            connection.recv(1000)

    with pytest.raises(Outage, match="timed out"):
        ask(reach(serve), 0.3, b" " * 32_000_000)


def test_a_slow_name_lookup_ends_at_the_deadline(trusted, ending, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: ending.wait() and [])
    with pytest.raises(Outage, match="timed out"):
        ask("https://localhost", 0.1)


def test_a_long_poll_can_be_interrupted_on_a_new_connection(reach, ending):
    asked, (wakeup, ringer) = threading.Event(), socket.socketpair()
    url = reach(lambda connection: (read_request(connection), asked.set(), ending.wait()))
    with wakeup, ringer, ThreadPoolExecutor() as pool:
        polling = pool.submit(ask, url, wakeup=wakeup)
        assert asked.wait(60)
        ringer.send(b"!")
        assert isinstance(polling.exception(), Interrupted)


def test_a_long_poll_is_answered(reach):
    wakeup, ringer = socket.socketpair()
    with wakeup, ringer:
        assert ask(reach(answering(OK)), wakeup=wakeup) == 42


def test_a_proxy_with_tls_gets_its_password_only_once_it_has_proved_who_it_is(trusted, through, tmp_path_factory):
    with Peer(answering(OK), trusted) as server:
        with Tunnel(server.port, trusted) as proxy:
            through(proxy, "ana:p%40ss@")
            assert ask(NAMED) == 42
        [(target, headers)] = proxy.asked
        assert (target, headers["proxy-authorization"]) == ("xybern.test:443", "Basic YW5hOnBAc3M=")
        assert "authorization" not in headers

        with Tunnel(server.port, certificate(tmp_path_factory.mktemp("other"))) as stranger:
            through(stranger, "ana:p%40ss@")
            with pytest.raises(ConfigError, match="did not prove who it is"):
                ask(NAMED)
        assert stranger.asked == []


def test_a_certificate_for_another_name_is_refused(trusted, through):
    with Peer(answering(OK), trusted) as server, Tunnel(server.port) as proxy:
        through(proxy)
        with pytest.raises(ConfigError, match="did not prove who it is"):
            ask("https://other.test")


@pytest.mark.faulty
@pytest.mark.parametrize("status", [407, 403, 302])
def test_a_proxys_refusal_does_not_fail_open(status, trusted, through):
    ran = []
    with Tunnel(None, status=status) as proxy:
        through(proxy, "ana:wrong@")
        auto.connect(mode="enforce", fail_open=True, base_url=NAMED, api_key="xb_key", timeout=60)
        with pytest.raises(xybern.XybernUnavailable, match=f"proxy answered {status}"):
            xybern.protected("pay")(ran.append)(1)
    assert ran == []


def test_a_proxy_that_cannot_reach_the_server_is_an_outage(trusted, through):
    with Tunnel(None, status=502) as proxy, pytest.raises(Outage, match="502"):
        through(proxy)
        ask(NAMED)


@pytest.mark.parametrize(
    ("host", "direct"),
    [("10.1.2.3", True), ("11.1.2.3", False), ("fd00::1", True), ("a.corp.test", True), ("xybern.test", False)],
)
def test_no_proxy_takes_names_and_networks(host, direct, monkeypatch):
    monkeypatch.setenv("https_proxy", "https://proxy.test")
    monkeypatch.setenv("no_proxy", ".corp.test, 10.0.0.0/8,fd00::/8")
    assert proxy_for(host, 443) == (None if direct else ("https", "proxy.test", 443, {}))


@pytest.mark.parametrize("setting", ["socks5://ana:hunter2@proxy.test", "http://ana:hunter2/x@proxy.test"])
def test_a_proxy_setting_that_cannot_be_used_is_refused_and_not_quoted(setting, monkeypatch):
    monkeypatch.setenv("https_proxy", setting)
    with pytest.raises(ConfigError, match="HTTPS_PROXY must be") as error:
        proxy_for("xybern.test", 443)
    assert "hunter2" not in str(error.value)


def test_a_program_that_patches_and_logs_http_libraries_sees_nothing_of_ours(trusted):
    program = """
        import sys
        from xybern.client.http.transport import Transport

        assert "ssl" not in sys.modules
        import http.client, logging, time, warnings
        logging.basicConfig(level=logging.DEBUG)
        warnings.simplefilter("error")
        filters = list(warnings.filters)
        http.client.HTTPConnection.debuglevel = 1
        http.client.HTTPConnection.putrequest = http.client.HTTPConnection.getresponse = None
        http.client.HTTPConnection = type("Cassette", (http.client.HTTPConnection,), {"__init__": None})
        transport = Transport(sys.argv[1], "xb_key")
        print(transport.get("/x", {}, int, time.monotonic() + 60))
        transport.close()
        assert "urllib3" not in sys.modules and warnings.filters == filters
    """
    with Peer(answering(OK), trusted) as server:
        done = python(program, server.url, env={"SSL_CERT_FILE": str(trusted)})
    assert (done.stdout, done.stderr) == ("42\n", "")
