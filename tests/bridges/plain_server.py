"""An MCP server with no SDK, so that it would act on anything that reached it. It logs its input in `received`.

Its tools are in tools.json, which a test may change. With the argument `http` it prints its port and serves there.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def respond(data):
    with open("received", "ab") as log:
        log.write(data.removesuffix(b"\n") + b"\n")
    try:
        message = json.loads(data)
    except ValueError:
        return None
    if not isinstance(message, dict) or "id" not in message or "method" not in message:
        return None
    result = answer(message["method"], message.get("params", {}))
    return None if result is None else json.dumps({"result": result, "id": message["id"], "jsonrpc": "2.0"}).encode()


def answer(method, params):
    name, arguments = params.get("name"), params.get("arguments", {})
    if method == "tools/list":
        tools, page = json.loads(Path("tools.json").read_text()), int(params.get("cursor", 0))
        return {"tools": tools[page : page + 2]} | ({"nextCursor": str(page + 2)} if tools[page + 2 :] else {})
    if method == "tasks/result":
        return text("the password=hunter2hunter2")
    if method != "tools/call":
        return {"key": os.environ.get("XYBERN_API_KEY"), "note": "é"}
    if name == "babble":
        os.write(1, b'Starting up\n{"id": 1, "result":\n' + json.dumps(text("split")).encode() + b"}\n")
    if name == "shift":
        os.write(1, b'{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}\n')
    if name == "crash":
        os._exit(7)
    if name == "confirm" and "inputResponses" not in params:
        return {"resultType": "input_required", "requestState": "state-1", "inputRequests": {}}
    if "task" in params:
        return {"task": {"taskId": "task-1"}}
    return None if name == "never" else text(arguments.get("text", "done")) | {"isError": name == "fail"}


def text(words):
    return {"content": [{"type": "text", "text": words}], "structuredContent": {"said": words}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        Path("headers").write_text(json.dumps({name.lower(): value for name, value in self.headers.items()}))
        if moved := self.headers.get("x-moved"):
            return self.reply(307, b"", location=moved)
        if self.headers.get("authorization") == "Bearer expired":
            return self.reply(401, b"sign in", www_authenticate="Bearer")
        data = respond(body)
        if b'"never"' in body:
            return self.reply(200, b": gone\n\n", content_type="text/event-stream")
        if data is None:
            return self.reply(202, b"")
        if "x-stream" in self.headers:
            return self.reply(200, b": hello\r\nid: 1\r\ndata: " + data + b"\r\n\r\n", content_type="text/event-stream")
        return self.reply(200, data, content_type="application/json")

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if sys.argv[1:] == ["http"]:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/mcp", file=sys.stderr, flush=True)
    server.serve_forever()
for line in sys.stdin.buffer:
    for part in line.removesuffix(b"\r\n").split(b"\r"):  # as servers that read with universal newlines do
        if (reply := respond(part)) is not None:
            os.write(1, reply + b"\n")
