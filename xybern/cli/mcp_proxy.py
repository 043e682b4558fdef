"""This module implements `xybern mcp-proxy`."""

import os
import re
import sys
from collections.abc import Sequence
from urllib.parse import urlsplit

import click

from xybern import config
from xybern.cli.options import complete_path, file_option, mode_option
from xybern.exceptions import ConfigError, missing_extra
from xybern.model.record import sha256
from xybern.values.masking import mask_text

_WAIT = 50.0  # Many clients give up after a minute, and the model would never learn why.
# These words of a command say how a server is started, and not which one.
_LAUNCHING = re.compile(
    r"(?i)-.*|.*=.*|(?-i:[A-Z_]+_[A-Z_]+)|(python[\d.]*|py|node|npx|npm|pnpm|yarn|dlx|bunx?|deno|tsx|uvx?|pipx|poetry|env|java"
    r"|dotnet|docker|podman|cmd|run|exec|tool|sh|bash)(\.exe|\.cmd)?"
)
_SAYS_NOTHING = ("index", "main", "__main__", "server", "cli", "dist", "build", "src", "bin", ".", "..", "")


@click.command("mcp-proxy", context_settings={"allow_interspersed_args": False})
@click.option("--url", metavar="URL", help="A server on streamable HTTP, in place of COMMAND.")
@click.option("--header", "headers", metavar="'NAME: VALUE'", multiple=True, help="Add this to each request to URL.")
@click.option("--port", type=click.IntRange(0, 65535), help="Serve URL to clients on HTTP here, and not on stdio.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on, with --port.")
@click.option("--agent", metavar="NAME", help="Who calls the tools. By default, the server's name.")
@click.option(
    "--server", metavar="NAME", help="Its name in rules, and for its tools' pins. By default from COMMAND or URL."
)
@mode_option
@file_option("--charter", help="The rules. By default those applied to the workspace.")
@click.option("--wait", "escalation_wait", metavar="SECONDS", help=f"How long a held call waits [{_WAIT:g}].")
@click.argument("command", nargs=-1, type=click.UNPROCESSED, shell_complete=complete_path)
def mcp_proxy(
    command: tuple[str, ...],
    url: str | None,
    headers: tuple[str, ...],
    port: int | None,
    host: str,
    server: str | None,
    **options: str | None,
) -> None:
    """Govern an MCP server, for a client in any language.

    \b
    Give your client this command in place of the server's:
      xybern mcp-proxy -- npx -y @modelcontextprotocol/server-filesystem ~/work
      xybern mcp-proxy --url https://tools.corp.example/mcp
    """
    if bool(command) == bool(url):
        raise click.UsageError("Give either a COMMAND after --, or --url.")
    if command and (headers or port is not None):
        raise click.UsageError("--header and --port go with --url.")
    from xybern.bridges.mcp.channel import Proxy
    from xybern.bridges.mcp.child import Child
    from xybern.bridges.mcp.stdio import StdioClient
    from xybern.runtime.backends import open_working_backend
    from xybern.runtime.gate_factory import bridge_gate

    server = server or (_address_of(url) if url else _name_of(command))
    settings = config.resolve(options, agent=server, escalation_wait=_WAIT)
    proxy = Proxy(bridge_gate(settings, open_working_backend(settings)), server, _whereabouts(command, url, headers))
    proxy.gate.policy.confirm()  # The mode also decides what happens to messages that are not calls.
    if url is None:
        sys.exit(StdioClient(proxy, Child(command)).serve())

    try:
        from xybern.bridges.mcp import http, remote, streamable
    except ModuleNotFoundError as error:
        raise missing_extra("--url", "mcp", error) from None
    endpoint = streamable.Upstream(url, dict(map(_header, headers)))
    if port is None:
        sys.exit(StdioClient(proxy, remote.Remote(endpoint)).serve())
    http.serve(http.App(proxy, endpoint), host, port)


def _whereabouts(command: Sequence[str], url: str | None, headers: Sequence[str]) -> dict[str, object]:
    """A path or a header may hold a key, so the approver is shown only a digest that tells servers apart."""
    if url is None:
        return {"command": list(command), "started in": os.getcwd()}
    return {"address": _address_of(url), "endpoint": sha256(repr((url, sorted(headers))).encode())[:12]}


def _name_of(command: Sequence[str]) -> str:
    """Name the package, script or program without its version, so that an upgrade meets the same pins."""
    word = next((word for word in command if not _LAUNCHING.fullmatch(os.path.basename(word))), command[0])
    parts = [re.split(r"(?<=.)[@:]|\.(?:py|[cm]?[jt]s|jar|exe)$", part)[0] for part in re.split(r"[/\\]", word)]
    return mask_text(next((part for part in reversed(parts) if part not in _SAYS_NOTHING), parts[-1]))[:100]


def _address_of(url: str) -> str:
    """Give the URL without its path and query, which may hold a key."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname + (f":{parts.port}" if parts.port else "")
    except ValueError:
        pass
    raise ConfigError("--url must be an http:// or https:// address")


def _header(line: str) -> tuple[str, str]:
    found = re.fullmatch(r"([\w-]+):[ \t]*([ -~]*)", line, re.ASCII)
    if found is None:
        raise ConfigError("--header must be written 'Name: value', in ASCII")
    return found[1].lower(), found[2].strip()
