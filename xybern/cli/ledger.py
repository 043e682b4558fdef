"""This module implements `xybern ledger`."""

import os
import re
import sys
from contextlib import suppress
from typing import Any, BinaryIO

import click

from xybern import config
from xybern.cli.admin import chosen_admin_api, showing_progress
from xybern.cli.options import database_options, json_result_option, span_seconds
from xybern.cli.printing import echo, local_time, print_json, print_table, progress_bar
from xybern.exceptions import ConfigError
from xybern.ledger import auditor
from xybern.ledger.checkpoint import is_verifier_key
from xybern.ledger.keys import agent_key_path
from xybern.ledger.offline import verify_file
from xybern.model.evidence import retention_in_words
from xybern.util.text import counted
from xybern.workspace.admin.general import WorkspaceAdmin
from xybern.workspace.embedded import DATABASE

_LONGEST_NOTE = 1 << 16


def _text_or_file(given: str) -> str:
    if os.path.exists(given):
        try:
            with open(given, encoding="utf-8-sig", errors="replace") as file:
                given = file.read(_LONGEST_NOTE)
        except OSError as error:
            raise click.BadParameter(f"{given} cannot be read: {error.strerror}") from None
    return given.replace("\r\n", "\n").strip()


def _key(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    key = given and _text_or_file(given)
    if key is not None and not is_verifier_key(key):
        raise click.BadParameter("give the text that `xybern ledger key` prints, or a file that holds it")
    return key


def _note(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    note = given and _text_or_file(given)
    if note is not None and not re.match(r".+\n.+\n.+\n", note):
        raise click.BadParameter("give all the lines that `xybern ledger checkpoint` prints, or a file that holds them")
    return note and note + "\n"


def _has_a_workspace(settings: config.Settings) -> bool:
    return settings.base_url is not None or os.path.exists(os.path.join(settings.home, DATABASE))


@click.group()
def ledger() -> None:
    """Verify, export and look after the tamper-evident record.

    \b
    For an auditor:
      xybern ledger key > ledger.key
      xybern ledger export > ledger.jsonl
      xybern ledger verify ledger.jsonl --key ledger.key
    """


@ledger.command()
@click.argument("file", required=False, type=click.File("rb"))
@click.option("--key", callback=_key, metavar="K", help="The key to trust, or its file [the workspace's].")
@click.option("--checkpoint", callback=_note, metavar="C", help="An earlier one to hold the history to, or its file.")
@json_result_option
@database_options
def verify(file: BinaryIO | None, key: str | None, checkpoint: str | None, as_json: bool, **where: Any) -> None:
    """Check the workspace, or an export or receipt in FILE.

    With FILE and --key it needs no workspace and no network. The exit code is 0 if all is intact, and 1 if not.
    """
    if file is not None and key is None:
        if not (any(where.values()) or _has_a_workspace(config.resolve({}))):
            raise click.UsageError("Give --key, with what `xybern ledger key` printed where FILE was made.")
        with chosen_admin_api(**where, read_only=True) as admin_api:
            key = admin_api.ledger_head().key
        echo("No --key was given, so this workspace's own is used.", err=True)
    if file is not None and key is not None:
        with progress_bar("Verifying") as progress:
            result = verify_file(file, key, checkpoint, progress)
    else:
        with chosen_admin_api(**where, read_only=True) as admin_api, showing_progress(admin_api, "Verifying"):
            result = auditor.verify_workspace(admin_api, key, checkpoint)
    if as_json:
        print_json([result])
    else:
        echo(result.summary)
    sys.exit(0 if result.flaw is None else 1)


@ledger.command()
@database_options
def export(**where: Any) -> None:
    """Print every record, one a line, under a signed checkpoint."""
    with (
        chosen_admin_api(**where, read_only=True) as admin_api,
        progress_bar("Exporting", not sys.stdout.isatty()) as progress,
    ):
        for piece in auditor.exported(admin_api, progress):
            click.echo(piece, nl=False)


@ledger.command()
@click.argument("id")
@click.option("--checkpoint", callback=_note, metavar="C", help="Prove it against this one, or its file [the latest].")
@database_options
def receipt(id: str, checkpoint: str | None, **where: Any) -> None:
    """Print one record, with the proof that it is in the ledger."""
    with chosen_admin_api(**where, read_only=True) as admin_api:
        click.echo(admin_api.receipt(id, checkpoint).encode(), nl=False)


@ledger.command("key")
@click.option("--all", "with_retired", is_flag=True, help="List the retired ones too, which check older evidence.")
@database_options
def show_key(with_retired: bool, **where: Any) -> None:
    """Print the public key that checks this ledger's evidence."""
    with chosen_admin_api(**where, read_only=True) as admin_api:
        head = admin_api.ledger_head()
    if with_retired:
        retired = [[old.key, f"retired {local_time(old.retired)}"] for old in head.retired_keys]
        print_table(["key", "state"], [*retired, [head.key, "in use"]], empty="")
    else:
        echo(head.key)


@ledger.command("checkpoint")
@database_options
def show_checkpoint(**where: Any) -> None:
    """Print a signed summary of the ledger so far.

    Keep it where the server cannot reach. `verify --checkpoint` then catches a history that was rewritten, even by
    someone who holds the signing key.
    """
    with chosen_admin_api(**where, read_only=True) as admin_api:
        click.echo(admin_api.ledger_head().checkpoint.encode(), nl=False)


@ledger.command()
@click.argument("period", required=False)
@database_options
def retain(period: str | None, **where: Any) -> None:
    """Show or set how long arguments and prompts are kept.

    PERIOD is a span such as 90d, or `forever`. Older content is erased now and from now on, and cannot be brought
    back. The records themselves stay, and still verify.
    """
    with chosen_admin_api(**where, existing=True) as admin_api:
        if period is not None:
            admin_api.retain(None if period.lower() == "forever" else span_seconds(period))
        echo(f"Arguments and prompts are kept {retention_in_words(admin_api.ledger_head().retention)}.")


@ledger.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@database_options
def erase(ids: tuple[str, ...], **where: Any) -> None:
    """Erase a decision's arguments and prompt, for good.

    The record stays, and still verifies. A chain's prompt is kept with its first step.
    """
    with chosen_admin_api(**where, existing=True) as admin_api:
        for id in ids:
            erased = admin_api.erase(id)
            echo(f"Erased the content of {', '.join(erased)}." if erased else f"{id} was erased already.")


@ledger.command()
@click.option("--agent", metavar="NAME", help="Retire this agent's keys instead. Each of its machines makes a new one.")
@click.option("--prepare", is_flag=True, help="Only add a new key to the key's file, for copying to every server.")
@click.option("--prepared", is_flag=True, help="Start signing with the key that --prepare added.")
@database_options
def rotate(agent: str | None, prepare: bool, prepared: bool, **where: Any) -> None:
    """Replace the key that signs the ledger, and print the new one.

    Run it where the signing key's file is. Running servers and programs follow by themselves.
    """
    if (agent is not None) + prepare + prepared > 1:
        raise click.UsageError("Give only one of --agent, --prepare and --prepared.")
    if agent is not None:
        _rotate_agent(agent, where)
        return
    if (where["db"] or "").startswith("postgres") and not (prepare or prepared):
        raise ConfigError(
            "Servers that share a database must all have the new key before any signs with it. Run this with"
            " --prepare, copy the key's file to every server, and run it again with --prepared."
        )
    from xybern.workspace.audit import rotation

    with chosen_admin_api(**where, existing=True) as admin_api:
        if not isinstance(admin_api, WorkspaceAdmin):
            raise ConfigError("The signing key stays on the server. Run this there, with --workspace or --db.")
        file = admin_api.workspace.secrets.file
        if not prepared:
            rotation.prepare(admin_api.workspace)
        if prepare:
            echo(f"Copy {file} to every server, then run this again with --prepared.")
            return
        echo(rotation.rotate(admin_api.workspace, admin_api.person))
    echo(f"Give auditors this key. Then take a new backup, and a new copy of {file} to go with it.", err=True)


def _rotate_agent(agent: str, where: dict[str, Any]) -> None:
    with chosen_admin_api(**where, existing=True) as admin_api:
        retired = admin_api.rotate_agent(agent)
    with suppress(FileNotFoundError):  # No server tells an embedded program that its key is retired.
        os.unlink(agent_key_path(config.home_folder(), agent))
    echo(f"Retired {counted(retired, 'key')} of {agent}. Each of its machines makes a new one when it next acts.")
