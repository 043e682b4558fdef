"""This module implements `xybern enforce`, `edge`, `kill`, `revoke` and `restore`."""

import click

from xybern import config
from xybern.cli.admin import admin_api
from xybern.cli.options import reason_option
from xybern.cli.printing import echo
from xybern.model.access import Forbidden
from xybern.model.admin import LogQuery, StopKind
from xybern.model.evaluation import Mode
from xybern.model.names import agent_key
from xybern.util.text import suggestion


@click.command()
@click.argument("switch", type=click.Choice(["on", "off"], case_sensitive=False))
def enforce(switch: str) -> None:
    """Turn enforcement on or off for the workspace.

    Running processes follow within a second, unless they were started with a mode of their own.
    """
    workspace, home = admin_api(), config.home_folder()
    mode: Mode = "enforce" if switch == "on" else "observe"
    try:
        workspace.set_mode(mode)
    except Forbidden:
        config.set_machine_mode(home, mode)
        echo(f"Only an admin can set the workspace's mode, so this machine's is now {mode}.")
        if mode == "observe" and workspace.status().mode == "enforce":
            echo("The workspace enforces, so programs here still do.")
        return
    if switch == "off" and config.machine_enforces(home):
        config.set_machine_mode(home, "observe")
    echo("The workspace now enforces." if switch == "on" else "The workspace now observes: nothing is refused.")
    if switch == "on" and workspace.status().charter is None:
        needs = "every action is refused" if config.resolve({}).base_url else "each process needs its own file"
        echo(f"No Charter is applied, so {needs}. `xybern charter apply` sets one.", err=True)


@click.command()
@click.argument("switch", type=click.Choice(["allow", "forbid"], case_sensitive=False))
def edge(switch: str) -> None:
    """Allow or forbid a server's processes to apply the Charter themselves.

    Where it is forbidden, decide="edge" asks the server about every action, and redact=True has them all refused.
    """
    admin_api().set_edge(switch == "allow")
    echo("Processes may decide at the edge." if switch == "allow" else "The server decides every enforced action.")


@click.command()
@click.argument("session")
@reason_option
def kill(session: str, reason: str | None) -> None:
    """End a session: its next action is refused.

    `xybern log --json` gives each decision's session, and `xybern status` that of each running process.
    """
    workspace = admin_api()
    workspace.kill(session, reason)
    echo(f"Killed {session}. Enforcing processes stop it at its next action.")
    running = [process.id for process in workspace.status().processes]
    if session not in running and not workspace.log(LogQuery(session=session, limit=1)):
        echo(f"warning: No session {session} has been seen yet. `xybern log --json` gives each decision's.", err=True)


@click.command()
@click.argument("agent")
@reason_option
def revoke(agent: str, reason: str | None) -> None:
    """Stop an agent everywhere, until it is restored."""
    workspace = admin_api()
    known = [agent_key(found.name) for found in workspace.agents()]
    workspace.revoke(agent, reason)
    echo(f"Revoked {agent}. Enforcing processes stop it at its next action.")
    if agent_key(agent) not in known:
        hint = suggestion(agent_key(agent), known) or " `xybern agents` lists them."
        echo(f"warning: No agent named {agent} has been seen yet.{hint}", err=True)


@click.command()
@click.argument("name", metavar="AGENT|SESSION")
@click.option("--kind", type=click.Choice(["agent", "session"]), help="Which to restore, if the name is both.")
def restore(name: str, kind: StopKind | None) -> None:
    """Let a revoked agent, or a killed session, act again.

    To restore a backup, use `xybern backup --load`.
    """
    admin_api().restore(name, kind)
    echo(f"Restored {name}.")
