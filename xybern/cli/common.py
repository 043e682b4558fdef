"""What the commands share: the workspace, and ways of printing."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime

import click
import msgspec

from xybern import config
from xybern.exceptions import ConfigError
from xybern.links import local_user, open_desk
from xybern.model.desk import Desk
from xybern.model.past import Progress
from xybern.model.text import visible

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
_COLOURS = {"allow": "green", "escalate": "yellow", "block": "red", "terminate": "bold red"}


def desk() -> Desk:
    return open_desk(config.resolve({}))


@contextmanager
def chosen_desk(
    db: str | None, signing_key: str | None, workspace: str | None, existing: bool = False
) -> Iterator[Desk]:
    """Any of the options means the database itself, whatever the login. Unless `existing`, a workspace is made."""
    if not (db or signing_key or workspace):
        yield desk()
        return
    from xybern.workspace.desk import WorkspaceDesk
    from xybern.workspace.location import Location
    from xybern.workspace.workspace import DEFAULT

    location, name = Location(config.home_folder(), db, signing_key), workspace or DEFAULT
    with closing(location.open_store()) as store:
        with store.reading() as sql:
            if existing and not sql.row("SELECT 1 FROM workspaces WHERE name = ?", name):
                raise ConfigError(f"That database has no workspace named {name}")
        yield WorkspaceDesk(location.open_workspace(store, name), local_user())


def span_seconds(text: str) -> float:
    span = re.fullmatch(r"(\d+(?:\.\d+)?) *([smhdwy])", text.strip().lower())
    if span is None:
        raise click.BadParameter("give a span such as 12h or 90d")
    return float(span[1]) * _SECONDS[span[2]]


@contextmanager
def progress_bar(label: str, wanted: bool = True) -> Iterator[Progress]:
    """Shown only on a terminal. It pulses until it is told how far the work is."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def echo(text: str = "", *, err: bool = False) -> None:
    """One line, which may hold text from a model."""
    click.echo(visible(text), err=err)


def print_json(things: Iterable[object], flush_each: bool = False) -> None:
    """In ASCII, so that it is the same on every terminal and can hide nothing."""
    for thing in things:
        print(as_json(thing), flush=flush_each)


def as_json(thing: object) -> str:
    encoded = msgspec.json.encode(thing)
    if encoded.isascii():
        return encoded.decode()
    import json

    return json.dumps(msgspec.json.decode(encoded), separators=(",", ":"))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(heading.upper(), overflow="fold", no_wrap=heading in ("id", "time", "verdict"))
    for row in rows:
        cells = [visible("" if cell is None else str(cell)) for cell in row]
        table.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in cells))
    if not table.rows:
        echo(empty)
    elif sys.stdout.isatty():
        Console().print(table)
    else:  # for grep: one line a row, however long
        console = Console(width=10_000_000)
        with console.capture() as captured:
            console.print(table)
        click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def compact(arguments: object) -> str:
    return "(not kept)" if arguments is None else msgspec.json.format(msgspec.json.encode(arguments), indent=0).decode()


def local_time(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
