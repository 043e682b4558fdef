"""This module implements `xybern serve`."""

from collections.abc import Callable
from typing import Any

import click

from xybern import config
from xybern.cli.options import database_options, file_option
from xybern.exceptions import missing_extra


def _networks(context: click.Context, option: click.Parameter, given: str) -> list[str]:
    from ipaddress import ip_network

    try:
        return [str(ip_network(network)) for network in given.replace(",", " ").split()]
    except ValueError as error:
        raise click.BadParameter(f"{error}. Write addresses or networks, such as 10.2.0.0/16.") from None


def _with_variable(name: str, **settings: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    variable = "XYBERN_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, envvar=variable, show_envvar=True, **settings)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8400, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one.")
@database_options
@click.option("--workers", default=1, show_default=True, type=click.IntRange(min=1), help="Processes to serve with.")
@click.option("--public-url", metavar="URL", help="Where people reach it, if that is through a proxy.")
@click.option("--trusted-proxies", default="127.0.0.1", show_default=True, help="Whose X-Forwarded headers to believe.")
@file_option("--tls-cert", help="Serve HTTPS with this certificate chain.")
@file_option("--tls-key", help="Its private key.")
@_with_variable("--oidc-issuer", metavar="URL", help="Let people sign in through this OpenID Connect provider.")
@_with_variable("--oidc-client-id", metavar="ID", help="This server's id there.")
@_with_variable("--oidc-client-secret", metavar="SECRET", help="Its secret, which is best given in the variable.")
@_with_variable("--oidc-groups-claim", metavar="NAME", help="The claim that lists a person's groups, such as `groups`.")
@_with_variable(
    "--notify-internal",
    metavar="NETWORKS",
    default="",
    callback=_networks,
    help="Internal addresses to allow webhooks to.",
)
def serve(db: str | None, signing_key: str | None, workspace: str | None, public_url: str | None, **rest: Any) -> None:
    """Serve the API and the dashboard.

    With no options it serves the embedded workspace, to this machine only. Until the workspace has an admin, it
    prints a link that makes one.
    """
    try:
        from xybern.server import main
    except ModuleNotFoundError as error:
        raise missing_extra("The server", "server", error) from None
    from xybern.server.oidc import OidcClient
    from xybern.workspace.location import Location
    from xybern.workspace.workspace import DEFAULT

    public_url = config.checked({"base_url": public_url}, lambda name: "--public-url").get("base_url")
    location = Location(config.home_folder(), db, signing_key)
    oidc = OidcClient.of(*(rest.pop(f"oidc_{name}") for name in OidcClient._fields))
    main.serve(main.ServerOptions(location, workspace or DEFAULT, public_url=public_url, oidc=oidc, **rest))
