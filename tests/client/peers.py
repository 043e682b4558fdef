"""A server that answers with whatever bytes a test chooses, and a proxy. Both listen on loopback."""

import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress
from http.client import parse_headers

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n42"


class Peer(socketserver.ThreadingTCPServer):
    """`serve(connection)` is called for each connection. With a certificate, it speaks TLS."""

    daemon_threads = True

    def __init__(self, serve, certificate=None):
        super().__init__(("127.0.0.1", 0), None)
        self.serve, self.tls, self.ending = serve, None, threading.Event()
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate)
        self.port = self.server_address[1]
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def finish_request(self, request, address):
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
            self.serve(connection)

    def __exit__(self, *_):
        self.ending.set()
        self.shutdown()
        self.server_close()


class Tunnel(Peer):
    """It answers every CONNECT with `status`, and after a 200 joins it to one port on loopback."""

    def __init__(self, port, certificate=None, status=200):
        super().__init__(self._join, certificate)
        self._target, self._status, self.asked = port, status, []

    def env(self, login=""):
        return {"https_proxy": self.url.replace("://", f"://{login}"), "no_proxy": "", "NO_PROXY": ""}

    def _join(self, client):
        self.asked.append(read_request(client))
        client.sendall(b"HTTP/1.1 %d Told\r\n\r\n" % self._status)
        if self._status == 200:
            with socket.create_connection(("127.0.0.1", self._target)) as server:
                other = {server: client, client: server}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)


def read_request(connection):
    """Its target and its headers."""
    with connection.makefile("rb") as file:
        if not (line := file.readline()):
            raise ConnectionError
        headers = parse_headers(file)
        file.read(int(headers.get("content-length", 0)))
    return line.split()[1].decode(), headers


def answering(*parts):
    """Serves every request with these bytes, each part in a write of its own."""

    def serve(connection):
        while read_request(connection):
            for part in parts:
                connection.sendall(part)

    return serve
