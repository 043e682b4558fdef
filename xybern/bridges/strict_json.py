"""Another program will act on this JSON, so whatever two parsers could read differently is refused."""

import json
from typing import Any, NoReturn

from xybern.exceptions import XybernError
from xybern.util.json_text import RepeatedKey, without_repeats
from xybern.values.form import MAX_MESSAGE as MAX_MESSAGE


class Unreadable(XybernError):
    """The input cannot be judged. The message says why, and repeats none of its values."""


TOO_LARGE = f"The message is over the limit of {MAX_MESSAGE >> 20} MiB"


def read(data: bytes) -> Any:
    if len(data) > MAX_MESSAGE:
        raise Unreadable(TOO_LARGE)
    try:
        return _decode(data.decode().removeprefix("\ufeff"))
    except RecursionError:
        raise Unreadable("The message is nested too deeply") from None
    except RepeatedKey as error:
        raise Unreadable(f"The message repeats the key {error.args[0][:40]!r}") from None
    except UnicodeError:
        raise Unreadable("The message is not UTF-8") from None
    except ValueError as error:
        raise Unreadable(f"The message is not JSON: {error}") from None


def inside(value: Any, *path: str) -> Any:
    """Give what is at this path of keys, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"it has no {name}")


_decode = json.JSONDecoder(object_pairs_hook=without_repeats, parse_constant=_no_constant).decode
