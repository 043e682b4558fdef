"""Several commands take these options."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import click

from xybern import config
from xybern.model.names import first_id_at

_SPAN = re.compile(r"(\d+(?:\.\d+)?) *([smhdwy])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}


def span_seconds(text: str) -> float:
    span = _SPAN.fullmatch(text.strip().lower())
    if span is None:
        raise click.BadParameter("give a span such as 12h or 90d")
    return float(span[1]) * _SECONDS[span[2]]


def _first_id(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    """Give the first id since a span ago, or since a date and time, which is local unless it says otherwise."""
    try:
        if text and _SPAN.fullmatch(text.strip().lower()):
            return first_id_at(datetime.now(UTC) - timedelta(seconds=span_seconds(text)))
        return first_id_at(datetime.fromisoformat(text).astimezone(UTC)) if text else None
    except (ValueError, OverflowError):
        raise click.BadParameter("give a span such as 30m, 2h or 7d, or a date such as 2027-01-31") from None


def _mode(context: click.Context, option: click.Parameter, enforce: bool | None) -> str | None:
    return None if enforce is None else "enforce" if enforce else "observe"


def _workspace_name(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,62}", name):
        raise click.BadParameter("write it in lower-case letters, digits, dots, hyphens and underscores")
    return name


complete_path = click.Path().shell_complete

file_option = partial(click.option, metavar="FILE", shell_complete=complete_path)
charter_argument = click.argument(
    "file", shell_complete=complete_path, default=config.CHARTER_FILE, envvar="XYBERN_CHARTER"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
json_result_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
reason_option = click.option("--reason", help="Why. It is recorded, and the agent is told.")
since_option = click.option(
    "--since", "after", callback=_first_id, metavar="WHEN", help="Only from then on: 30m, 2h, 7d, or a date."
)
mode_option = click.option(
    "--enforce/--observe",
    "mode",
    default=None,
    callback=_mode,
    help="Act on verdicts, or only record them. By default, as the workspace does.",
)
db_option = click.option("--db", metavar="URL", help="postgresql://... or sqlite:///FILE [the embedded workspace's].")
signing_key_option = file_option("--signing-key", help="The ledgers' key [keys/workspace.key in XYBERN_HOME].")
_workspace_option = click.option(
    "--workspace", metavar="NAME", callback=_workspace_name, help="Which one, of those in the database [default]."
)


def database_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options for the commands that an operator runs on the server's own database."""
    return db_option(signing_key_option(_workspace_option(command)))
