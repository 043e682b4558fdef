"""A home folder keeps its settings and login in small JSON files, each of which names its format."""

import os
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from xybern.exceptions import ConfigError
from xybern.util.files import private_folder, write_private

T = TypeVar("T")

_VERSION = 1


def read_saved(home: str, name: str, kind: type[T], remedy: str) -> T | None:
    """Give None if there is no such file. One that a person wrote may leave the version out."""
    path = os.path.join(home, name)
    try:
        with open(path, encoding="utf-8-sig") as file:
            fields = msgspec.json.decode(file.read(), type=dict[str, Any])
        if msgspec.convert(fields.pop("version", _VERSION), int, strict=False) != _VERSION:
            raise ConfigError(f"{path} was written by a newer version of Xybern. Upgrade to read it.")
        return msgspec.convert(fields, kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read: {error}. {remedy}") from None


def write_saved(home: str, name: str, fields: Mapping[str, Any]) -> None:
    text = msgspec.json.format(msgspec.json.encode({"version": _VERSION, **fields}))
    write_private(os.path.join(private_folder(home), name), text)
