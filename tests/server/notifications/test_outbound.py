"""The guard on addresses. It is called as a function, and connects only to this test's own servers."""

import asyncio
import datetime
import socket
import ssl
from email.utils import format_datetime
from ipaddress import ip_network

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from xybern.exceptions import ConfigError
from xybern.server.notifications import outbound

LOOPBACK = [ip_network("127.0.0.1")]
INTERNAL = """127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16
192.0.0.192 224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1 ::10.0.0.1
64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1"""


def post(url, allowed=LOOPBACK):
    return asyncio.run(outbound.post(url, b"{}", {}, allowed))


@pytest.fixture
def names(monkeypatch):
    """Each look-up of a name gets the next of these lists of addresses."""
    answers, look_up = [], socket.getaddrinfo

    def scripted(host, *rest, **options):
        hosts = answers.pop(0) if host == "hooks.test" else [host]
        return [found for each in hosts for found in look_up(each, *rest, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", scripted)
    return answers


@pytest.mark.parametrize("address", INTERNAL.split())
def test_an_internal_address_is_refused(address):
    with pytest.raises(ConfigError, match="internal"):
        outbound.check_address(address, "https", [ip_network("10.9.0.0/16")])


@pytest.mark.parametrize("address", ["93.184.215.14", "2606:2800:21f::1", "64:ff9b::93.184.215.14"])
def test_a_public_address_needs_https(address):
    outbound.check_address(address, "https", [])
    with pytest.raises(ConfigError, match="https"):
        outbound.check_address(address, "http", [])


@pytest.mark.parametrize(
    "url", ["", "hooks.test", "ftp://a.test/", "https://", "https://a:b@c.test/", "https://a:99999"]
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(ConfigError):
        outbound.check_url(url, [])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_no_spelling_of_loopback_is_reached(receiver, host):
    assert post(f"http://{host}:{receiver.server_port}/", allowed=[]) is not None
    assert receiver.posts == []


def test_the_address_that_was_checked_is_the_one_connected_to(receiver, names, receivers, monkeypatch):
    proxy = receivers()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    names += [["127.0.0.1"], ["127.0.0.2"], ["127.0.0.1", "127.0.0.2"]]
    url = f"http://hooks.test:{receiver.server_port}/"
    assert post(url) is None
    assert [post(url).why.count("internal one") for _ in range(2)] == [1, 1]
    assert [sent.headers["host"] for sent in receiver.posts] == [f"hooks.test:{receiver.server_port}"]
    assert proxy.posts == []


def test_a_redirect_is_a_failure(receiver, receivers):
    elsewhere = receivers()
    receiver.answers.append((307, {"location": elsewhere.url}))
    assert "redirects are not followed" in post(receiver.url).why
    assert elsewhere.posts == []


def test_a_receiver_may_ask_for_a_pause(receiver):
    tomorrow = format_datetime(datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1))
    receiver.answers += [(503, {"retry-after": value}) for value in ("120", tomorrow, "soon")] + [(429, {})]
    assert [post(receiver.url).pause for _ in range(4)] == [120, 3600, 0, 5]


def test_a_silent_receiver_times_out(receiver, monkeypatch):
    monkeypatch.setattr(outbound, "TIMEOUT", 0.2)
    receiver.awake.clear()
    assert "in time" in post(receiver.url).why


def test_the_certificate_is_checked_against_the_name(receivers, names, tmp_path, monkeypatch):
    key, name = ed25519.Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=hooks.test")
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, *(datetime.datetime(y, 1, 1) for y in (2020, 2200))
    )
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("hooks.test")]), False).sign(
        key, None
    )
    pem, both = serialization.Encoding.PEM, tmp_path / "both.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    both.write_bytes(certificate.public_bytes(pem) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(both)
    port = receivers(tls).server_port
    names += [["127.0.0.1"]] * 2
    assert "certificate" in post(f"https://hooks.test:{port}/").why
    monkeypatch.setattr(outbound, "_tls", lambda: ssl.create_default_context(cafile=both))
    assert post(f"https://hooks.test:{port}/") is None
    assert "certificate" in post(f"https://127.0.0.1:{port}/").why
