"""This module implements `host` and `cidr`."""

from ipaddress import IPv4Address, IPv4Network, IPv6Network, ip_network
from typing import Any

from msgspec import Struct

from xybern.charter.checks import Check, Operand, on_text
from xybern.charter.logic import Truth, every, some
from xybern.charter.parsers.addresses import canonical, hosts
from xybern.charter.readings import as_text

Network = IPv4Network | IPv6Network

_MAPPED = IPv6Network("::ffff:0:0/96")
_TRANSLATED = (IPv6Network("::/96"), IPv6Network("64:ff9b::/96"))  # These may or may not reach the IPv4 address inside.


class _Hosts(Struct, frozen=True, gc=False):
    names: frozenset[str]
    endings: tuple[str, ...]
    strict: bool

    def check(self, value: Any) -> Truth:
        text = value if type(value) is str else as_text(value)
        truths = []
        for name in [None] if text is None else hosts(text):
            truths.append(None if name is None else name in self.names or name.endswith(self.endings))
        return truths[0] if len(truths) == 1 else every(truths) if self.strict else some(truths)


def host(operand: Operand) -> Check:
    names, endings = [], []
    for typed in operand.texts():
        name = canonical(typed.removeprefix("*."))
        if name is None:
            operand.reject(typed, "write a host alone, as `corp.example`, or `*.corp.example` for its subdomains")
        elif typed.startswith("*."):
            endings.append("." + name)
        else:
            names.append(name)
    return _Hosts(frozenset(names), tuple(endings), operand.strict).check


def cidr(operand: Operand) -> Check:
    networks = []
    for typed in operand.texts():
        try:
            networks.append(_unmapped(ip_network(typed)))
        except ValueError as error:
            operand.reject(typed, f"{error}; write a network such as 10.0.0.0/8")

    def check(text: str) -> Truth:
        try:
            value = _unmapped(ip_network(text.strip(), strict=False))
        except ValueError:
            return None
        return some(_within(value, network) for network in networks)

    return on_text(check)


def _unmapped(network: Network) -> Network:
    if isinstance(network, IPv6Network) and network.subnet_of(_MAPPED):
        return IPv4Network((_last_32_bits(network), network.prefixlen - 96))
    return network


def _last_32_bits(network: Network) -> IPv4Address:
    return IPv4Address(network.network_address.packed[-4:])


def _within(value: Network, network: Network) -> Truth:
    """A range that is only partly inside is unknown."""
    if value.version == network.version:
        if value.network_address in network and value.broadcast_address in network:
            return True
        return None if value.overlaps(network) else False
    if isinstance(value, IPv6Network) and any(map(value.subnet_of, _TRANSLATED)):
        return None if _last_32_bits(value) in network else False
    return False
