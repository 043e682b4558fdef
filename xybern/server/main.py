"""This module runs the application on uvicorn."""

import gc
import os
import ssl
import sys
from contextlib import suppress

import msgspec
import uvicorn
from starlette.applications import Starlette

from xybern.config.options import is_loopback
from xybern.exceptions import ConfigError
from xybern.server import app
from xybern.server.oidc import OidcClient
from xybern.server.state import ServerState
from xybern.util.sockets import listen
from xybern.util.text import say, warn
from xybern.workspace.directory import people
from xybern.workspace.location import Location

_FOR_WORKERS = "XYBERN_SERVING"
_BETWEEN_COLLECTIONS = 10_000  # With the default of 700 objects, requests in progress are walked again and again.
_SWITCH_INTERVAL = 0.0002  # A decision waits this long for a busy thread at each system call. The default is 5 ms.


class ServerOptions(msgspec.Struct):
    location: Location
    workspace: str  # Its first admin is invited.
    host: str
    port: int
    workers: int
    public_url: str | None
    tls_cert: str | None
    tls_key: str | None
    trusted_proxies: str
    oidc: OidcClient | None
    notify_internal: list[str]  # Notifications may go to these internal networks.


def serve(options: ServerOptions) -> None:
    _check_tls(options)
    _allow_many_connections()
    listener, address = listen(options.host, options.port)
    listener.set_inheritable(True)
    with listener:
        url = options.public_url or f"{'https' if options.tls_cert else 'http'}://{address}"
        _introduce(options, url)
        if not url.startswith("https") and not is_loopback(options.host):
            warn("Other machines connect only over HTTPS. Give --tls-cert, or run behind a proxy with --public-url.")
        os.environ[_FOR_WORKERS] = msgspec.json.encode(options).decode()
        config = uvicorn.Config(
            f"{__name__}:worker",
            factory=True,
            workers=options.workers,
            ssl_certfile=options.tls_cert,
            ssl_keyfile=options.tls_key,
            forwarded_allow_ips=options.trusted_proxies,
            log_level="warning",
            access_log=False,  # One-time links are in paths.
            server_header=False,
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=10,
        )
        if options.workers == 1:
            with suppress(KeyboardInterrupt):  # It is raised again once the server has stopped in good order.
                uvicorn.Server(config).run([listener])
        else:
            from uvicorn.supervisors import Multiprocess

            Multiprocess(config, sockets=[listener]).run()


def worker() -> Starlette:
    options = msgspec.json.decode(os.environ[_FOR_WORKERS], type=ServerOptions)
    made = app.create(ServerState(options.location, options.public_url, options.oidc, options.notify_internal))
    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.freeze()  # What is loaded by now stays, so collections need not walk it.
    gc.set_threshold(_BETWEEN_COLLECTIONS)
    return made


def _introduce(options: ServerOptions, url: str) -> None:
    store = options.location.open_store()
    try:
        with options.location.open_workspace(store, options.workspace).writing() as tx:
            path = people.invite_first_admin(tx)
    finally:
        store.close()
    where = "the database" if options.location.database else options.location.home
    say(f"xybern  serving {url} from {where}")
    if path is not None:
        say(f"xybern  {options.workspace} has no admin yet. This link makes one, and works once:\n\n  {url}{path}\n")


def _allow_many_connections() -> None:
    """The usual limit is 1,024 files, past which a client is cut off, and takes that for an outage."""
    if sys.platform != "win32":
        import resource

        now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS may claim more than it allows.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(now, min(most, 1 << 16)), most))


def _check_tls(options: ServerOptions) -> None:
    if options.tls_cert is None:
        if options.tls_key is not None:
            raise ConfigError("--tls-key needs --tls-cert")
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(options.tls_cert, options.tls_key)
    except OSError as error:
        raise ConfigError(f"The TLS certificate or its key cannot be loaded: {error}") from None
