"""This module implements `xybern hook`. Hosts take a shorter way, through `xybern.__main__`."""

import os
from pathlib import Path

import click

from xybern import config
from xybern.bridges.coding_agents import install as host_settings
from xybern.bridges.coding_agents import variables
from xybern.bridges.coding_agents.hook import DEADLINE, run
from xybern.bridges.coding_agents.hosts import HOSTS
from xybern.cli.printing import echo
from xybern.runtime.backends import open_admin_api

_AFTERWARDS = {
    "codex": "Codex skips a new hook until you trust it: run /hooks there.",
    "opencode": "It applies once OpenCode is started again.",
}


@click.group()
def hook() -> None:
    """Govern a coding agent: Claude Code, Codex, Cursor, Gemini CLI or OpenCode."""


@hook.command()
@click.argument("host", type=click.Choice(list(HOSTS)))
@click.option("--project", is_flag=True, help="Change the settings of the project in this folder, and not your own.")
@click.option("--managed", is_flag=True, help="Change the settings for all users, which a project cannot override.")
@click.option("--remove", is_flag=True, help="Take the hook out again.")
def install(host: str, project: bool, managed: bool, remove: bool) -> None:
    """Add the hook to a host's settings, keeping what is there."""
    path = host_settings.settings_file(HOSTS[host], project)
    if managed:
        if project or not (file := HOSTS[host].managed_file):
            raise click.UsageError(
                "--managed goes with neither --project nor opencode, where no project can remove it."
            )
        path = Path(file)
    if remove:
        echo(f"Removed the hook from {path}." if host_settings.remove(path) else f"The hook is not in {path}.")
        return
    config.resolve({})  # A bad variable must not be kept.
    home = "~/.xybern" if managed and not os.environ.get("XYBERN_HOME") else config.home_folder()
    if not managed and (kept := variables.keep(home, host)):
        echo(f"The hook keeps {', '.join(kept)} as set now. Install it again to change that.")
    if host_settings.install(HOSTS[host], path, home, managed):
        afterwards = None if managed else _AFTERWARDS.get(host)
        echo(f"Added the hook to {path}. {afterwards or 'It applies to new conversations.'}")
        echo("It follows `xybern enforce on/off`. `xybern hook charter` prints rules to start from.")
    else:
        echo(f"The hook is already in {path}.")


@hook.command()
def charter() -> None:
    """Print a Charter for coding agents, to save, edit and apply."""
    click.echo(host_settings.ready_made("charter.yaml"), nl=False)


@hook.command(hidden=True)
def deliver() -> None:
    """Move the hooks' records from the journal into the workspace, as opening it for a person does."""
    open_admin_api(config.resolve({}))


def _add_host(host: str) -> None:
    @hook.command(host, help=f"Answer one event from {host}, given on stdin.")
    @click.option(
        "--deadline",
        type=click.IntRange(1, 999_999),
        default=int(DEADLINE),
        show_default=True,
        help="Seconds within which to answer. Keep it below the hook's timeout in the host's settings.",
    )
    @click.option("--home", help="The hook's own XYBERN_HOME. Variables can then only switch enforcement on.")
    def answer(deadline: int, home: str | None) -> None:
        run(host, deadline, home=home)


for _host in HOSTS:
    _add_host(_host)
