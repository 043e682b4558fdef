"""The import locks of gevent and eventlet do not work between the program's threads and ours.

Once either is imported, so is all that our threads would otherwise import as they needed it.
"""

from functools import partial
from importlib import import_module

from xybern.util import forks
from xybern.util.import_hooks import when_imported

_SIGNING = (
    "encodings.ascii",
    "cryptography.exceptions",
    "cryptography.hazmat.backends.openssl.backend",
    "cryptography.hazmat.primitives.asymmetric.ed25519",
)
_SENDING = ("xybern.client.http.connection", "urllib.request")
_LOOKING_UP = {"gevent": ("gevent.resolver.thread", "gevent.threadpool"), "eventlet": ()}


def prepare(has_server: bool) -> None:
    for library, looking_up in _LOOKING_UP.items():
        when_imported(library, partial(_import_all, (*_SIGNING, *_SENDING, *looking_up) if has_server else _SIGNING))


def _import_all(names: tuple[str, ...], library: object) -> None:
    with forks.delayed():
        for name in names:
            import_module(name)
