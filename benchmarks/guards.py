"""Peers that guard one function at a time, for benchmarks.overhead, each set up as its own quick start shows.

Each is purely local, and has the least to do that it can: to allow `block_ip`, and to refuse `wipe`.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

Body = Callable[[str], str]
Guard = Callable[[str, Body], Callable[..., str]]  # from a tool's name and body, a function that takes `ip`

_POLICY = """\
apiVersion: governance.toolkit/v1
name: bench
agents: ["*"]
default_action: allow
rules:
  - {name: no-wiping, condition: "action.type == 'wipe'", action: deny}
"""
_held_open = ExitStack()


def microsoft_govern() -> Guard:
    """Its audit log is in memory."""
    from agentmesh.governance import govern

    return lambda name, body: partial(govern(lambda action, ip: body(ip), policy=_POLICY), action=name)


def tenuo() -> Guard:
    """It signs and checks each call, and keeps no log."""
    from tenuo import Capability, Pattern, SigningKey, configure, guard, mint_sync

    configure(issuer_key=SigningKey.generate(), dev_mode=True, audit_log=False)
    _held_open.enter_context(mint_sync(Capability("block_ip", ip=Pattern("203.*"))))
    return lambda name, body: guard(tool=name)(body)


def controlzero() -> Guard:
    """Its audit log is a chain of hashes, on disk."""
    from controlzero import Client

    client = Client(policy={"rules": [{"deny": "wipe"}, {"allow": "*"}]}, log_path=str(Path.home() / "audit.log"))

    def guarded(name: str, body: Body, ip: str) -> str:
        if client.guard(name, {"ip": ip}).decision != "allow":
            raise PermissionError(name)
        return body(ip)

    return lambda name, body: partial(guarded, name, body)


PEERS = {"Microsoft govern()": microsoft_govern, "tenuo": tenuo, "controlzero": controlzero}


def guarded_call(peer: str) -> Callable[[], Any]:
    """The call that calls/langchain.py makes, once this peer has shown that it stops another."""
    from langchain_core.tools import StructuredTool

    guard, ran = PEERS[peer](), []

    def call_of(name: str, body: Body) -> Callable[[], Any]:
        guarded = guard(name, body)

        def tool(ip: str) -> str:
            """Block an address."""
            return guarded(ip=ip)

        return partial(StructuredTool.from_function(tool, name=name).invoke, {"ip": "203.0.113.7"})

    def note(name: str) -> Body:
        return lambda ip: ran.append(name) or ip

    call_of("block_ip", note("block_ip"))()
    refused = call_of("wipe", note("wipe"))
    with suppress(Exception):  # each peer has its own
        refused()
    if ran != ["block_ip"]:
        raise RuntimeError(f"{peer} is not checking calls: it ran {ran}")
    return call_of("block_ip", lambda ip: ip)
