"""Connecting turns settings into a gate on a workspace, with the adapters in place."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from typing import Any

from msgspec.structs import asdict, replace

from xybern import config, model_calls
from xybern.adapters._core import attach, catalog
from xybern.charter import Charter, notations
from xybern.config import Settings
from xybern.exceptions import XybernError
from xybern.gate import active, tracing
from xybern.gate.context import process_session
from xybern.gate.gate import Gate
from xybern.gate.instrument.threads import follow_into_threads
from xybern.journal.flusher import JournalFlusher
from xybern.model.agents import HEARTBEAT, Process
from xybern.model.decision_point import WorkspaceState
from xybern.model_calls import hooks
from xybern.runtime import green_threads, inheritance
from xybern.runtime.backends import Backend, open_working_backend
from xybern.runtime.children import Children
from xybern.runtime.gate_factory import build_gate
from xybern.runtime.inheritance import Inheritance
from xybern.runtime.summary import Connection
from xybern.util import background, forks
from xybern.util.text import warn


class _Wiring:
    """This outlasts one call of `connect()`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.gate: Gate | None = None
        self.options: dict[str, Any] = {}
        self.parent: Inheritance | None = None  # This is set once its options are among these.
        self.home: str | None = None  # This is the parent's home.
        self.file: Charter | None = None
        self.backend: Backend | None = None
        self.flusher: JournalFlusher | None = None
        self.overrides: dict[str, Any] = {}  # A test has chosen these settings, whatever the program asks for.
        self.announced: tuple[float, Process] | None = None


_wiring = _Wiring()


def gate() -> Gate:
    """Give the gate in use, connected with the defaults if need be."""
    return _wiring.gate or _first_gate()


def _first_gate() -> Gate:
    with _wiring.lock:
        if _wiring.gate is None:
            connect({})
    assert _wiring.gate is not None
    return _wiring.gate


def follow_parent() -> None:
    """Connect as the process that started this one did, unless that has been done."""
    with _wiring.lock:
        if _wiring.parent is not inheritance.received:
            connect({})


def connect(options: Mapping[str, Any]) -> Gate:
    """Nothing changes unless the whole of it succeeds."""
    with _wiring.lock, background.blocking(), ExitStack() as undo:
        before, parent = copy(_wiring), inheritance.received
        options = config.checked(options, lambda name: f"the option {name}")
        named, home, found = _carried_over(options)
        settings = resolved(named, home)
        settings = replace(settings, frameworks=catalog.selected(settings.frameworks))
        if before.backend is not None and before.flusher is not None and before.backend.serves(settings):
            backend, flusher = before.backend.under(settings), before.flusher
        else:
            green_threads.prepare(has_server=settings.base_url is not None)
            backend = open_working_backend(settings)
            undo.callback(backend.close)
            flusher = JournalFlusher(
                backend.journal, backend.decision_point.ingest, lambda alive: _announce(backend, alive)
            )
            undo.callback(flusher.stop)
        file = _charter_file(settings, backend, found, read_again="charter" in options)
        built = build_gate(settings, backend, flusher, file, attach.gaps)

        undo.callback(vars(_wiring).update, vars(before))
        _wiring.options, _wiring.home, _wiring.file, _wiring.parent = named, home, file, parent
        _wiring.backend, _wiring.flusher, _wiring.gate = backend, flusher, built
        hooks.attach_all()
        attach.attach_all()  # The adapters look the gate up as they attach.
        undo.pop_all()

        if before.backend is not None and before.flusher is not None and before.flusher is not flusher:
            before.flusher.stop()
            before.backend.close()
        follow_into_threads()
        tracing.follow()
        _children.reach(may_enforce=settings.mode != "observe")
        flusher.start()
        if settings.base_url is not None:  # An embedded workspace lasts only if its journal does.
            _deliver_on_every_exit(flusher)
        return built


def resolved(options: Mapping[str, Any], home: str | None = None) -> Settings:
    overrides = _wiring.overrides
    settings = config.resolve({name: value for name, value in options.items() if name not in overrides}, home)
    return replace(settings, **overrides)


def override(**settings: Any) -> None:
    """Fix these settings for every later `connect()`, until the enclosing `set_aside()` ends."""
    _wiring.overrides = _wiring.overrides | settings


@contextmanager
def set_aside() -> Iterator[None]:
    """The process is unconnected as the block begins, and has its earlier connection back when the block ends."""
    earlier = dict(vars(_wiring))
    vars(_wiring).update(vars(_Wiring()), parent=inheritance.received)
    try:
        yield
    finally:
        if _wiring.flusher is not None and _wiring.backend is not None:
            _wiring.flusher.stop()
            _wiring.backend.close()
        vars(_wiring).update(earlier)


def _carried_over(options: dict[str, Any]) -> tuple[dict[str, Any], str | None, str | None]:
    """Give the options, home and ./charter.yaml, with what an earlier call or a parent process chose."""
    parent = inheritance.received
    if parent is not None and parent is not _wiring.parent:
        server = parent.options.get("base_url")
        if options.get("base_url", server) == server and not (server and "charter" in options):
            return _wiring.options | parent.options | options, parent.home, parent.found_charter
    return _wiring.options | options, _wiring.home, _found_charter()


def _found_charter() -> str | None:
    is_found = _wiring.gate is not None and _wiring.gate.settings.charter is None
    return _wiring.file.origin if is_found and _wiring.file is not None else None


def _charter_file(settings: Settings, backend: Backend, found: str | None, read_again: bool) -> Charter | None:
    """Give the file that the settings name; else the ./charter.yaml that the program started with, if any."""
    path = settings.charter
    if path is None and settings.base_url is None:
        path = found or (_file_at_hand() if backend.decision_point.state().charter is None else None)
    if path is None:
        return None
    known = _wiring.file
    if known is not None and known.origin == path and not read_again:
        return known
    charter = Charter.load(path)
    for warning in notations.warnings(charter):
        warn(warning)
    return charter


def _file_at_hand() -> str | None:
    path = os.environ.get(config.FOUND_CHARTER_VARIABLE) or os.path.abspath(config.CHARTER_FILE)
    return path if os.path.exists(path) else None


def _warn_of_unused_file(state: WorkspaceState) -> None:
    if _wiring.file is None and state.confirmed and (path := _file_at_hand()):
        with suppress(XybernError):
            if Charter.load(path).text == state.charter:
                return
        warn(f"{path} is not used, because the workspace's Charter differs. `xybern charter apply` puts it in force.")


def _inheritance() -> Inheritance | None:
    if _wiring.gate is None:
        return inheritance.received
    settings = _wiring.gate.settings
    options = {name: value for name, value in asdict(settings).items() if value is not None}
    options.pop("on_escalation", None)  # A function cannot be sent.
    packages = [name for framework in catalog.frameworks() for name in (framework.package, *framework.companions)]
    return Inheritance(options.pop("home"), options, _found_charter(), packages)


def flush(timeout: float) -> bool:
    forks.notice()
    return _wiring.flusher is None or _wiring.flusher.flush(timeout)


def _deliver_on_every_exit(flusher: JournalFlusher) -> None:
    with suppress(ImportError):  # Some builds and subinterpreters have no ctypes.
        from xybern.journal import exits

        exits.finish_first(flusher.finish)
        flusher.on_new_segment = exits.catch_sigterm


def _announce(backend: Backend, alive: bool) -> None:
    """Report this process from the flusher's thread when it changes, and now and then while it does not."""
    current = _wiring.gate
    if current is None or current.journal is not backend.journal:  # Its connection has been set aside.
        return
    if (mode := current.policy.mode_under(backend.decision_point.state())) is None:
        return
    process = Process(
        id=process_session().id,
        host=_host_name(),
        pid=os.getpid(),
        program=config.program_name(),
        mode=mode,
        pinned=current.settings.mode is not None,
        gaps=list(attach.gaps),
        alive=alive,
    )
    due, last = _wiring.announced or (0.0, None)
    if (alive or last is not None) and (process != last or time.monotonic() > due):
        backend.decision_point.announce(process)
        _wiring.announced = time.monotonic() + HEARTBEAT, process


def _host_name() -> str:
    return os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")


def describe() -> Connection:
    """Describe the connection for a person. A server is given a moment to confirm the mode."""
    current, backend = gate(), _wiring.backend
    assert backend is not None
    if current.policy.known_mode is None or (_file_at_hand() and not current.policy.state.confirmed):
        backend.glance()
        current.policy.expire()
        with suppress(XybernError):  # The first call meets the error again, and reports it.
            current.policy.refresh()
    _warn_of_unused_file(current.policy.state)
    found = {
        framework: version for framework, version in catalog.installed() if current.registry.covers(framework.name)
    }
    agents: dict[str, list[str]] = {}
    for agent, tool in list(current.registry.registered):
        agents.setdefault(agent, []).extend([tool] if tool else [])
    charter = current.policy.charter
    is_unheard = backend.settings.base_url is not None and not current.policy.state.confirmed
    return Connection(
        mode=current.policy.known_mode,
        workspace=backend.description,
        charter="the server's" if is_unheard else charter.origin if charter else None,
        frameworks={framework.name: version for framework, version in found.items()},
        out_of_reach=list({text: None for framework in found for text in framework.out_of_reach}),
        agents=agents,
        in_use=list(attach.states),
        governs_model_calls=current.registry.covers(model_calls.NAME),
    )


def _renew_lock() -> None:
    _wiring.lock = threading.RLock()


_children = Children(lambda: _wiring.gate is not None and _wiring.gate.policy.enforcing)
active.gate = gate
inheritance.offer = _inheritance
forks.in_child(_renew_lock)
