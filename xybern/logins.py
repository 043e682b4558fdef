"""The saved login. The key for a person's own commands has a file of its own, which `connect()` never opens."""

import os
from contextlib import suppress
from typing import TypeVar

import msgspec

from xybern.exceptions import ConfigError
from xybern.model.files import private_folder, write_private

T = TypeVar("T")

LOGIN_FILE = "credentials.json"
_CLI_FILE = "cli-key.json"


class Login(msgspec.Struct, frozen=True):
    base_url: str
    api_key: str
    workspace: str | None = None
    minted: bool = False  # for this machine alone, whereas a pasted key may be in use elsewhere


class CliKey(msgspec.Struct, frozen=True):
    key: str
    expires: float


def saved(home: str) -> Login | None:
    return _read(os.path.join(home, LOGIN_FILE), Login)


def saved_cli_key(home: str) -> CliKey | None:
    return _read(os.path.join(home, _CLI_FILE), CliKey)


def save(home: str, login: Login, cli_key: CliKey | None) -> None:
    _remove(home, _CLI_FILE)  # first, so that it is never beside another server's address
    for name, value in ((LOGIN_FILE, login), (_CLI_FILE, cli_key)):
        if value is not None:
            write_private(os.path.join(private_folder(home), name), msgspec.json.format(msgspec.json.encode(value)))


def forget(home: str) -> None:
    _remove(home, _CLI_FILE)
    _remove(home, LOGIN_FILE)


def _remove(home: str, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(home, name))


def _read(path: str, kind: type[T]) -> T | None:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read: {error}. Run `xybern login` again, or `xybern logout`.") from None
