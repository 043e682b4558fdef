"""A gate is built from settings and a backend."""

from collections.abc import Sequence

from msgspec.structs import replace

from xybern.charter import Charter
from xybern.config import Settings
from xybern.exceptions import ConfigError
from xybern.gate.gate import Gate
from xybern.gate.pipeline import Pipeline
from xybern.gate.policy import ActivePolicy
from xybern.journal.flusher import JournalFlusher
from xybern.model.evaluation import NO_CHARTER
from xybern.runtime.backends import Backend


def build_gate(
    settings: Settings, backend: Backend, flusher: JournalFlusher, file: Charter | None, gaps: Sequence[str] = ()
) -> Gate:
    policy = ActivePolicy(settings, backend.decision_point, file, gaps)
    policy.refresh()
    if policy.enforcing and policy.charter is None and settings.base_url is None:
        raise ConfigError(NO_CHARTER.reason)
    admin_api = backend.admin_api() if backend.admin_api and settings.on_escalation is not None else None
    return Gate(Pipeline(settings, policy, backend.decision_point, flusher, admin_api))


def bridge_gate(settings: Settings, backend: Backend, at_hand: str | None = None) -> Gate:
    """Build one for a process that is only a bridge. `at_hand` is a Charter for an embedded workspace that has none."""
    path = settings.charter
    if path is None and at_hand and settings.base_url is None and backend.decision_point.state().charter is None:
        path = at_hand
    file = Charter.load(path) if path else None
    flusher = JournalFlusher(backend.journal, backend.decision_point.ingest, lambda alive: None)
    return build_gate(replace(settings, frameworks=None), backend, flusher, file)
