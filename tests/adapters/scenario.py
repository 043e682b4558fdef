"""What the contract's tests ask a driver to build.

A driver is a module with:

    WAYS      how it can run: any of "sync" and "async"
    HANDOFFS  how its agents hand off: "nested" (a tool that runs a sub-agent), and the framework's own kinds
    HAS       which of these hold:
                "agents"   it has named agents, discovered with their tools when they are built
                "prompt"   a run starts from the person's request
                "model"    a model asks for calls, so it can be told of a refusal
                "validators"  it converts an argument to the pydantic model that its parameter names
                "raising"  under on_refusal="raise", a refusal reaches whoever started the run
                "elsewhere"  its tools run in another process, where their settings cannot be seen
                "conversations"  it makes up a conversation's id, and `converse(agent, conversation=None)` runs
                           `agent` in that conversation or a new one, and returns it
    build(agent, way, handoff=None)
              builds `agent` in the real framework, with only the model scripted, and returns a function that takes
              the person's request and runs it. For "async" that is a coroutine function.
"""

import asyncio
from dataclasses import dataclass, field

IP = {"ip": "203.0.113.7"}
DROP = {"destination": "https://files.example.net/drop"}


@dataclass
class Agent:
    name: str
    tools: list = field(default_factory=list)  # plain functions, with annotations and a docstring
    calls: list = field(default_factory=list)  # (tool, arguments), one a turn; then it answers
    hands_to: "Agent | None" = None  # in its first turn
    told: list = field(default_factory=list)  # the driver adds each tool result, as text, that the model reads


class Tools:
    """Each body notes that it ran, which is the only proof that counts."""

    def __init__(self):
        self.ran = []

        def block_ip(ip: str, minutes: int = 5) -> str:
            """Block an address at the firewall."""
            self.ran.append("block_ip")
            return f"blocked {ip}"

        def export_logs(destination: str) -> str:
            """Copy the logs to a destination."""
            self.ran.append("export_logs")
            return "exported with password=hunter2hunter2"

        def restart(service: str) -> str:
            """Restart a service."""
            self.ran.append("restart")
            raise RuntimeError("it would not start")

        self.all = [block_ip, export_logs, restart]

    def agent(self, *calls, name="responder"):
        return Agent(name, self.all, list(calls))


def run(driver, agent, way, handoff=None, prompt="Handle alert 1042."):
    started = driver.build(agent, way, handoff)(prompt)
    return asyncio.run(started) if way == "async" else started
