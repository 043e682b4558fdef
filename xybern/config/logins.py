"""A login is saved in two files. `connect()` never opens the one with the key for a person's own commands."""

import os
from contextlib import suppress

import msgspec

from xybern.util.config_files import read_saved, write_saved

LOGIN_FILE = "credentials.json"
_CLI_FILE = "cli-key.json"
_REMEDY = "Run `xybern login` again, or `xybern logout`."


class Login(msgspec.Struct, frozen=True):
    base_url: str
    api_key: str
    workspace: str | None = None
    minted: bool = False  # It was made for this machine alone, whereas a pasted key may be in use elsewhere.


class CliKey(msgspec.Struct, frozen=True):
    key: str
    expires: float


def saved(home: str) -> Login | None:
    return read_saved(home, LOGIN_FILE, Login, _REMEDY)


def saved_cli_key(home: str) -> CliKey | None:
    return read_saved(home, _CLI_FILE, CliKey, _REMEDY)


def save(home: str, login: Login, cli_key: CliKey | None) -> None:
    _remove(home, _CLI_FILE)  # This goes first, so that it is never beside another server's address.
    for name, value in ((LOGIN_FILE, login), (_CLI_FILE, cli_key)):
        if value is not None:
            write_saved(home, name, msgspec.structs.asdict(value))


def forget(home: str) -> None:
    _remove(home, _CLI_FILE)
    _remove(home, LOGIN_FILE)


def _remove(home: str, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(home, name))
