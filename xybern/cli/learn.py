"""This module implements `xybern charter learn`."""

import os
import sys

import click

from xybern.charter import Charter
from xybern.cli.admin import admin_api, showing_progress
from xybern.cli.options import since_option
from xybern.cli.printing import echo
from xybern.exceptions import CharterError
from xybern.model.replay import Draft
from xybern.util.files import write_private
from xybern.util.text import counted


@click.command()
@since_option
@click.option(
    "--update",
    "file",
    metavar="FILE",
    help="Rewrite the drafted parts of this Charter in place, and keep whatever people wrote or edited in it.",
)
def learn(after: str | None, file: str | None) -> None:
    """Print a least-privilege Charter, drafted from the ledger.

    It allows what your agents have done, and asks a person about anything new.

    \b
      xybern charter learn > charter.yaml
      xybern charter learn --update charter.yaml
    """
    before = None if file is None else Charter.load(file)
    with showing_progress(admin_api(), "Learning") as workspace:
        draft = workspace.learn(after)
    if before is not None:
        draft.text = _update(before, draft)
    click.echo(draft.text.encode(), nl=False)  # A Charter is always UTF-8.
    if not sys.stdout.isatty():  # A terminal has just shown this in the draft's comments.
        echo(f"Drafted from {counted(draft.calls, 'call')}. Read it, then try `xybern charter replay`.", err=True)
        for gap in draft.gaps:
            echo(f"note: {gap}", err=True)
        if draft.irreversible:
            echo(f"For you to decide, as they look irreversible: {', '.join(draft.irreversible)}", err=True)


def _update(charter: Charter, draft: Draft) -> str:
    from xybern.learning.updating import updated

    if not draft.calls:
        raise CharterError(f"{charter.origin} is left as it is, since the ledger has no allowed calls to learn from")
    text, path = updated(charter.text, draft.text, charter.origin), os.path.realpath(charter.origin)
    mode = os.stat(path).st_mode
    write_private(path, text.encode())
    os.chmod(path, mode)
    return text
