"""This module finds the hosts that a text names. A form on which URL and mail parsers differ gives None."""

import ipaddress
import re
import unicodedata
from collections.abc import Iterator

# A host that ends in a number is an IP address.
_PLAIN = r"(?:[a-z0-9_-]{1,63}+\.)*+(?!0x|[0-9]++(?![\w-]))[a-z0-9_-]{1,63}+"
_HOST = r"([\w.-]++|\[[0-9A-Fa-f:.]++\])"
_PORT = r"(?::[0-9]{1,5})?"
_URL = rf"(?:(?!(?i:file):)[A-Za-z][A-Za-z0-9+.-]*+:)?//(?:[\w.~%!$&'()*+=:-]*+@)?{_HOST}{_PORT}(?:[/?#]\S*+)?"
# `%` and `!` are left out, since they ask for relaying.
_MAILBOX = rf"(?i:mailto:)?[\w.+'=&-]++@{_HOST}(?::[\w./~-]++)?"
_WITHOUT_SCHEME = rf"{_HOST}{_PORT}(?:[/?#][^\s@]*+)?"
_ADDRESS = re.compile(f"{_URL}|{_MAILBOX}|{_WITHOUT_SCHEME}")
_USUAL = re.compile(rf"(?:https?://|[a-z0-9.+_-]++@(?=[^/]*+$))?({_PLAIN})(?:/[^\s,;@]*+)?")
_PLAIN_NAME = re.compile(_PLAIN)
_NAMED = re.compile(r"""\s*+(?:"(?P<quoted>[^"\\\r\n]*+)"|[\w .'()-]*+) *+<(?P<address>[^\s<>,;]++)>\s*+(?:[,;]|\Z)""")
_LINK = re.compile(r"(?:[A-Za-z][\w+.-]*+://)?[^\s,;/?#]++[/?#]\S*+")
_NEXT_IN_PATH = re.compile(r"[,;](?=[\w+.-]++(?:://|@)|[\w-]++\.[A-Za-z])")
_NEXT_IN_QUERY = re.compile(r"[,;](?=[\w+.-]++(?:://|@))")
_BARE = re.compile(r"[^\s,;]++")
_BREAKS = dict.fromkeys(map(ord, "\t\r\n"))
_MAX_ADDRESSES = 10_000


def hosts(text: str) -> list[str | None]:
    if usual := _USUAL.fullmatch(text):  # This is one address, with its host in canonical form.
        return [usual[1]]
    found: list[str | None] = []
    for address in _addresses(text):
        if len(found) == _MAX_ADDRESSES:
            return [*found, None]
        found.append(_host_of(address))
    joined = text.strip().translate(_BREAKS)  # URL parsers see it this way.
    if len(found) > 1 and joined.count("://") == 1 and (host := _host_of(joined)):
        found.append(host)
    return found or [None]


def canonical(host: str) -> str | None:
    """Give a host name or IP address in the one form in which it is compared."""
    name = host.lower().removesuffix(".")
    if not host.isascii():
        name = _punycode(name) if unicodedata.is_normalized("NFKC", host) and len(host) < 254 else ""
    if _PLAIN_NAME.fullmatch(name):
        return name
    try:  # Only the usual spelling counts, since resolvers differ on 0x7f.1 and 2130706433.
        address = ipaddress.ip_address(name.removeprefix("[").removesuffix("]"))
    except ValueError:
        return None
    return str(getattr(address, "ipv4_mapped", None) or address)


def _punycode(name: str) -> str:
    try:
        encoded = name.encode("idna")
        return encoded.decode() if encoded.decode("idna") == name else ""  # The two IDNA standards differ on `ß`.
    except UnicodeError:
        return ""


def _host_of(address: str) -> str | None:
    if match := _ADDRESS.fullmatch(address):
        return canonical(match[match.lastindex or 0])
    return canonical(address) if address.count(":") > 1 and "%" not in address else None


def _addresses(text: str) -> Iterator[str]:
    position = 0
    has_names = "<" in text
    while bare := _BARE.search(text, position):
        start = bare.start()
        if has_names and (named := _NAMED.match(text, start, start + 1000)):
            quoted = named["quoted"] or ""
            misleading = quoted != named["address"] and not set(quoted).isdisjoint("@/<")
            yield "" if misleading else named["address"]
            position = named.end()
        elif link := _LINK.match(text, start):
            path, mark, query = link[0].rstrip(",;").partition("?")
            *earlier, last = _NEXT_IN_PATH.split(path)
            first, *later = _NEXT_IN_QUERY.split(query)
            yield from (*earlier, last + mark + first, *later)
            position = link.end()
        else:
            yield bare[0]
            position = bare.end()
