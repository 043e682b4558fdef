"""The `xybern` command. Each group of commands is a module, imported only when it is used.

They share `options`, `desks` (reaching a workspace), `printing`, `in_force` (which Charter applies) and `scratch`.
"""

import io
import sys
from importlib import import_module
from typing import Any

import click

from xybern import __version__
from xybern.exceptions import ConfigError, XybernError

# In the order of the help page: command -> module.
_SECTIONS = {
    "Govern a program": {"run": "run", "charter": "charter", "enforce": "controls"},
    "Govern agents that are not Python": {"mcp-proxy": "mcp_proxy", "hook": "hook"},
    "See what happened": {"status": "status", "log": "log", "agents": "agents", "doctor": "doctor"},
    "Step in": {"approvals": "approvals", "kill": "controls", "revoke": "controls", "restore": "controls"},
    "Keep the evidence": {"ledger": "ledger", "backup": "backup"},
    "Work as a team": {
        "serve": "serve",
        "login": "login",
        "logout": "login",
        "keys": "keys",
        "people": "keys",
        "edge": "controls",
    },
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"xybern.cli.{_MODULES[cmd_name]}"), cmd_name.replace("-", "_"))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl([(f"{name:<9}", c.get_short_help_str(70)) for name, c in commands.items() if c])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except XybernError as error:
            from xybern.model.text import visible

            click.echo("Error: " + "\n".join(map(visible, str(error).split("\n"))), err=True)
            ctx.exit(2 if isinstance(error, ConfigError) else 1)


@click.group(cls=_Commands, name="xybern", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="xybern", message="%(prog)s %(version)s")
def main() -> None:
    """Check every tool call and hand-off of your AI agents before it runs.

    \b
    To begin:
      xybern run python app.py             watch what its agents do
      xybern charter init                  write your rules in charter.yaml
      xybern run --enforce python app.py   act on them
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals that are not UTF-8
