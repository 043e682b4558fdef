"""Each group of `xybern` commands is a module, imported only when it is used.

They share `options`, `admin` (reaching a workspace), `printing`, `in_force` (which Charter applies), `scratch`, and
`advice` (what to do after a mistake).
"""

import io
import sys
from importlib import import_module
from typing import Any

import click

from xybern._version import __version__
from xybern.exceptions import ConfigError, XybernError

# This gives each command's module and summary, so that the help page imports none of them.
_SECTIONS = {
    "Govern a program": {
        "run": ("run", "Run an unmodified program with its agents governed."),
        "charter": ("charter", "Write, check, test and apply your rules."),
        "enforce": ("controls", "Turn enforcement on or off for the workspace."),
    },
    "Govern agents that are not Python": {
        "gateway": ("gateway", "Govern a program in any language, at its calls to a model."),
        "mcp-proxy": ("mcp_proxy", "Govern an MCP server, for a client in any language."),
        "hook": ("hook", "Govern Claude Code, Codex, Cursor, Gemini CLI or OpenCode."),
    },
    "See what happened": {
        "status": ("status", "Show the workspace, its mode, and each running process."),
        "log": ("log", "List decisions, oldest first."),
        "agents": ("agents", "List known agents and their tools."),
        "doctor": ("doctor", "Prove that each installed framework is really governed."),
    },
    "Step in": {
        "approvals": ("approvals", "List, approve and reject actions that are held for a person."),
        "kill": ("controls", "End a session: its next action is refused."),
        "revoke": ("controls", "Stop an agent everywhere, until it is restored."),
        "restore": ("controls", "Let a revoked agent, or a killed session, act again."),
    },
    "Keep the evidence": {
        "ledger": ("ledger", "Verify, export and look after the tamper-evident record."),
        "backup": ("backup", "Save the whole database to a file, or load it from one."),
    },
    "Work as a team": {
        "serve": ("serve", "Serve the API and the dashboard."),
        "login": ("login", "Connect this machine to a workspace on a server."),
        "logout": ("login", "Go back to the embedded workspace."),
        "keys": ("keys", "Create, list and revoke a server's API keys."),
        "people": ("keys", "Invite, list and remove the people who can sign in to a server."),
        "edge": ("controls", "Allow or forbid processes to apply a server's Charter themselves."),
    },
}
_MODULES = {name: module for section in _SECTIONS.values() for name, (module, _) in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"xybern.cli.{_MODULES[cmd_name]}"), cmd_name.replace("-", "_"))
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] in _MODULES or args[0].startswith("-") or ctx.resilient_parsing:
            return super().resolve_command(ctx, args)
        from xybern.cli.advice import meant

        hint = meant(args[0], {name: self.get_command(ctx, name) for name in _MODULES})
        raise click.UsageError(f"No such command {args[0]!r}.{hint}", ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<9}", does) for name, (_, does) in commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except XybernError as error:
            from xybern.cli.advice import explain

            explain(error, ctx.invoked_subcommand)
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
        sys.stdout.reconfigure(errors="backslashreplace")  # Some terminals are not UTF-8.
