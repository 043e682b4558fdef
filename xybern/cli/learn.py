"""`xybern charter learn` and `xybern charter replay`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import click

from xybern.charter import Charter
from xybern.cli.common import compact, counted, desk, echo, local_time, print_json, progress_bar
from xybern.cli.log import moment
from xybern.model.desk import Desk
from xybern.model.names import first_id_at
from xybern.model.past import Example, Replay
from xybern.workspace.desk import WorkspaceDesk

_LONGEST_ARGUMENTS = 200

_since = click.option("--since", callback=moment, metavar="WHEN", help="Only from then on: 30m, 2h, 7d, or a date.")


@click.command()
@_since
def learn(since: datetime | None) -> None:
    """Print a least-privilege Charter, drafted from the ledger.

    It allows what your agents have done, and asks a person about anything new.

    \b
      xybern charter learn > charter.yaml
    """
    with _reading("Learning") as workspace:
        draft = workspace.learn(first_id_at(since) if since else None)
    click.echo(draft.text.encode(), nl=False)  # a Charter is UTF-8, whatever the terminal is
    if not sys.stdout.isatty():  # otherwise the draft's own comments have just said all this
        echo(f"Drafted from {counted(draft.calls, 'call')}. Read it, then try `xybern charter replay`.", err=True)
        for gap in draft.gaps:
            echo(f"note: {gap}", err=True)
        if draft.irreversible:
            echo(f"For you to decide, as they look irreversible: {', '.join(draft.irreversible)}", err=True)


@click.command()
@click.argument("file", default="charter.yaml", envvar="XYBERN_CHARTER")
@_since
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
def replay(file: str, since: datetime | None, as_json: bool) -> None:
    """Show which past decisions a Charter would change.

    Nothing is applied, recorded or spent.
    """
    text = Charter.load(file).text
    with _reading("Replaying") as workspace:
        result = workspace.replay(text, first_id_at(since) if since else None)
    if as_json:
        print_json([result])
        return
    for change in result.changes:
        echo(f"{change.rule}: {counted(change.count, 'decision')}, {change.was} -> {change.now}")
        for example in change.examples:
            echo(f"  {_described(example)}")
        echo()
    _summarise(result)


def _described(example: Example) -> str:
    past = example.decision
    arguments = compact(past.arguments)
    if len(arguments) > _LONGEST_ARGUMENTS:
        arguments = arguments[:_LONGEST_ARGUMENTS] + "..."
    call = f"{past.action} {arguments}" if past.target is None else f"hand-off to {past.target}"
    return f"{local_time(past.time)}  {past.agent}  {call}  ({example.reason})"


def _summarise(result: Replay) -> None:
    lost = result.hashed + result.masked
    apart = f", {lost:,} cannot be replayed" if lost else ""
    echo(
        f"{counted(result.total, 'decision')}: {result.changed:,} would change, {result.unchanged:,} would not{apart}."
    )
    if result.hashed:
        echo(f"  {result.hashed:,}: a rule reads arguments that are kept only as a hash. redact=False keeps them.")
    if result.masked:
        echo(f"  {result.masked:,}: a rule reads a value that was masked as a credential.")


@contextmanager
def _reading(label: str) -> Iterator[Desk]:
    """The workspace, with a progress bar on a terminal. A server does not say how far it is, so that bar pulses."""
    workspace = desk()
    with progress_bar(label) as progress:
        if isinstance(workspace, WorkspaceDesk):
            workspace.progress = progress
        yield workspace
