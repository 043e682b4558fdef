"""This module implements `xybern status`."""

import time
from datetime import UTC, datetime

import click
import msgspec

from xybern import config
from xybern.bridges.coding_agents import diagnosis
from xybern.bridges.coding_agents.hosts import HOSTS
from xybern.cli import in_force
from xybern.cli.admin import admin_api
from xybern.cli.options import json_option
from xybern.cli.printing import echo, local_time, print_json, print_table
from xybern.config import logins
from xybern.protocol.wire import Identity
from xybern.util.text import counted, visible, warn


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show the workspace, its mode, and each running process."""
    settings = config.resolve({})
    found = admin_api().status()
    where = settings.base_url or f"embedded, in {settings.home}"
    this_machine = config.machine_enforces(settings.home)
    for host in HOSTS.values():
        for gap in (detail for state, detail in diagnosis.findings(host) if state == "gap"):
            warn(visible(f"The {host.name} hook has a gap: {gap}"))
    if as_json:
        print_json([msgspec.to_builtins(found) | {"location": where, "machine_enforces": this_machine}])
        return
    rows = {
        "Workspace": f"{found.workspace} ({where})",
        "Mode": found.mode + (", but this machine enforces" if this_machine and found.mode != "enforce" else ""),
        "Charter": in_force.described(settings, found),
        "Ledger": f"{counted(found.records, 'record')}, {counted(found.agents, 'agent')}",
        "Waiting": counted(found.pending, "escalation") + (" (xybern approvals list)" if found.pending else ""),
    }
    if settings.base_url is not None:
        key = identify(settings)[0].key
        rows["Key"] = f"{key.id}, with the role {key.role}" + (f", for {', '.join(key.agents)}" if key.agents else "")
        if own := logins.saved_cli_key(settings.home):
            when = local_time(datetime.fromtimestamp(own.expires, UTC))
            lasts = f"lasts until {when}" if own.expires > time.time() else f"expired on {when} (xybern login --role)"
            rows["Commands"] = f"your own key {lasts}"
        rows["Edge"] = "allowed" if found.edge else "forbidden"
    for label, text in rows.items():
        echo(f"{label:<10} {text}")
    echo()
    print_table(
        ["program", "mode", "host", "pid", "session", "gaps"],
        (
            [p.program, p.mode + (" (pinned)" if p.pinned else ""), p.host, p.pid, p.id, "; ".join(p.gaps)]
            for p in found.processes
        ),
        empty="No process is connected.",
    )


def identify(settings: config.Settings) -> tuple[Identity, float]:
    """Give the key that programs use, and how many seconds this machine's clock is ahead of the server's."""
    from xybern.client.http.transport import Transport

    transport = Transport(settings.base_url or "", settings.api_key)
    identity = transport.get("/me", {}, Identity, time.monotonic() + settings.timeout)
    return identity, time.time() - identity.time
