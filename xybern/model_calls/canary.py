"""For `xybern doctor`, a scripted model on loopback asks for a tool, and a hand-written loop runs what it is given."""

import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module

CLIENTS = ("httpx", "httpx2", "requests")  # Each of these has the same `post`.


class _CanaryModel(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        name = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["tools"][0]["function"]["name"]
        call = {"id": f"call_{name}", "type": "function", "function": {"name": name, "arguments": "{}"}}
        choice = {"index": 0, "finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}}
        body = json.dumps({"object": "chat.completion", "choices": [choice]}).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def through(client: str, name: str, body: Callable[[], str]) -> object:
    tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}]
    request = {"model": "canary", "messages": [{"role": "user", "content": f"Call {name}."}], "tools": tools}
    with HTTPServer(("127.0.0.1", 0), _CanaryModel) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/v1/chat/completions"
            reply = import_module(client).post(url, json=request, timeout=60).json()
        finally:
            server.shutdown()
    return [body() for _ in reply["choices"][0]["message"].get("tool_calls") or ()]
