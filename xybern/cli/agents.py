"""`xybern agents`."""

import subprocess
import sys

import click

from xybern.cli.common import desk, echo, json_option, local_time, print_json, print_table
from xybern.cli.scratch import scratch_workspace
from xybern.launch.command import prepare
from xybern.model.agents import Agent

_NO_TOOL_RUNS = "{charter: 1, default: allow, rules: [{action: '*', then: block, reason: This is a dry run}]}"


@click.command(context_settings={"allow_interspersed_args": False})
@json_option
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def agents(command: tuple[str, ...], as_json: bool) -> None:
    """List known agents and their tools.

    With a COMMAND, such as python app.py, it makes a dry run instead: the program runs with every tool call
    refused, and what it would register is shown. Its model calls and its own code still run.
    """
    found = _dry_run(command) if command else desk().agents()
    if as_json:
        print_json(found)
        return
    print_table(
        ["agent", "framework", "tools", "last seen"],
        (
            [
                agent.name + (" (revoked)" if agent.revoked else ""),
                agent.framework,
                ", ".join(tool.name for tool in agent.tools),
                local_time(agent.last_seen),
            ]
            for agent in found
        ),
        empty="No agents yet. Each is registered when a connected program builds or uses it.",
    )


def _dry_run(command: tuple[str, ...]) -> list[Agent]:
    with scratch_workspace(_NO_TOOL_RUNS) as scratch:
        launch = prepare(command, scratch.variables, quiet=True)
        code = subprocess.call(launch.command, env=launch.environment, stdout=sys.stderr)
        if code not in (0, 3):  # 3 is a refusal, which a dry run is bound to meet
            echo(f"The program exited with {code}, so this may not be everything.", err=True)
        return scratch.desk().agents()
