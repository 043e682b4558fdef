"""The client trusts the operating system's certificates, or else only those in a file that is named."""

import os
import ssl
import sys
from functools import cache

from xybern.exceptions import ConfigError
from xybern.util import forks


def tls_context() -> ssl.SSLContext:
    bundle = os.environ.get("SSL_CERT_FILE") or os.environ.get("REQUESTS_CA_BUNDLE") or None
    if bundle is None and (sys.platform == "darwin" or sys.platform == "win32"):  # OpenSSL cannot ask these systems.
        with forks.delayed():  # A child must not inherit half an import.
            import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # A handshake holds its lock, so it is not shared.
    return _openssl_context(bundle, ssl.SSLContext)


@cache
def _openssl_context(bundle: str | None, kind: type) -> ssl.SSLContext:
    """`kind` is in the cache's key, because a context stops working once gevent has replaced its class."""
    try:
        return ssl.create_default_context(cafile=bundle)
    except OSError as error:
        raise ConfigError(f"The certificates in {bundle} cannot be loaded: {error}") from None
