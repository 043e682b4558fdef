"""This module implements `xybern agents`."""

import subprocess
import sys
from collections.abc import Iterator

import click
from msgspec import to_builtins

from xybern.charter import Charter
from xybern.cli import in_force
from xybern.cli.admin import admin_api
from xybern.cli.options import complete_path, json_option
from xybern.cli.printing import echo, local_time, print_json, print_table
from xybern.cli.scratch import scratch_workspace
from xybern.exceptions import XybernError
from xybern.learning.risk import risk_of
from xybern.model.agents import Agent
from xybern.runtime.launch.command import prepare

_NO_TOOL_RUNS = "{charter: 1, default: allow, rules: [{action: '*', then: block, reason: This is a dry run}]}"


@click.command(context_settings={"allow_interspersed_args": False})
@json_option
@click.argument("command", nargs=-1, type=click.UNPROCESSED, shell_complete=complete_path)
def agents(command: tuple[str, ...], as_json: bool) -> None:
    """List known agents and their tools.

    With a COMMAND, such as python app.py, it makes a dry run instead: the program runs with every tool call
    refused, and what it would register is shown. Its model calls and its own code still run.
    """
    found = _dry_run(command) if command else admin_api().agents()
    charter = _charter_if_any()
    if as_json:
        print_json(
            to_builtins(agent) | {"tools": [to_builtins(t) | {"risk": risk_of(t, charter)} for t in agent.tools]}
            for agent in found
        )
        return
    print_table(
        ["agent", "framework", "last seen", "tool", "risk"],
        (row for agent in found for row in _rows(agent, charter)),
        empty="No agents yet. Each is registered when a connected program builds or uses it.",
    )


def _rows(agent: Agent, charter: Charter | None) -> Iterator[list[str]]:
    about = [agent.name + (" (revoked)" if agent.revoked else ""), agent.framework, local_time(agent.last_seen)]
    for tool in [[tool.name, risk_of(tool, charter)] for tool in agent.tools] or [["", ""]]:
        yield about + tool
        about = ["", "", ""]


def _charter_if_any() -> Charter | None:
    try:
        return in_force.loaded()
    except XybernError:
        return None


def _dry_run(command: tuple[str, ...]) -> list[Agent]:
    with scratch_workspace(_NO_TOOL_RUNS) as scratch:
        launch = prepare(command, scratch.variables, quiet=True)
        code = subprocess.call(launch.command, env=launch.environment, stdout=sys.stderr)
        if code not in (0, 3):  # A dry run is bound to meet a refusal, which is 3.
            echo(f"The program exited with {code}, so this may not be everything.", err=True)
        return scratch.admin_api().agents()
