"""This module implements `xybern run`."""

import os
import sys

import click

from xybern.cli.options import complete_path, file_option, mode_option
from xybern.exceptions import missing_extra
from xybern.runtime.launch.command import Launch, prepare


@click.command(context_settings={"allow_interspersed_args": False})
@mode_option
@file_option("--charter", help="The rules. By default those applied to the workspace, else ./charter.yaml.")
@click.option(
    "--agent", metavar="NAME", help="Who acts when the framework names nobody. By default, the program's name."
)
@click.option("--agents", metavar="GLOBS", help="Govern only these agents.")
@click.option("--skip", metavar="GLOBS", help="Neither authorise nor record these actions.")
@click.option("--frameworks", metavar="NAMES", help="Govern only these frameworks, as in langchain,mcp.")
@click.option("--wait", "escalation_wait", metavar="SECONDS", help="How long a held action waits for a person [900].")
@click.option("--gateway", is_flag=True, help="Govern a program in any language, at its calls to a model.")
@click.option("--quiet", is_flag=True, help="Print no summary and no trace lines.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, shell_complete=complete_path)
def run(command: tuple[str, ...], gateway: bool, quiet: bool, **options: str | None) -> None:
    """Run an unmodified program with its agents governed.

    COMMAND is what you would type anyway: python app.py, python -m package, uvicorn app:app, celery worker.
    Its arguments, input, signals and exit code pass through. A refusal that it does not catch exits with 3.
    """
    options["trace"] = "off" if quiet else None
    variables = {f"XYBERN_{name.upper()}": value for name, value in options.items() if value is not None}
    launch = prepare(command, variables, quiet, gateway)
    if gateway:
        try:
            from xybern.bridges.gateway.child import run_behind_gateway
        except ImportError as error:
            raise missing_extra("xybern run --gateway", "gateway", error) from None
        sys.exit(run_behind_gateway(launch, options, quiet))
    if os.name == "posix":
        os.execve(launch.command[0], launch.command, launch.environment)
    sys.exit(_wait_for(launch))  # Windows cannot replace a process.


def _wait_for(launch: Launch) -> int:
    """The console sends Ctrl-C to the program too, which ends in its own time."""
    import signal
    import subprocess

    for name in {"SIGINT", "SIGBREAK"} & set(dir(signal)):
        signal.signal(getattr(signal, name), lambda *_: None)  # A child would inherit SIG_IGN.
    return subprocess.call(launch.command, env=launch.environment)
