"""This module implements `xybern backup`."""

import os
from contextlib import closing

import click

from xybern import config
from xybern.cli.options import complete_path, db_option, signing_key_option
from xybern.cli.printing import echo, progress_bar
from xybern.exceptions import ConfigError
from xybern.util.text import counted
from xybern.workspace.audit import backup as backups
from xybern.workspace.embedded import DATABASE, EmbeddedDecisionPoint, open_embedded
from xybern.workspace.location import Location


@click.command()
@click.argument("file", shell_complete=complete_path)
@click.option("--load", is_flag=True, help="Verify FILE, and load it into a database that holds no workspace.")
@db_option
@signing_key_option
def backup(file: str, load: bool, db: str | None, signing_key: str | None) -> None:
    """Save the whole database to FILE, or load it from there.

    It is safe while servers and programs are running. The signing key is not in FILE: keep a copy of it apart, and
    put it in place before loading.
    """
    location = Location(config.home_folder(), db, signing_key)
    if load:
        with progress_bar("Loading") as progress:
            records = backups.load(file, location.key_file(), location.open_store, progress)
        echo(f"Verified and loaded {counted(records, 'record')}. Keys and checkpoints from before still hold.")
        return
    if db is None:
        _catch_up(location.home)
    with closing(location.open_store()) as store, progress_bar("Saving") as progress:
        records = backups.save(store, file, progress)
    echo(f"Saved {counted(records, 'record')} to {file}.")
    echo(f"It cannot be loaded without the signing key, {location.key_file()}. Keep a copy of that apart.")


def _catch_up(home: str) -> None:
    if not os.path.exists(os.path.join(home, DATABASE)):
        raise ConfigError(f"There is no database in {home}. Run this on the server's machine, or give --db.")
    EmbeddedDecisionPoint(open_embedded(home), home).catch_up()
