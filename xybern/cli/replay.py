"""This module implements `xybern charter replay`, and prints what a Charter would change."""

import sys

import click

from xybern.charter import Charter
from xybern.cli.admin import admin_api, showing_progress
from xybern.cli.options import charter_argument, json_result_option, since_option
from xybern.cli.printing import compact, echo, local_time, print_json
from xybern.model.replay import Change, Example, Replay
from xybern.util.text import clipped, counted

_LONGEST_ARGUMENTS = 200


fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(["loosened", "changed"]),
    help="Exit with 1 if a verdict would be less strict, or if any would differ.",
)


@click.command()
@charter_argument
@since_option
@fail_on_option
@json_result_option
def replay(file: str, after: str | None, fail_on: str | None, as_json: bool) -> None:
    """Show which past decisions a Charter would change.

    Nothing is applied, recorded or spent.
    """
    text = Charter.load(file).text
    with showing_progress(admin_api(), "Replaying") as workspace:
        result = workspace.replay(text, after)
    report(result, as_json, fail_on)


def report(result: Replay, as_json: bool, fail_on: str | None) -> None:
    if as_json:
        print_json([result])
    else:
        print_changes(result.changes)
        _summarise(result)
    if fail_on and any(change.loosens or fail_on == "changed" for change in result.changes):
        sys.exit(1)


def print_changes(changes: list[Change], err: bool = False) -> None:
    for change in changes:
        echo(f"{change.rule}: {counted(change.count, 'decision')}, {change.was} -> {change.now}", err=err)
        for example in change.examples:
            echo(f"  {_described(example)}", err=err)
        echo(err=err)


def _described(example: Example) -> str:
    past = example.decision
    arguments = clipped(compact(past.arguments), _LONGEST_ARGUMENTS, "...")
    call = f"{past.action} {arguments}" if past.target is None else f"hand-off to {past.target}"
    return f"{local_time(past.time)}  {past.agent}  {call}  ({example.reason})"


def _summarise(result: Replay) -> None:
    lost = result.hashed + result.masked + result.untraced
    apart = f", {lost:,} cannot be replayed" if lost else ""
    echo(
        f"{counted(result.total, 'decision')}: {result.changed:,} would change, {result.unchanged:,} would not{apart}."
    )
    if result.hashed:
        echo(f"  {result.hashed:,}: a rule reads arguments that are kept only as a hash. redact=False keeps them.")
    if result.untraced:
        echo(f"  {result.untraced:,}: a rule reads tools' results, or a judge's answer, that the ledger does not have.")
    if result.masked:
        echo(f"  {result.masked:,}: a rule reads a value that was masked as a credential.")
