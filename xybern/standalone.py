"""Wiring for a process that is nothing but a bridge. It patches no framework, and never reads ./charter.yaml."""

from msgspec.structs import replace

from xybern.charter import Charter
from xybern.config import Settings
from xybern.exceptions import ConfigError
from xybern.gate.gate import Gate
from xybern.gate.rules import Rules
from xybern.ledger.courier import Courier
from xybern.links import Link

_NO_CHARTER = "Enforcing needs a Charter. Put one in force with `xybern charter apply`, or name one in XYBERN_CHARTER."


def open_gate(settings: Settings, link: Link) -> Gate:
    settings = replace(settings, frameworks=None)  # which chooses among adapters, and a bridge is none
    rules = Rules(settings, link.authority, Charter.load(settings.charter) if settings.charter else None)
    rules.refresh()
    if rules.enforcing and rules.charter is None and settings.base_url is None:
        raise ConfigError(_NO_CHARTER)
    courier = Courier(link.journal, link.authority.ingest, lambda alive: None)
    return Gate(settings, rules, link.authority, courier, link.desk)
