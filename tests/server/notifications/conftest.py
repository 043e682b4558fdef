import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from tests.support import eventually


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, headers, *text = self.server.answers.pop(0) if self.server.answers else (204, {})
        self.server.posts.append(Post(self.path, {name.lower(): value for name, value in self.headers.items()}, body))
        self.server.awake.wait(60)
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"".join(text))

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """On loopback. It gives `answers` in turn, then 204, and answers nothing while `awake` is cleared."""

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}/hook/t0ps3cret"
        self.posts, self.answers, self.awake = [], [], threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def received(self, count):
        return eventually(lambda: len(self.posts) >= count and self.posts)


@pytest.fixture
def receivers():
    made = []
    yield lambda tls=None: made.append(Receiver(tls)) or made[-1]
    for receiver in made:
        receiver.awake.set()
        receiver.shutdown()
        receiver.server_close()


@pytest.fixture
def receiver(receivers):
    return receivers()
