"""This module implements `xybern charter`."""

import os
import sys
import time
from decimal import Decimal
from importlib import resources
from itertools import repeat
from typing import TextIO

import click
import msgspec
from click.core import ParameterSource
from msgspec.structs import replace

from xybern import config
from xybern.charter import Charter, lint
from xybern.charter.conversation.view import supposed
from xybern.charter.moments import MOMENT_FORMS, as_moment, span
from xybern.cli import in_force
from xybern.cli.admin import admin_api
from xybern.cli.changing import apply, promote, shadow, tests_pass
from xybern.cli.learn import learn
from xybern.cli.options import charter_argument, file_option, json_option
from xybern.cli.printing import echo, local_time, print_json, print_table
from xybern.cli.replay import replay
from xybern.exceptions import CharterError, ConfigError, XybernError
from xybern.model.admin import NotFound
from xybern.model.request import NEW_SESSION, Hop, Request
from xybern.util.text import counted
from xybern.values.form import OverLimit, snapshot

TEMPLATES = ("starter", "read-only", "ask-before-writes", "edit-in-project", "customer-support", "security-operations")


@click.group()
def charter() -> None:
    """Write, check, test and apply your rules."""


for _command in (apply, learn, promote, replay, shadow):
    charter.add_command(_command)


@charter.command()
@click.argument("file", default=config.CHARTER_FILE)
@click.option("--template", type=click.Choice(TEMPLATES, case_sensitive=False), default=TEMPLATES[0], show_default=True)
def init(file: str, template: str) -> None:
    """Start a Charter from a template."""
    try:
        with open(file, "xb") as new:
            new.write(resources.files("xybern.charter").joinpath(f"templates/{template}.yaml").read_bytes())
    except OSError as error:
        raise ConfigError(f"{file} was not written: {error.strerror}") from error
    echo(f"Wrote {file}. Edit it, then try `xybern charter test`.")


@charter.command("import")
@click.argument("file", type=click.File(encoding="utf-8-sig", errors="replace"))
def import_(file: TextIO) -> None:
    """Print a Charter for a coding agent's own permission file.

    FILE is Claude Code's settings.json, a .rules file of Codex, a policy or settings.json of Gemini CLI,
    or opencode.json.
    """
    from xybern.learning.importing import imported

    text, left_out = imported(file.read(), file.name)
    click.echo(text, nl=False)
    for note in left_out:
        echo(f"Not carried over: {note}", err=True)


@charter.command()
@charter_argument
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
def check(file: str, strict: bool) -> None:
    """Find every fault, and warn of rules that cannot do what they seem to."""
    try:
        loaded = Charter.load(file)
    except CharterError as error:
        if not os.path.isfile(file):
            raise
        for line in str(error).split("\n"):
            echo(line, err=True)
        sys.exit(1)
    try:
        agents = admin_api().agents()
    except XybernError as error:  # A file can still be checked while the server is down.
        if strict or isinstance(error, ConfigError):
            raise
        agents = []
        echo(f"Not checked against known tools: {error}", err=True)
    found = lint.warnings(loaded, lint.tools_of(agents))
    for warning in found:
        echo(f"warning: {warning}")
    echo(f"{file} is valid" + (f", with {counted(len(found), 'warning')}." if found else "."))
    sys.exit(1 if strict and found else 0)


@charter.command()
@charter_argument
def test(file: str) -> None:
    """Run the Charter's own tests."""
    loaded = Charter.load(file)
    if not loaded.tests:
        echo(f"{file} has no `tests:` yet.")
    sys.exit(0 if tests_pass(loaded, summarise=True) else 1)


@charter.command()
@click.argument("action")
@click.argument("arguments", nargs=-1)
@click.option("--agent", default="agent", help="Who calls it.")
@click.option("--args", "as_object", metavar="JSON", help="The arguments, as one JSON object.")
@click.option("--server", metavar="NAME", help="The MCP server that the tool is from.")
@click.option("--for", "source", metavar="AGENT", help="The agent that handed it the work.")
@click.option("--to", "target", metavar="AGENT", help="Explain a hand-off to this agent instead.")
@click.option("--user", help="The person that it is called for.")
@click.option("--attributes", metavar="JSON", help="That person's attributes, as one JSON object.")
@click.option("--at", metavar="TIME", help="When it is called, as in 2027-03-01T10:00+01:00.")
@click.option("--prompt", help="The person's request.")
@click.option("--returned", metavar="JSON", help="What tools have returned so far, as one JSON object by their names.")
@file_option("--charter", "file", help="By default, the Charter that a program started here would use.")
def explain(action: str, arguments: tuple[str, ...], agent: str, as_object: str | None, **given: str | None) -> None:
    """Say why a call gets its verdict.

    \b
    ARGUMENTS are NAME=VALUE pairs, or one JSON object:
      xybern charter explain refund amount=2500 --agent billing
      xybern charter explain handoff --agent triage --to responder
    """
    moment = as_moment(given["at"])
    if given["at"] and moment is None:
        raise click.UsageError(f"Give --at as {MOMENT_FORMS}")
    loaded, now = in_force.loaded(given["file"]), span(moment)[0] if moment else time.time()
    hops = (Hop("", given["source"], agent, now),) if given["source"] else ()
    values = _arguments([*arguments, *([as_object] if as_object else [])])
    call = Request(agent, action, values, time=now, hops=hops, target=given["target"], prompt=given["prompt"])
    call = replace(
        call, server=given["server"], user=given["user"], attributes=_arguments([given["attributes"] or "{}"])
    )
    call = replace(call, conversation=supposed(given["prompt"], _arguments([given["returned"] or "{}"])))
    evaluation = loaded.evaluate(call, NEW_SESSION).within_limits(repeat(Decimal(0)))
    echo(f"{evaluation.verdict}: {evaluation.reason} ({evaluation.rule}, in {loaded.origin})")
    for line in loaded.explain(call, NEW_SESSION):
        echo(f"  {line}")
    if click.get_current_context().get_parameter_source("agent") is ParameterSource.DEFAULT:
        echo(f"That is for an agent named `{agent}`. To ask about one of yours, give --agent.", err=True)


@charter.command()
@json_option
def history(as_json: bool) -> None:
    """List the versions that have been applied."""
    versions = admin_api().charter_history()
    if as_json:
        print_json(versions)
        return
    rows = ([v.version, local_time(v.applied), v.by, v.sha256[:12], v.note] for v in versions)
    print_table(["version", "time", "by", "sha256", "note"], rows, empty="No Charter has been applied.")


@charter.command()
@click.argument("version", type=int, required=False)
def show(version: int | None) -> None:
    """Print the applied Charter, or an earlier version."""
    click.echo(admin_api().charter_text(version).encode(), nl=False)  # A Charter is always UTF-8.


@charter.command()
@click.argument("version", type=int, required=False)
def rollback(version: int | None) -> None:
    """Apply an earlier version again: by default, the one before this."""
    workspace = admin_api()
    if version is None:
        versions = workspace.charter_history()
        if len(versions) < 2:
            raise NotFound("There is no earlier version to go back to")
        version = versions[-2].version
    applied = workspace.apply_charter(workspace.charter_text(version), f"Rolled back to version {version}")
    echo(f"Version {version} is in force again, as version {applied.version}.")


def _arguments(words: list[str]) -> dict[str, object]:
    arguments: dict[str, object] = {}
    try:
        for word in words:
            if word.lstrip().startswith("{") or "=" not in word:
                arguments |= msgspec.json.decode(word, type=dict[str, object])
            else:
                name, _, value = word.partition("=")
                arguments[name] = value  # Rules read text as leniently as a tool would.
        return snapshot(arguments)[0]
    except (msgspec.DecodeError, OverLimit, RecursionError) as error:
        raise click.UsageError(f"Give arguments as NAME=VALUE, or as one JSON object: {error}") from None
