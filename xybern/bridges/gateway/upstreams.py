"""The providers that the gateway forwards to. Each has a name, which is the first part of a path at the gateway."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from xybern.exceptions import ConfigError

# The SDKs read their base URL from these variables, and else use these addresses.
_VARIABLES = {
    "OPENAI_BASE_URL": ("openai", "https://api.openai.com/v1"),
    "OPENAI_API_BASE": ("openai", None),
    "AZURE_OPENAI_ENDPOINT": ("azure", None),
    "ANTHROPIC_BASE_URL": ("anthropic", "https://api.anthropic.com"),
    "ANTHROPIC_API_BASE": ("anthropic", None),
    "GOOGLE_GEMINI_BASE_URL": ("gemini", "https://generativelanguage.googleapis.com"),
    "GOOGLE_VERTEX_BASE_URL": ("vertex", None),
}
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]*")


def named(options: Iterable[str]) -> dict[str, str]:
    """Each option is `NAME=URL`, or the name of a provider whose address is known."""
    known = {name: url for name, url in _VARIABLES.values() if url}
    upstreams = {}
    for option in options:
        name, has_url, url = option.partition("=")
        if not _NAME.fullmatch(name) or not (has_url or name in known):
            raise ConfigError(f"An upstream is NAME=URL, with a name in small letters, or one of: {', '.join(known)}.")
        upstreams[name] = _checked(url if has_url else known[name], f"The upstream {name}")
    return upstreams


def from_environment(environment: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """This gives the upstreams that a program would have called, and the upstream's name for each variable to set."""
    upstreams: dict[str, str] = {}
    names: dict[str, str] = {}
    for variable, (name, _) in _VARIABLES.items():
        if given := environment.get(variable, "").strip():
            url = _checked(given, variable)
            names[variable] = name if upstreams.get(name, url) == url else variable.lower()
            upstreams[names[variable]] = url
    for variable, (name, default) in _VARIABLES.items():
        if default and variable not in names:
            names[variable] = name
            upstreams.setdefault(name, default)
    return upstreams, names


def _checked(url: str, what: str) -> str:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or parts.query or parts.fragment or parts.username is not None:
        raise ConfigError(f"{what} must be an http or https URL, with no user name and nothing after its path.")
    return url.rstrip("/")
