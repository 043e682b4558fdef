"""These commands change the Charter in force: `apply`, `shadow` and `promote`."""

import sys

import click

from xybern.charter import Charter, notations
from xybern.charter.loosening import loosened
from xybern.charter.sources import place
from xybern.cli.admin import admin_api, showing_progress
from xybern.cli.options import charter_argument, json_result_option
from xybern.cli.printing import compact, echo
from xybern.cli.replay import fail_on_option, print_changes, report
from xybern.exceptions import CharterError
from xybern.model.admin import AdminApi, LogQuery, NotFound
from xybern.workspace.simulation.charter_tests import run_tests

_LATEST = 1000  # So many decisions are replayed before a change.

_note_option = click.option("--note", help="What changed, for the history.")
_yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask, even if it may allow more.")


@click.command()
@charter_argument
@_note_option
@_yes_option
@click.option("--shadow", "as_shadow", is_flag=True, help="Judge live traffic by it, and leave the rules as they are.")
def apply(file: str, note: str | None, yes: bool, as_shadow: bool) -> None:
    """Put a Charter in force. Running processes follow within a second.

    It must load, and pass its own tests. If it may allow more than the one in force, you are shown how.
    """
    loaded, workspace = Charter.load(file), admin_api()
    if not tests_pass(loaded, summarise=False):
        raise click.ClickException(f"{file} fails its own tests, so it was not applied")
    for warning in notations.warnings(loaded):
        echo(f"warning: {warning}", err=True)
    if as_shadow:
        workspace.set_shadow(loaded.text)
        echo(f"{file} is the shadow Charter. See `xybern charter shadow`, then `xybern charter promote`.")
        return
    _review(workspace, loaded, yes)
    echo(f"Applied {file} as version {workspace.apply_charter(loaded.text, note).version}.")


@click.command()
@click.option("--end", is_flag=True, help="Stop judging by it.")
@fail_on_option
@json_result_option
def shadow(end: bool, fail_on: str | None, as_json: bool) -> None:
    """Show where the shadow Charter has differed from the one in force."""
    if end:
        admin_api().set_shadow(None)
        echo("There is no shadow Charter now.")
        return
    with showing_progress(admin_api(), "Comparing") as workspace:
        result = workspace.shadow_differences(None)
    report(result, as_json, fail_on)


@click.command()
@_note_option
@_yes_option
def promote(note: str | None, yes: bool) -> None:
    """Put the shadow Charter in force."""
    workspace = admin_api()
    trial = workspace.shadow_charter()
    _review(workspace, Charter.parse(trial.text, "the shadow Charter"), yes)
    echo(f"The shadow Charter is in force, as version {workspace.promote_shadow(trial.since, note).version}.")


def tests_pass(loaded: Charter, summarise: bool) -> bool:
    results = list(run_tests(loaded))
    failures = [result for result in results if not result.passed]
    for step, decision in failures:
        call = f"{step.action} {compact(step.arguments)}" if step.target is None else f"hand-off to {step.target}"
        got = f"{decision.verdict} ({decision.rule}: {decision.reason})"
        echo(f"{place(loaded.origin, step.line)}: {call}: expected {step.expect}, got {got}")
    if summarise:
        echo(f"{len(results) - len(failures)} passed, {len(failures)} failed")
    return not failures


def _review(workspace: AdminApi, new: Charter, yes: bool) -> None:
    """Show what the change may loosen, and at a terminal ask before going on."""
    versions = workspace.charter_history()
    try:
        lines = loosened(Charter.parse(workspace.charter_text(None)), new)
    except NotFound:
        return
    except CharterError:
        lines = ["The Charter in force does not load here, so the two cannot be compared"]
    if not lines:
        return
    echo("This may loosen the Charter in force:", err=True)
    for line in lines:
        echo(f"  {line}", err=True)
    latest = workspace.log(LogQuery(newest_first=True, limit=_LATEST))
    replayed = workspace.replay(new.text, latest[-1].id if len(latest) == _LATEST else None)
    if changes := [change for change in replayed.changes if change.loosens]:
        echo("It would have loosened these of the latest decisions:", err=True)
        print_changes(changes, err=True)
    if not yes and sys.stdin.isatty() and not click.confirm("Put it in force?", err=True):
        raise click.ClickException("Nothing was changed")
    if workspace.charter_history() != versions:
        raise click.ClickException("Another version has been applied meanwhile, so nothing was changed. Run this again")
