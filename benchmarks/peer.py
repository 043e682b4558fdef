"""The unrelated PyPI package of the same name, as a black box in its own environment, pointed only at loopback."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.harness import ROOT

PEER_PYTHON = ROOT / ".envs" / "pypi-client" / "bin" / "python"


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
