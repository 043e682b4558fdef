"""This module implements `xybern login` and `logout`."""

import os
import socket
import sys
import time
from contextlib import suppress

import click

from xybern import config
from xybern.cli.printing import echo, local_time
from xybern.client.http.transport import Outage, Transport
from xybern.config import Settings, logins
from xybern.exceptions import ConfigError, XybernError
from xybern.model.access import ROLES, Role, Unauthenticated, includes
from xybern.model.record import to_json
from xybern.protocol.wire import DeviceAnswer, DeviceCode, DevicePoll, DeviceRequest, Identity
from xybern.runtime import backends

_TIMEOUT = 15.0
_BRIEF = 5.0


@click.command()
@click.option("--url", envvar="XYBERN_BASE_URL", help="The server's address. Asked for if none is known.")
@click.option("--api-key", help="Use this key instead of a browser. Give - to type or pipe it.")
@click.option(
    "--role",
    type=click.Choice(ROLES, case_sensitive=False),
    default="agent",
    help="approver or admin adds a short-lived key for your own commands. Programs never use it.",
)
def login(url: str | None, api_key: str | None, role: Role) -> None:
    """Connect this machine to a workspace on a server.

    From then on programs and commands use it. What the embedded workspace holds stays on this machine.
    """
    home = config.home_folder()
    api_key = click.prompt("API key", hide_input=True, err=True) if api_key == "-" else api_key
    given = config.checked({"base_url": url or _known_url(home), "api_key": api_key}, _as_option)
    url, cli_key, expires = given["base_url"], None, None
    if api_key is None:
        answer = _confirmed_in_a_browser(url, role)
        given |= config.checked({"api_key": answer.api_key}, lambda name: "the server's key")
        if answer.cli_key and (expires := _identify(url, answer.cli_key).key.expires):
            cli_key = logins.CliKey(answer.cli_key, expires.timestamp())
    identity = _identify(url, given["api_key"])
    if api_key is not None and not includes(identity.key.role, role):
        raise ConfigError(f"That key has the role {identity.key.role}. For --role {role}, log in with a browser.")

    if not _enforces(Settings(home, "", **given)):
        _keep_enforcing(home)
    logins.save(home, logins.Login(url, given["api_key"], identity.workspace, minted=api_key is None), cli_key)
    echo(f"Logged in to {identity.workspace} at {url}.")
    if expires:
        echo(f"Your commands have the role {role} until {local_time(expires)}. Programs have the role agent.")
    if identity.key.role != "agent":
        echo(f"Programs on this machine will hold an {identity.key.role} key. An agent key is safer.", err=True)


@click.command()
def logout() -> None:
    """Forget this machine's login, and go back to the embedded workspace.

    Keys from a browser's login are revoked. A key that you pasted is not.
    """
    home = config.home_folder()
    if not os.path.exists(os.path.join(home, logins.LOGIN_FILE)):
        echo("This machine is not logged in.")
        return
    _keep_enforcing(home)
    revoked = _revoke_minted(home)
    logins.forget(home)
    echo("Logged out. " + ("The key is revoked." if revoked else "The key itself works until an admin revokes it."))


def _revoke_minted(home: str) -> bool:
    with suppress(XybernError):  # Logging out must work without the server, and with a damaged file.
        saved, cli_key = logins.saved(home), logins.saved_cli_key(home)
        if saved is not None and saved.minted:
            url, deadline = config.saved_login(home)["base_url"], time.monotonic() + _BRIEF
            for key in (*([cli_key.key] if cli_key else []), saved.api_key):
                with suppress(Unauthenticated):  # It has expired, or is revoked already.
                    Transport(url, key).request("DELETE", "/me", b"", type(None), deadline)
            return True
    return False


def _as_option(name: str) -> str:
    return "--url" if name == "base_url" else "--api-key"


def _known_url(home: str) -> str:
    with suppress(ConfigError):
        if known := logins.saved(home):
            return known.base_url
    try:
        return str(click.prompt("The server's URL", err=True))
    except click.Abort:
        raise ConfigError("No server is known. Give its address with --url.") from None


def _identify(url: str, key: str) -> Identity:
    return Transport(url, key).get("/me", {}, Identity, time.monotonic() + _TIMEOUT)


def _confirmed_in_a_browser(url: str, role: Role) -> DeviceAnswer:
    transport, request = Transport(url), to_json(DeviceRequest(socket.gethostname(), role))
    code = transport.request("POST", "/auth/device/start", request, DeviceCode, time.monotonic() + _TIMEOUT)
    echo(f"Open {code.verification_url} and enter the code {code.user_code}")
    if sys.stdout.isatty() and code.verification_url.startswith(url + "/"):
        click.launch(code.verification_url)
    poll, deadline = to_json(DevicePoll(code.device_code)), time.monotonic() + code.expires_in
    while time.monotonic() < deadline:
        time.sleep(code.interval)
        with suppress(Outage):
            answer = transport.request("POST", "/auth/device/poll", poll, DeviceAnswer, time.monotonic() + _TIMEOUT)
            if answer.status == "approved" and answer.api_key:
                return answer
            if answer.status != "pending":
                raise Unauthenticated("The login was denied" if answer.status == "denied" else "The code has expired")
    raise Unauthenticated("The code has expired")


def _keep_enforcing(home: str) -> None:
    """The workspace that is being left may be what makes this machine enforce."""
    try:
        was_enforcing = _enforces(Settings(home, "", **config.saved_login(home)))
    except XybernError:
        was_enforcing = True  # The mode cannot be known.
    if was_enforcing and not config.machine_enforces(home):
        config.set_machine_mode(home, "enforce")
        echo("This machine goes on enforcing. `xybern enforce off` stops that.", err=True)


def _enforces(settings: Settings) -> bool:
    """Say whether this workspace does, as far as can be found out. Its waiting records are delivered on the way."""
    if settings.base_url is None:
        return not config.surely_observes(settings) and backends.open_admin_api(settings).status().mode == "enforce"
    return backends.caught_up(settings).state_cache.last_mode == "enforce"
