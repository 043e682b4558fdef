"""A scratch workspace enforces one Charter, whatever the user's own settings say."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from xybern.config import Settings
from xybern.model.admin import AdminApi
from xybern.runtime.backends import open_admin_api


class Scratch(NamedTuple):
    home: str
    variables: dict[str, str]  # These are for a child process.

    def admin_api(self) -> AdminApi:
        return open_admin_api(Settings(self.home, agent=""))


@contextmanager
def scratch_workspace(charter: str) -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="xybern-", ignore_cleanup_errors=True) as home:
        path = os.path.join(home, "charter.yaml")
        with open(path, "w", encoding="utf-8") as file:
            file.write(charter)
        cleared = {name: "" for name in os.environ if name.startswith("XYBERN_") and name != "XYBERN_AGENT"}
        chosen = {"HOME": home, "MODE": "enforce", "CHARTER": path, "TRACE": "off"}
        yield Scratch(home, cleared | {f"XYBERN_{name}": value for name, value in chosen.items()})
