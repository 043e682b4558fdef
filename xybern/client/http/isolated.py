"""urllib3's connections are loaded as a copy that the program does not share.

Programs patch, trace, mock and log urllib3 and `http.client`. With a shared copy, our requests would fill their
breadcrumbs and cassettes, and `debuglevel` would print our key. Importing it before gevent has patched `ssl` would even
break the program's own HTTPS.
"""

import datetime
import http.client
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["connection", "exceptions", "ssltransport"]


def _add_package(name: str, folders: list[str]) -> None:
    """Its `__init__` is not run, since that adds warning filters and imports much that a connection does not need."""
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = folders
    sys.modules[name] = module_from_spec(spec)


def _copy_of(module: ModuleType) -> ModuleType:
    assert module.__spec__ is not None and module.__spec__.loader is not None
    copy = module_from_spec(module.__spec__)
    module.__spec__.loader.exec_module(copy)
    return copy


if TYPE_CHECKING:
    from urllib3 import connection, exceptions
    from urllib3.util import ssltransport
else:
    _PACKAGE = "xybern_urllib3"
    [_folder] = find_spec("urllib3").submodule_search_locations
    _add_package(_PACKAGE, [_folder])
    _add_package(f"{_PACKAGE}.http2", [f"{_folder}/http2"])
    # urllib3 would import `response` at its first request, where a fork could cut that in half.
    connection, exceptions, ssltransport, _ = (
        import_module(f"{_PACKAGE}.{name}") for name in ("connection", "exceptions", "util.ssltransport", "response")
    )
    connection.HTTPConnection.__bases__ = (_copy_of(http.client).HTTPConnection,)
    connection.RECENT_DATE = datetime.date.min  # It would warn a program whose tests freeze the clock.
