"""`xybern approvals`."""

import click

from xybern.cli.common import compact, desk, echo, json_option, local_time, print_json
from xybern.model.desk import Escalation

_reason = click.option("--reason", help="Why. It is recorded, and the agent is told.")


@click.group()
def approvals() -> None:
    """List, approve and reject actions that are held for a person."""


@approvals.command("list")
@json_option
def list_pending(as_json: bool) -> None:
    """Show what is waiting, with its whole arguments."""
    pending = desk().pending()
    if as_json:
        print_json(pending)
        return
    for escalation in pending:
        for line in described(escalation):
            echo(line)
        echo()
    echo("Answer with `xybern approvals approve ID` or `reject ID`." if pending else "Nothing is waiting.")


@approvals.command()
@click.argument("id")
@_reason
def approve(id: str, reason: str | None) -> None:
    """Let a held action run, once."""
    escalation = desk().answer(id, True, reason)
    missing = escalation.approvers - len(escalation.answers)
    echo(f"Approved {id}: {_subject(escalation)}." + (f" It needs {missing} more." if missing > 0 else ""))


@approvals.command()
@click.argument("id")
@_reason
def reject(id: str, reason: str | None) -> None:
    """Refuse a held action."""
    echo(f"Rejected {id}: {_subject(desk().answer(id, False, reason))}.")


def described(escalation: Escalation) -> list[str]:
    """Nothing is cut short, since the end of an argument can matter most."""
    rows = {
        "arguments": "cannot be shown (redacted)" if escalation.arguments is None else compact(escalation.arguments),
        "reason": f"{escalation.reason} ({escalation.rule})",
        "request": escalation.prompt,
        "user": escalation.user,
        "approvals": f"{len(escalation.answers)} of {escalation.approvers}" if escalation.approvers > 1 else None,
        "expires": local_time(escalation.expires),
    }
    return [
        f"{escalation.id}  {_subject(escalation)}",
        *(f"  {name:<10} {text}" for name, text in rows.items() if text),
    ]


def _subject(escalation: Escalation) -> str:
    what = escalation.action if escalation.target is None else f"hand-off to {escalation.target}"
    return f"{what}, by {escalation.agent}" + (f" for {escalation.on_behalf_of}" if escalation.on_behalf_of else "")
