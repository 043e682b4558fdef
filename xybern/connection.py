"""Wiring: from settings to a gate, on a workspace, with the adapters in place."""

import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from xybern import config
from xybern.adapters import attach, catalog
from xybern.charter import Charter
from xybern.config import Settings
from xybern.exceptions import ConfigError, XybernError
from xybern.gate import active, tracing
from xybern.gate.context import process_session
from xybern.gate.gate import Gate
from xybern.gate.rules import NO_CHARTER, Rules
from xybern.gate.threads import follow_into_threads
from xybern.ledger.courier import Courier
from xybern.links import Link, open_working_link
from xybern.model import forks
from xybern.model.agents import HEARTBEAT, Process
from xybern.model.text import warn
from xybern.summary import Connection


class _Wiring:
    """What outlasts one call of `connect()`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.gate: Gate | None = None
        self.options: dict[str, Any] = {}
        self.file: Charter | None = None
        self.link: Link | None = None
        self.courier: Courier | None = None
        self.announced: tuple[float, Process] | None = None


_wiring = _Wiring()


def gate() -> Gate:
    """The gate in use, connected with the defaults if need be."""
    return _wiring.gate or _first_gate()


def _first_gate() -> Gate:
    with _wiring.lock:
        if _wiring.gate is None:
            connect({})
    assert _wiring.gate is not None
    return _wiring.gate


def connect(options: Mapping[str, Any]) -> Connection:
    """Nothing changes unless the whole of it succeeds."""
    with _wiring.lock:
        named = _wiring.options | config.checked(options, lambda name: f"the option {name}")
        settings = config.resolve(named)
        settings = replace(settings, frameworks=catalog.selected(settings.frameworks))
        link = _link_for(settings)
        file = _charter_file(settings, link, read_again=options.get("charter") is not None)
        rules = Rules(settings, link.authority, file, attach.gaps)
        rules.refresh()
        if rules.enforcing and rules.charter is None and settings.base_url is None:
            raise ConfigError(NO_CHARTER)

        courier = _courier_for(link)
        _wiring.gate = Gate(settings, rules, link.authority, courier, link.desk)
        _wiring.options, _wiring.file, _wiring.link, _wiring.courier = named, file, link, courier
        follow_into_threads()
        tracing.follow()
        attach.attach_all()
        courier.start()
        return _describe(_wiring.gate, link)


def _link_for(settings: Settings) -> Link:
    if _wiring.link is not None and _wiring.link.serves(settings):
        return _wiring.link.under(settings)
    return open_working_link(settings)


def _charter_file(settings: Settings, link: Link, read_again: bool) -> Charter | None:
    """The file that the settings name; else ./charter.yaml, unless the workspace has a Charter of its own."""
    path = settings.charter
    if path is None:
        path = os.environ.get(config.FOUND_CHARTER_VARIABLE) or os.path.abspath(config.CHARTER_FILE)
        if not os.path.exists(path):
            return _wiring.file if settings.base_url is None else None
        if settings.base_url is not None or link.authority.standing().charter is not None:
            _warn_if_different(path, link.authority.standing().charter)
            return None
    known = _wiring.file
    return known if known is not None and known.origin == path and not read_again else Charter.load(path)


def _warn_if_different(path: str, applied: str | None) -> None:
    with suppress(XybernError):
        if Charter.load(path).text == applied:
            return
    warn(f"{path} is not used, because the workspace has its own Charter. `xybern charter apply` puts it in force.")


def _courier_for(link: Link) -> Courier:
    if _wiring.courier is not None:
        if link.journal is _wiring.courier.journal:
            return _wiring.courier
        _wiring.courier.stop()
    if _wiring.link is not None:
        _wiring.link.close()
    return Courier(link.journal, link.authority.ingest, lambda alive: _announce(link, alive))


def _announce(link: Link, alive: bool) -> None:
    """From the courier's thread: report this process when it changes, and now and then while it does not."""
    current = gate()
    current.rules.refresh()
    process = Process(
        id=process_session().id,
        host=_host_name(),
        pid=os.getpid(),
        program=config.program_name(),
        mode="enforce" if current.rules.enforcing else "observe",
        pinned=current.settings.mode is not None,
        gaps=list(attach.gaps),
        alive=alive,
    )
    due, last = _wiring.announced or (0.0, None)
    if (alive or last is not None) and (process != last or time.monotonic() > due):
        link.authority.announce(process)
        _wiring.announced = time.monotonic() + HEARTBEAT, process


def _host_name() -> str:
    return os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")


def _describe(current: Gate, link: Link) -> Connection:
    found = {framework: version for framework, version in catalog.installed() if current.roster.covers(framework.name)}
    agents: dict[str, list[str]] = {}
    for agent, tool in list(current.roster.introduced):
        agents.setdefault(agent, []).extend([tool] if tool else [])
    charter = current.rules.charter
    return Connection(
        mode="enforce" if current.rules.enforcing else "observe",
        workspace=link.description,
        charter="the server's" if link.settings.base_url else charter.origin if charter else None,
        frameworks={framework.name: version for framework, version in found.items()},
        out_of_reach=list({text: None for framework in found for text in framework.out_of_reach}),
        agents=agents,
    )


def _renew_lock() -> None:
    _wiring.lock = threading.RLock()


active.gate = gate
forks.in_child(_renew_lock)
