"""Where peers run, as black boxes. The unrelated PyPI package of the same name is pointed only at loopback."""

import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.harness import ROOT

PEER_PYTHON = ROOT / ".envs" / "pypi-client" / "bin" / "python"
GUARDS_PYTHON = ROOT / ".envs" / "guards" / "bin" / "python"


class _AcceptsAll(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps({"agents": [], "agent": {"agent_id": "bench"}, "decision": "allow"}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def peer_environment() -> Iterator[dict[str, str]]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _AcceptsAll) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {"XYBERN_BASE_URL": f"http://127.0.0.1:{server.server_port}/api/v1", "XYBERN_API_KEY": "xb_bench"}
        finally:
            server.shutdown()


@contextmanager
def guards_environment() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory(prefix="xybern-bench-") as home:
        yield {"HOME": home, "CONTROLZERO_API_KEY": "", "TENUO_API_KEY": ""}  # a key would turn on their hosted modes
