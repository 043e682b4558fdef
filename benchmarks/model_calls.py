"""What governing adds to a model call, in the process and through the gateway, and whether its memory stays flat."""

import http.client
import json
import os
import resource
import secrets
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import httpx2

from benchmarks import litellm_proxy
from benchmarks.harness import scratch, table
from tests.models.provider import FORMATS, Provider
from xybern import auto
from xybern.runtime import connection

ROUNDS, CALLS = 10, 100
GATEWAY_CALLS = 30
CONVERSATIONS = 50_000
TARGETS_MS = {50: 0.3, 500: 1.0}
GATEWAY_TARGET_MS = 2.0
URL = "http://model.test/v1/chat/completions"
TOOLS = [{"type": "function", "function": {"name": f"tool_{n}", "parameters": {"type": "object"}}} for n in range(20)]
PAGE = ('The log says "connection refused" for host 203.0.113.7, as it did yesterday.\n' * 27)[:2000]


class Unread(httpx2.SyncByteStream):
    def __init__(self, body: bytes) -> None:
        self.body = body

    def __iter__(self):
        yield self.body


class Loop:
    """A conversation in which every reply asks for a tool, and every request brings the result of the last."""

    def __init__(self, kilobytes: int, send) -> None:
        self._send = send
        self._client = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, stream=self._body)))
        self._history = [{"role": "user", "content": f"Handle alert {secrets.token_hex(4)}."}]
        for _ in range(kilobytes // 2):
            self._history += self._exchange(FORMATS["chat"].whole([("read_log", {"page": 1})]))
        self._start = json.dumps({"model": "gpt-4o", "tools": TOOLS, "messages": self._history})[:-2]
        self._end = "]}"

    def step(self) -> float:
        reply = FORMATS["chat"].whole([("block_ip", {"ip": "203.0.113.7", "hours": 2})])
        self._body = Unread(json.dumps(reply).encode())
        request = self._client.build_request("POST", URL, content=self._start + self._end)
        began = time.perf_counter()
        response = self._send(self._client, request)
        taken = time.perf_counter() - began
        assert b"block_ip" in response.content
        self._end = f", {json.dumps(self._exchange(reply))[1:]}}}"
        return taken * 1000

    @staticmethod
    def _exchange(reply: dict) -> list[dict]:
        message = reply["choices"][0]["message"]
        return [message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": PAGE}]


def in_process(bare) -> None:
    rows = []
    for mode in ("observe", "enforce"):
        auto.connect(mode=mode)
        for kilobytes, target in TARGETS_MS.items():
            loops = Loop(kilobytes, bare), Loop(kilobytes, httpx2.Client.send)
            rounds = [[statistics.median(loop.step() for _ in range(CALLS)) for loop in loops] for _ in range(ROUNDS)]
            without, governed = map(min, zip(*rounds, strict=True))
            rows.append((f"{mode}, {kilobytes} kB", f"{without:.3f}", f"{governed - without:.3f}", target))
    table("A model call that asks for one tool (ms, median of the best round)", ("", "bare", "added", "target"), rows)


def memory() -> None:
    rows, loop = [], Loop(0, httpx2.Client.send)
    for number in range(1, CONVERSATIONS + 1):
        loop._end = "]}"  # The same opening, and so a new conversation.
        loop.step()
        if number % (CONVERSATIONS // 5) == 0:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
            rows.append((f"{number:,}", f"{peak:.0f}"))
    table("Peak memory", ("conversations", "MB"), rows)


def first_token(client: http.client.HTTPConnection, path: str) -> float:
    messages = [{"role": "user", "content": "Hello"}]
    body = json.dumps({"model": "gpt-4o", "stream": True, "tools": TOOLS, "messages": messages}).encode()
    began = time.perf_counter()
    client.request(
        "POST", path, body, {"content-type": "application/json", "authorization": f"Bearer {litellm_proxy.KEY}"}
    )
    response = client.getresponse()
    while b"Done." not in (line := response.readline()):
        assert line, "the reply had no text"
    taken = time.perf_counter() - began
    response.read()
    return taken * 1000


def median_first_token(client: http.client.HTTPConnection, path: str) -> float:
    with closing(client):  # A server would close it while the others have their turns.
        return statistics.median(first_token(client, path) for _ in range(GATEWAY_CALLS))


def gateway(environment: dict[str, str]) -> None:
    provider = Provider()
    command = [sys.executable, "-m", "xybern", "gateway", "--enforce", "--port=0", f"--upstream=model={provider.url}"]
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True))
        stack.callback(process.terminate)
        address = next(line for line in process.stderr if "/model" in line).split("http://")[1].split("/")[0]
        routes = {
            "direct": (http.client.HTTPConnection("127.0.0.1", provider.server_port), "/v1/chat/completions"),
            "xybern gateway": (http.client.HTTPConnection(address), "/model/v1/chat/completions"),
        }
        if litellm_proxy.PROGRAM.exists():
            port = stack.enter_context(litellm_proxy.running(provider))
            routes["LiteLLM's proxy"] = http.client.HTTPConnection("127.0.0.1", port), "/v1/chat/completions"
        rounds = [[median_first_token(*route) for route in routes.values()] for _ in range(ROUNDS)]
    best = dict(zip(routes, map(min, zip(*rounds, strict=True)), strict=True))
    rows = [(name, f"{taken:.2f}", f"{taken - best['direct']:.2f}") for name, taken in best.items()]
    title = f"To the first token (ms, median of the best round; the gateway may add {GATEWAY_TARGET_MS:g})"
    table(title, ("", "in all", "added"), rows)


def main() -> None:
    with scratch() as environment:
        gateway(environment)
        os.environ.update(environment)
        in_process(httpx2.Client.send)
        memory()
        connection.gate().flusher.stop()  # before its folder goes


if __name__ == "__main__":
    main()
