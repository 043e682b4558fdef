"""A go-between on loopback, which shows what a client sends and can answer in the server's place."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx


class Sent(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Relay(ThreadingHTTPServer):
    """`meddle(sent)` gives (status, body) or (status, body, headers), or None to pass the request on."""

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sent, self.meddle = [], lambda sent: None
        self.ending = threading.Event()
        self._client = httpx.Client(base_url=upstream, timeout=60, trust_env=False)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def forward(self, sent):
        response = self._client.request(sent.method, sent.path, headers=sent.headers, content=sent.body)
        return response.status_code, response.content

    def on(self, path, answer):
        self.meddle = lambda sent: answer(sent) if sent.path.endswith(path) else None

    def requests(self, path):
        return [sent for sent in self.sent if sent.path.endswith(path)]

    def hang(self, sent):
        self.ending.wait()
        raise ConnectionError

    def close(self):
        self.ending.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        sent = Sent(self.command, self.path, dict(self.headers), body)
        self.server.sent.append(sent)
        self.close_connection = True
        with suppress(ConnectionError, httpx.TransportError):
            status, body, *headers = self.server.meddle(sent) or self.server.forward(sent)
            self.send_response(status)
            for name, value in {"content-length": len(body), **dict(*headers)}.items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
            self.close_connection = "content-length" in dict(*headers)

    do_POST = do_GET

    def log_message(self, *_):
        pass
