"""What the MCP proxy adds to a call on stdio: round trips to a trivial server, directly and through the proxy."""

import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import scratch, table

ROUNDS, CALLS = 20, 300
TARGET_MS = 0.3

SERVER = """
import json, os, sys
schema = {"type": "object", "properties": {"ip": {"type": "string"}, "hours": {"type": "integer"}}, "required": ["ip"]}
results = {
    "tools/list": {"tools": [{"name": "block_ip", "description": "Block an address.", "inputSchema": schema}]},
    "tools/call": {"content": [{"type": "text", "text": "blocked"}]},
}
for line in sys.stdin.buffer:
    request = json.loads(line)
    response = {"jsonrpc": "2.0", "id": request["id"], "result": results[request["method"]]}
    os.write(1, json.dumps(response).encode() + b"\\n")
"""


def round_trips(process: subprocess.Popen[bytes]) -> list[float]:
    """In milliseconds."""
    assert process.stdin is not None and process.stdout is not None
    taken = []
    for id in range(CALLS):
        params = {"name": "block_ip", "arguments": {"ip": f"203.0.113.{id % 256}", "hours": id}}
        line = json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).encode() + b"\n"
        began = time.perf_counter()
        process.stdin.write(line)
        process.stdin.flush()
        reply = process.stdout.readline()
        taken.append((time.perf_counter() - began) * 1000)
        assert b'"blocked"' in reply, reply
    return taken


def cpu_ms(pid: int) -> float:
    """Of all its threads, and so with the delivery of records. Only Linux tells."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def main() -> None:
    server, proxy = [sys.executable, "-c", SERVER], [sys.executable, "-m", "xybern", "mcp-proxy", "--agent", "bench"]
    commands = {"direct": server} | {mode: [*proxy, f"--{mode}", "--", *server] for mode in ("observe", "enforce")}
    with scratch() as environment, ExitStack() as stack:
        processes = {
            name: stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
            )
            for name, command in commands.items()
        }
        medians = {name: [statistics.median(round_trips(process))] for name, process in processes.items()}
        began = {name: cpu_ms(process.pid) for name, process in processes.items()}
        for _ in range(ROUNDS):
            for name, process in processes.items():
                medians[name].append(statistics.median(round_trips(process)))
        spent = {name: (cpu_ms(process.pid) - began[name]) / ROUNDS / CALLS for name, process in processes.items()}
    direct = min(medians.pop("direct"))
    rows = [(name, f"{min(ms):.3f}", f"{min(ms) - direct:.3f}", f"{spent[name]:.3f}") for name, ms in medians.items()]
    table(
        f"MCP proxy on stdio (ms a call, median of the best round; the target is {TARGET_MS} added)",
        ("", "round trip", "added", "proxy's CPU"),
        [("direct", f"{direct:.3f}", "", ""), *rows],
    )


if __name__ == "__main__":
    main()
