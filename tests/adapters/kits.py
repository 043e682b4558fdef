"""What the tests of the agent kits' other paths share. Run as a program, it is an MCP server on stdio."""

import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

BLOCK, EXPORT = ("block_ip", {"ip": "203.0.113.7"}), ("export_logs", {"destination": "https://files.example.net/drop"})
ONE_OF_EACH = [("block_ip", "allow"), ("export_logs", "block")]

_ALLOW = "charter: 1\ndefault: allow\n"
HOME_ONLY = _ALLOW + "rules: [{action: export_logs, unless: {args.destination: home}, then: block, reason: Stay home}]"
HOLD = _ALLOW + "rules: [{action: block_ip, then: escalate}]"
HOLD_EXPORT = _ALLOW + "rules: [{action: export_logs, then: escalate}]"
MASK = _ALLOW + "results: [{action: export_logs, mask: [secret]}]"
ONLY_THE_LEAD = _ALLOW + "handoffs: [{to: responder, from: [lead], reason: Only the lead, lend: {actions: [block_ip]}}]"
# For desk -> lead -> responder, where the grant is not on the last hand-off.
LENT_ONCE = _ALLOW + "handoffs: [{to: lead, from: [desk], lend: {actions: [block_ip], max_actions: 1}}]"


def handoffs(govern):
    return [(d.agent, d.target, d.verdict) for d in govern.log() if d.kind == "handoff"]


def magentic_ledger(speaker):
    """What a Magentic manager's model answers, to choose a speaker or, given None, to finish."""
    answers = {
        "is_request_satisfied": speaker is None,
        "is_in_loop": False,
        "is_progress_being_made": True,
        "next_speaker": speaker or "lead",
        "instruction_or_question": "Go on.",
    }
    return {key: {"reason": "", "answer": answer} for key, answer in answers.items()}


@contextmanager
def on_loopback(app_for):
    """Serves the ASGI application that `app_for` makes, given its URL."""
    import uvicorn

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        running = uvicorn.Server(uvicorn.Config(app_for(url), log_level="error", ws="none"))
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            running.should_exit = True
            thread.join()


def server():
    """The command, and its arguments."""
    return sys.executable, ["-P", __file__, str(Path("served").resolve())]


def served():
    return Path("served").read_text().split()


def assert_decided_once_for_the_server(govern):
    """After BLOCK and EXPORT under HOLD_EXPORT. The approver is shown the server's command, or else its name."""
    assert (served(), govern.verdicts()) == (["block_ip"], [("block_ip", "allow"), ("export_logs", "escalate")])
    shown = govern.held()[0].context["server"]
    assert __file__ in shown or shown == "soc", shown


def _serve(effects):
    try:
        from mcp.server.mcpserver import MCPServer
    except ImportError:
        from mcp.server.fastmcp import FastMCP as MCPServer

    app = MCPServer("soc")

    def ran(name):
        with open(effects, "a") as file:
            print(name, file=file)
        return "done"

    @app.tool()
    def block_ip(ip: str, minutes: int = 5) -> str:
        """Block an address."""
        return ran("block_ip")

    @app.tool()
    def export_logs(destination: str) -> str:
        """Copy the logs."""
        return ran("export_logs")

    app.run()


if __name__ == "__main__":
    _serve(sys.argv[1])
