"""Each option is read into its proper type, whether it came as an argument, a variable or a saved setting."""

import math
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from xybern.exceptions import ConfigError
from xybern.util.text import suggestion


def checked(given: Mapping[str, Any], describe: Callable[[str], str]) -> dict[str, Any]:
    """Give the options in their proper types. None stands for not given."""
    options = {}
    for name, value in given.items():
        if name not in OPTIONS:
            raise ConfigError(f"Unknown: {describe(name)}.{suggestion(name, OPTIONS) or ' Take it out.'}")
        try:
            if value is not None:
                options[name] = OPTIONS[name](value)
        except ValueError as expected:
            shown = "" if name == "api_key" else f", not {value!r}"
            raise ConfigError(f"Bad value for {describe(name)}: it must be {expected}{shown}") from None
    return options


def is_loopback(host: str) -> bool:
    return re.fullmatch(r"localhost|::1|127(\.(25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})){3}", host) is not None


def _one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if isinstance(value, str) and value.strip().lower() in choices:
            return value.strip().lower()
        raise ValueError(" or ".join(choices))

    return read


def _switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        raise ValueError("true or false")
    return word in ("true", "1", "yes", "on")


def _seconds(value: Any) -> float:
    try:
        seconds = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        seconds = math.nan
    if not seconds >= 0:
        raise ValueError("a number of seconds")
    return min(seconds, 1e6)  # Nothing waits longer, and every platform's timers take this much.


def _timeout(value: object) -> float:
    if _seconds(value) == 0:
        raise ValueError("more than 0 seconds")
    return _seconds(value)


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("text")
    return value.strip()


def _path(value: object) -> str:
    return os.path.abspath(os.path.expanduser(_text(os.fspath(value) if isinstance(value, os.PathLike) else value)))


def _key(value: object) -> str:
    if not re.fullmatch(r"xb_[\w-]+", _text(value), re.ASCII):
        raise ValueError("a key that starts with xb_")
    return _text(value)


def _url(value: object) -> str:
    """Give the URL in one spelling, with no /api/v1 at its end."""
    found = re.fullmatch(
        r"(?i)(https?)://([a-z0-9._-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?((?:/[\w.~%-]+)*?)(?:/api/v1)?/*",
        _text(value),
        re.ASCII,
    )
    if found is None or int(found[3] or 0) > 65535:
        raise ValueError("a URL such as https://xybern.corp.example")
    scheme, host = found[1].lower(), found[2].lower()
    if scheme == "http" and not is_loopback(host.strip("[]")):
        raise ValueError("HTTPS, except on this machine's loopback")
    port = "" if found[3] in (None, "443" if scheme == "https" else "80") else f":{found[3]}"
    return f"{scheme}://{host}{port}{found[4]}"


def _list(value: object) -> tuple[str, ...]:
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list | tuple | set | frozenset) or not all(isinstance(item, str) for item in items):
        raise ValueError("a list of names, or names between commas")
    return tuple(item.strip() for item in items if item.strip())


def _selection(value: object) -> tuple[str, ...]:
    if not _list(value):
        raise ValueError("at least one name (leave it out for all)")
    return _list(value)


def _callback(value: object) -> object:
    if not callable(value):
        raise ValueError("a function")
    return value


OPTIONS: dict[str, Callable[[Any], Any]] = {
    "mode": _one_of("observe", "enforce"),
    "api_key": _key,
    "base_url": _url,
    "charter": _path,
    "fail_open": _switch,
    "timeout": _timeout,
    "redact": _switch,
    "decide": _one_of("server", "edge"),
    "frameworks": _selection,
    "agent": _text,
    "agents": _selection,
    "skip": _list,
    "escalation_wait": _seconds,
    "on_escalation": _callback,
    "on_hold": _one_of("wait", "pause"),
    "on_refusal": _one_of("raise", "tell"),
    "trace": _switch,
}
