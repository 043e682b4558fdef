"""Commands print lines, JSON, tables and a progress bar through here."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import click
import msgspec

from xybern.model.replay import Progress
from xybern.util.text import visible

_COLOURS = {"allow": "green", "escalate": "yellow", "block": "red", "terminate": "bold red"}


def echo(text: str = "", *, err: bool = False) -> None:
    """Print one line, which may hold text from a model."""
    click.echo(visible(text), sys.stderr if err else sys.stdout)  # click would send UTF-8 to an ASCII terminal.


def print_json(things: Iterable[object], flush_each: bool = False) -> None:
    """Print in ASCII, so that it is the same on every terminal and can hide nothing."""
    for thing in things:
        print(_as_json(thing), flush=flush_each)


def _as_json(thing: object) -> str:
    encoded = msgspec.json.encode(thing)
    if encoded.isascii():
        return encoded.decode()
    import json

    return json.dumps(msgspec.json.decode(encoded), separators=(",", ":"))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    cells = [[visible("" if cell is None else str(cell)) for cell in row] for row in rows]
    if not cells:
        echo(empty)
    elif sys.stdout.isatty():
        _print_to_fit(headings, cells)
    else:  # Each row takes one line, for grep.
        lines = [[heading.upper() for heading in headings], *cells]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _print_to_fit(headings: Sequence[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(heading.upper(), overflow="fold", no_wrap=heading in ("id", "time", "verdict"))
    for row in rows:
        table.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in row))
    Console().print(table)


@contextmanager
def progress_bar(label: str, wanted: bool = True) -> Iterator[Progress]:
    """Show a bar on a terminal only. It pulses until it is told how far the work is."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def compact(arguments: object) -> str:
    return "(not kept)" if arguments is None else msgspec.json.format(msgspec.json.encode(arguments), indent=0).decode()


def local_time(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else ""
