"""This module implements `xybern keys` and `xybern people`."""

from datetime import UTC, datetime
from typing import Any

import click

from xybern import config
from xybern.cli.admin import chosen_admin_api
from xybern.cli.options import database_options, json_option, span_seconds
from xybern.cli.printing import echo, local_time, print_json, print_table
from xybern.model.access import ROLES, ApiKey, Role

_role = click.option("--role", type=click.Choice(ROLES, case_sensitive=False), required=True)


@click.group()
def keys() -> None:
    """Create, list and revoke a server's API keys."""


@keys.command()
@_role
@click.option("--agents", multiple=True, metavar="GLOBS", help="Limit it to these agents, and reserve their names.")
@click.option("--name", help="What it is for.")
@click.option("--expires", type=span_seconds, metavar="SPAN", help="How long it lasts: 12h, 90d [until it is revoked].")
@database_options
def create(role: Role, agents: tuple[str, ...], name: str | None, expires: float | None, **where: Any) -> None:
    """Print a new key. It is shown only this once.

    The key is yours: it counts as you when it approves, and is revoked when you lose its role.
    """
    globs = [glob.strip() for given in agents for glob in given.split(",")]
    with chosen_admin_api(**where) as workspace:
        made = workspace.create_key(role, name, globs, expires)
    click.echo(made.secret)
    echo(f"Made {made.key.id}, with the role {role}.", err=True)


@keys.command("list")
@json_option
@database_options
def list_keys(as_json: bool, **where: Any) -> None:
    """Show every key, but not its secret."""
    with chosen_admin_api(**where, existing=True) as workspace:
        found = workspace.keys()
    if as_json:
        print_json(found)
        return
    rows = ([k.id, k.role, k.name, k.maker, ", ".join(k.agents), local_time(k.created), _state(k)] for k in found)
    headings = ["id", "role", "name", "maker", "agents", "created", "state"]
    print_table(headings, rows, empty="No keys. `xybern keys create --role agent` makes one.")


@keys.command()
@click.argument("id")
@database_options
def revoke(id: str, **where: Any) -> None:
    """Stop a key from working, at once."""
    with chosen_admin_api(**where, existing=True) as workspace:
        workspace.revoke_key(id)
    echo(f"Revoked {id}.")


@click.group()
def people() -> None:
    """Invite, list and remove the people who can sign in to a server."""


@people.command()
@_role
@database_options
def invite(role: Role, **where: Any) -> None:
    """Print a link that lets one person join, within three days."""
    with chosen_admin_api(**where) as workspace:
        _print_link(workspace.invite(role), where)


@people.command()
@click.argument("name")
@database_options
def reset(name: str, **where: Any) -> None:
    """Print a link with which someone chooses a new password, within a day."""
    with chosen_admin_api(**where, existing=True) as workspace:
        _print_link(workspace.reset_password(name), where)


@people.command()
@click.argument("name")
@click.argument("groups", metavar="GROUP...", nargs=-1)
@database_options
def group(name: str, groups: tuple[str, ...], **where: Any) -> None:
    """Set the groups that someone is in, which a rule's `approvers` can name. Give none to clear them."""
    with chosen_admin_api(**where, existing=True) as workspace:
        workspace.set_groups(name, list(groups))
    echo(f"{name} is now in {', '.join(groups) or 'no group'}.")


def _print_link(path: str, where: dict[str, Any]) -> None:
    server = None if any(where.values()) else config.resolve({}).base_url
    click.echo((server or "") + path)
    if server is None:
        echo("Put the server's address in front of that.", err=True)


@people.command()
@click.argument("email")
@_role
@database_options
def add(email: str, role: Role, **where: Any) -> None:
    """Add someone who signs in through the server's OpenID Connect provider."""
    with chosen_admin_api(**where) as workspace:
        workspace.add_person(email, role)
    echo(f"Added {email} as {role}.")


@people.command("list")
@json_option
@database_options
def list_people(as_json: bool, **where: Any) -> None:
    """Show who belongs to the workspace."""
    with chosen_admin_api(**where, existing=True) as workspace:
        found = workspace.people()
    if as_json:
        print_json(found)
        return
    rows = (
        [each.name, each.role, ", ".join(sorted({*each.groups, *each.claimed_groups})), local_time(each.joined)]
        for each in found
    )
    print_table(
        ["name", "role", "groups", "joined"],
        rows,
        empty="Nobody yet. `xybern people invite --role admin` makes a link.",
    )


@people.command()
@click.argument("name")
@database_options
def remove(name: str, **where: Any) -> None:
    """Take someone out of the workspace, and revoke the keys that they made."""
    with chosen_admin_api(**where, existing=True) as workspace:
        before = workspace.keys()
        workspace.remove_person(name)
    echo(f"Removed {name}.")
    for key in before:
        if key.maker == name and not key.revoked:
            echo(f"Revoked {key.id}" + (f" ({key.name})." if key.name else "."))


def _state(key: ApiKey) -> str:
    if key.revoked or key.expires is None:
        return "revoked" if key.revoked else "valid"
    return "expired" if key.expires <= datetime.now(UTC) else f"valid until {local_time(key.expires)}"
