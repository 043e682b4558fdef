"""This module implements `xybern doctor`."""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import click
import msgspec

from xybern import config
from xybern.adapters._core import canary, catalog
from xybern.adapters._core.canary import Check
from xybern.adapters._core.contract import Framework
from xybern.charter import Charter
from xybern.cli import in_force
from xybern.cli.admin import admin_api
from xybern.cli.options import json_option
from xybern.cli.printing import echo, print_json
from xybern.cli.scratch import scratch_workspace
from xybern.cli.status import identify
from xybern.exceptions import XybernError
from xybern.model.admin import AdminApi, LogQuery
from xybern.util.text import counted

_MARKS = {"ok": "ok  ", "note": "note", "gap": "GAP "}


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Prove that each installed framework is really governed.

    It imports each one, checks every hook, and has a harmless canary tool refused. It exits with 1 on a gap.
    XYBERN_FRAMEWORKS limits it to some frameworks.
    """
    checks = list(_workspace_checks())
    chosen = catalog.selected(
        config.checked({"frameworks": os.getenv("XYBERN_FRAMEWORKS") or None}, str).get("frameworks")
    )
    installed = [found for found in catalog.installed() if chosen is None or found[0].name in chosen]
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        checks += [check for found in pool.map(lambda pair: _framework_checks(*pair), installed) for check in found]
    if not installed:
        checks.append(Check("frameworks", "note", f"none is installed for {sys.executable}"))
    gaps = sum(check.state == "gap" for check in checks)
    if as_json:
        print_json(checks)
    else:
        for before, check in zip([None, *checks], checks, strict=False):
            if before is None or before.subject != check.subject:
                echo(check.subject)
            echo(f"  {_MARKS[check.state]}  {check.detail}")
        echo()
        echo(f"Found {counted(gaps, 'gap')}." if gaps else "No gaps.")
    sys.exit(1 if gaps else 0)


def _workspace_checks() -> Iterator[Check]:
    try:
        settings, workspace = config.resolve({}), admin_api()
        status = workspace.status()
        login = f"logged in to {settings.base_url}" if settings.base_url else f"no login: embedded, in {settings.home}"
        yield Check("workspace", "ok", f"{login}; mode {status.mode}")

        yield _clock_check(settings, workspace)

        if file := in_force.file(settings, status):
            Charter.load(file)
            state: canary.State = "ok"
        else:
            state = "ok" if status.charter else "gap" if status.mode == "enforce" else "note"
        yield Check("workspace", state, f"Charter: {in_force.described(settings, status)}")
    except XybernError as error:
        yield from (Check("workspace", "gap", line) for line in str(error).splitlines())


def _clock_check(settings: config.Settings, workspace: AdminApi) -> Check:
    if settings.base_url is not None:
        ahead = identify(settings)[1]
        return Check("workspace", "gap" if abs(ahead) > 60 else "ok", f"clock: {ahead:+.1f} s from the server's")
    latest = [decision.time for decision in workspace.log(LogQuery(newest_first=True, limit=1)) if decision.time]
    behind = bool(latest) and latest[0] > datetime.now(UTC) + timedelta(minutes=1)
    return Check("workspace", "gap" if behind else "ok", "the clock is behind the ledger" if behind else "clock")


def _framework_checks(framework: Framework, version: str) -> list[Check]:
    subject = f"{framework.name} {version}"
    with scratch_workspace(canary.CHARTER) as scratch:
        report = os.path.join(scratch.home, "report.json")
        command = [sys.executable, "-P", "-m", "xybern.runtime.launch.examine", framework.name, subject, report]
        try:
            environment = os.environ | canary.NO_TELEMETRY | scratch.variables
            run = subprocess.run(command, env=environment, cwd=scratch.home, capture_output=True, timeout=180)
        except subprocess.TimeoutExpired:
            return [Check(subject, "gap", "the canary did not finish")]
        if not os.path.exists(report):
            return [Check(subject, "gap", f"the check failed: {run.stderr.decode(errors='replace').strip()[-300:]}")]
        with open(report, "rb") as file:
            checks = msgspec.json.decode(file.read(), type=list[Check])
    return checks + [Check(subject, "note", f"cannot be governed: {what}") for what in framework.out_of_reach]
