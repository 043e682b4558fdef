"""`xybern gateway`."""

import click

from xybern.cli.options import file_option, mode_option
from xybern.exceptions import missing_extra
from xybern.util.text import say, visible

_WAIT = 240.0  # Node gives up on an answer after five minutes, and the model would never learn why.


@click.command()
@click.option(
    "--upstream",
    "upstreams",
    metavar="NAME[=URL]",
    multiple=True,
    required=True,
    help="Forward /NAME/... to this URL. openai, anthropic and gemini need none.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8788, show_default=True, help="The port to listen on.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--agent", metavar="NAME", help="Who calls the tools [gateway].")
@mode_option
@file_option("--charter", help="The rules. By default those applied to the workspace, else ./charter.yaml.")
@click.option("--wait", "escalation_wait", metavar="SECONDS", help=f"How long a held call waits [{_WAIT:g}].")
def gateway(upstreams: tuple[str, ...], port: int, host: str, **options: str | None) -> None:
    """Govern a program in any language, at its calls to a model.

    \b
    Give the program this address in place of its provider's:
      xybern gateway --upstream openai
      OPENAI_BASE_URL=http://127.0.0.1:8788/openai node agent.js
    """
    try:
        from xybern.bridges import http
        from xybern.bridges.gateway.app import Gateway
        from xybern.bridges.gateway.start import open_gate
        from xybern.bridges.gateway.upstreams import named
    except ImportError as error:
        raise missing_extra("xybern gateway", "gateway", error) from None

    urls = named(upstreams)
    gate = open_gate(options, agent="gateway", escalation_wait=_WAIT)
    listener, address = http.listen(host, port)
    for name, url in urls.items():
        say(visible(f"xybern  gateway     {address}/{name} forwards to {url}"))
    http.server(Gateway(gate, urls), ws="wsproto").run([listener])
