"""Building a gate from settings and a link to the workspace."""

from collections.abc import Sequence

from msgspec.structs import replace

from xybern.charter import Charter
from xybern.config import Settings
from xybern.exceptions import ConfigError
from xybern.gate.gate import Gate
from xybern.gate.policy import Rules
from xybern.journal.flusher import Courier
from xybern.model.evaluation import NO_CHARTER
from xybern.runtime.backends import Link


def build_gate(
    settings: Settings, link: Link, courier: Courier, file: Charter | None, gaps: Sequence[str] = ()
) -> Gate:
    rules = Rules(settings, link.authority, file, gaps)
    rules.refresh()
    if rules.enforcing and rules.charter is None and settings.base_url is None:
        raise ConfigError(NO_CHARTER.reason)
    return Gate(settings, rules, link.authority, courier, link.desk)


def bridge_gate(settings: Settings, link: Link) -> Gate:
    """For a process that is nothing but a bridge. It patches no framework, and never reads ./charter.yaml."""
    file = Charter.load(settings.charter) if settings.charter else None
    courier = Courier(link.journal, link.authority.ingest, lambda alive: None)
    return build_gate(replace(settings, frameworks=None), link, courier, file)
