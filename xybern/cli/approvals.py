"""This module implements `xybern approvals`."""

from collections.abc import Iterator

import click

from xybern.cli.admin import admin_api
from xybern.cli.options import json_option, reason_option, span_seconds
from xybern.cli.printing import echo, local_time, print_json
from xybern.exceptions import XybernError
from xybern.model.access import Forbidden
from xybern.model.admin import Conflict, Escalation, Lasts, NotFound
from xybern.model.names import is_standing
from xybern.util.text import counted, duration


def _pending_ids(context: click.Context, argument: click.Parameter, typed: str) -> list[str]:
    try:
        return [escalation.id for escalation in admin_api().pending() if escalation.id.startswith(typed)]
    except XybernError:
        return []


_ids_argument = click.argument("ids", metavar="ID...", nargs=-1, required=True, shell_complete=_pending_ids)


@click.group()
def approvals() -> None:
    """List and answer actions that are held for a person."""


@approvals.command("list")
@click.option("--mine", is_flag=True, help="Only those for which your approval would count.")
@json_option
def list_pending(mine: bool, as_json: bool) -> None:
    """Show what is waiting, with its whole arguments."""
    pending = admin_api().pending(mine)
    if as_json:
        print_json(pending)
        return
    for escalation in pending:
        for line in escalation.described():
            echo(line)
        echo()
    echo("Answer with `xybern approvals approve ID` or `reject ID`." if pending else "Nothing is waiting.")


def _lasts(context: click.Context, option: click.Parameter, typed: str | None) -> Lasts | None:
    if typed is None:
        return None
    try:
        return "session" if typed.strip().lower() == "session" else span_seconds(typed)
    except click.BadParameter:
        raise click.BadParameter("give `session`, or a span such as 30m, 8h or 7d") from None


@approvals.command()
@_ids_argument
@click.option("--for", "lasts", metavar="session|DURATION", callback=_lasts, help="Also approve later calls like it.")
@reason_option
def approve(ids: tuple[str, ...], lasts: Lasts | None, reason: str | None) -> None:
    """Let held actions run: once, or with --for as a standing approval."""
    for held in _answer_each(ids, True, reason, lasts):
        more = f" It needs {max(held.approvers - len(held.answers), 1)} more." if held.status == "pending" else ""
        echo(f"Approved {held.id}: {held.subject}.{more}")
        if lasts is not None:
            when = f"in the session {held.session}" if lasts == "session" else f"for {duration(lasts)}"
            echo(f"  The standing approval {held.standing_id} covers, {when}: {held.coverage}.")


@approvals.command()
@_ids_argument
@reason_option
def reject(ids: tuple[str, ...], reason: str | None) -> None:
    """Refuse held actions."""
    for held in _answer_each(ids, False, reason, None):
        echo(f"Rejected {held.id}: {held.subject}.")


def _answer_each(ids: tuple[str, ...], approved: bool, reason: str | None, lasts: Lasts | None) -> Iterator[Escalation]:
    """One that cannot be answered does not stop the rest, and the command fails at the end."""
    workspace, problems = admin_api(), []
    for id in dict.fromkeys(ids):
        try:
            yield workspace.answer(id, approved, reason, lasts)
        except (Conflict, Forbidden, NotFound) as problem:
            problems.append(problem)
    for earlier in problems[:-1]:
        echo(f"Error: {earlier}", err=True)
    if problems:
        raise problems[-1]


@approvals.command()
@json_option
def standing(as_json: bool) -> None:
    """Show the standing approvals that are in force, and what each covers."""
    found = admin_api().standing_approvals()
    if as_json:
        print_json(found)
        return
    for approval in found:
        where = f" in the session {approval.session}," if approval.session else ""
        until = f"until {local_time(approval.expires)}, used {counted(approval.uses, 'time')}"
        echo(f"{approval.id}  by {approval.by},{where} {until}")
        echo(f"  It covers {approval.escalation.coverage}.")
    echo("Take one back with `xybern approvals withdraw ID`." if found else "There are no standing approvals.")


@approvals.command()
@click.argument("id")
@reason_option
def withdraw(id: str, reason: str | None) -> None:
    """Take back a standing approval, or an action's approvals if it has not run yet."""
    held = admin_api().withdraw(id, reason)
    after = "It is held again." if held.status == "pending" else "Later calls like it are held again."
    echo(f"Withdrew the approval {'' if is_standing(id) else 'of '}{id}: {held.subject}. {after}")
