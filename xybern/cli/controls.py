"""`xybern enforce`, `kill`, `revoke` and `restore`."""

import click

from xybern import config
from xybern.cli.common import desk, echo

_reason = click.option("--reason", help="Why. It is recorded, and the agent is told.")


@click.command()
@click.argument("switch", type=click.Choice(["on", "off"], case_sensitive=False))
def enforce(switch: str) -> None:
    """Turn enforcement on or off for the workspace.

    Running processes follow within a second, unless they were started with a mode of their own.
    """
    workspace, home = desk(), config.home_folder()
    workspace.set_mode("enforce" if switch == "on" else "observe")
    if switch == "off" and config.machine_enforces(home):
        config.set_machine_mode(home, "observe")
    echo("The workspace now enforces." if switch == "on" else "The workspace now observes: nothing is refused.")
    if switch == "on" and workspace.status().charter is None:
        echo("No Charter is applied, so each process needs its own file. `xybern charter apply` sets one.", err=True)


@click.command()
@click.argument("session")
@_reason
def kill(session: str, reason: str | None) -> None:
    """End a session: its next action is refused.

    `xybern log --json` gives each decision's session, and `xybern status` that of each running process.
    """
    desk().kill(session, reason)
    echo(f"Killed {session}. Enforcing processes stop it at its next action.")


@click.command()
@click.argument("agent")
@_reason
def revoke(agent: str, reason: str | None) -> None:
    """Stop an agent everywhere, until it is restored."""
    desk().revoke(agent, reason)
    echo(f"Revoked {agent}. Enforcing processes stop it at its next action.")


@click.command()
@click.argument("agent")
def restore(agent: str) -> None:
    """Let a revoked agent, or a killed session, act again."""
    desk().restore(agent)
    echo(f"Restored {agent}.")
