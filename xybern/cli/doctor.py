"""This module implements `xybern doctor`."""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import click
import msgspec

from xybern import config, model_calls
from xybern.adapters._core import canary, catalog, distributions
from xybern.adapters._core.canary import Check
from xybern.bridges.coding_agents import diagnosis
from xybern.bridges.coding_agents.hosts import HOSTS
from xybern.charter import Charter
from xybern.cli import in_force
from xybern.cli.admin import admin_api
from xybern.cli.options import json_option
from xybern.cli.printing import echo, print_json
from xybern.cli.scratch import scratch_workspace
from xybern.cli.status import identify
from xybern.exceptions import XybernError
from xybern.model.admin import AdminApi, LogQuery
from xybern.model_calls.canary import CLIENTS
from xybern.util.text import counted

_NOT_IN_A_REPLY = ("tools that the provider runs", "calls that a program parses out of a model's text")
_MARKS = {"ok": "ok  ", "note": "note", "gap": "GAP "}


class _Examinee(NamedTuple):
    name: str  # This is a framework or an HTTP client.
    title: str
    layer: str  # Agents and the `frameworks` option know it by this name.
    out_of_reach: tuple[str, ...]


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Prove that model calls and each installed framework are really governed.

    It imports each one, checks every hook, and has a harmless canary tool refused. It exits with 1 on a gap,
    or if it proved nothing. XYBERN_FRAMEWORKS limits it to some frameworks.
    """
    checks = list(_workspace_checks())
    checks += [Check(f"{name} hook", *finding) for name, host in HOSTS.items() for finding in diagnosis.findings(host)]
    chosen = catalog.selected(
        config.checked({"frameworks": os.getenv("XYBERN_FRAMEWORKS") or None}, str).get("frameworks")
    )
    subjects = [subject for subject in _subjects() if chosen is None or subject.layer in chosen]
    in_use = _frameworks_in_use()
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        for subject, proof in zip(subjects, pool.map(_examined, subjects), strict=True):
            use = "in use" if subject.layer in in_use else "installed, but this workspace has seen no agent use it"
            notes = [use, *(f"cannot be governed: {what}" for what in subject.out_of_reach)]
            checks += proof + [Check(subject.title, "note", note) for note in notes]
    if not any(check.detail == canary.PROVED for check in checks):
        detail = f"nothing was proved: in {sys.executable}, only tools marked @xybern.protected are sure to be governed"
        checks.append(Check("coverage", "gap", detail))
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


def _subjects() -> Iterator[_Examinee]:
    for framework, version in catalog.installed():
        yield _Examinee(framework.name, f"{framework.name} {version}", framework.name, framework.out_of_reach)
    for client in CLIENTS:
        if found := distributions.find([client]):
            yield _Examinee(client, f"model calls through {client} {found.version}", model_calls.NAME, _NOT_IN_A_REPLY)


def _frameworks_in_use() -> set[str]:
    try:
        return {agent.framework for agent in admin_api().agents()}
    except XybernError:  # The workspace's own check reports it.
        return set()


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


def _examined(examinee: _Examinee) -> list[Check]:
    subject = examinee.title
    with scratch_workspace(canary.CHARTER) as scratch:
        report = os.path.join(scratch.home, "report.json")
        command = [sys.executable, "-P", "-m", "xybern.runtime.launch.examine", examinee.name, subject, report]
        try:
            environment = os.environ | canary.NO_TELEMETRY | scratch.variables | {"no_proxy": "127.0.0.1"}
            run = subprocess.run(command, env=environment, cwd=scratch.home, capture_output=True, timeout=180)
        except subprocess.TimeoutExpired:
            return [Check(subject, "gap", "the canary did not finish")]
        if not os.path.exists(report):
            return [Check(subject, "gap", f"the check failed: {run.stderr.decode(errors='replace').strip()[-300:]}")]
        with open(report, "rb") as file:
            return msgspec.json.decode(file.read(), type=list[Check])
