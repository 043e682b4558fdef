"""This module implements `xybern approvals`."""

import click

from xybern.cli.admin import admin_api
from xybern.cli.options import json_option, reason_option
from xybern.cli.printing import echo, print_json
from xybern.exceptions import XybernError


def _pending_ids(context: click.Context, argument: click.Parameter, typed: str) -> list[str]:
    try:
        return [escalation.id for escalation in admin_api().pending() if escalation.id.startswith(typed)]
    except XybernError:
        return []


@click.group()
def approvals() -> None:
    """List and answer actions that are held for a person."""


@approvals.command("list")
@json_option
def list_pending(as_json: bool) -> None:
    """Show what is waiting, with its whole arguments."""
    pending = admin_api().pending()
    if as_json:
        print_json(pending)
        return
    for escalation in pending:
        for line in escalation.described():
            echo(line)
        echo()
    echo("Answer with `xybern approvals approve ID` or `reject ID`." if pending else "Nothing is waiting.")


@approvals.command()
@click.argument("id", shell_complete=_pending_ids)
@reason_option
def approve(id: str, reason: str | None) -> None:
    """Let a held action run, once."""
    escalation = admin_api().answer(id, True, reason)
    missing = escalation.approvers - len(escalation.answers)
    echo(f"Approved {id}: {escalation.subject}." + (f" It needs {missing} more." if missing > 0 else ""))


@approvals.command()
@click.argument("id", shell_complete=_pending_ids)
@reason_option
def reject(id: str, reason: str | None) -> None:
    """Refuse a held action."""
    echo(f"Rejected {id}: {admin_api().answer(id, False, reason).subject}.")


@approvals.command()
@click.argument("id")
@reason_option
def withdraw(id: str, reason: str | None) -> None:
    """Take back an action's approvals, if it has not run yet."""
    echo(f"Withdrew the approval of {id}: {admin_api().withdraw(id, reason).subject}. It is held again.")
