"""An MCP server over stdio, for frameworks' own MCP clients. Each body leaves a file in the folder that it is given."""

import sys
from pathlib import Path

from mcp.server.fastmcp import FastMCP

server = FastMCP("soc", log_level="ERROR")


@server.tool()
def block_ip(ip: str, minutes: int = 5) -> str:
    """Block an address at the firewall."""
    Path(sys.argv[1], "block_ip.ran").touch()
    return f"blocked {ip}"


@server.tool()
def export_logs(destination: str) -> str:
    """Copy the logs to a destination."""
    Path(sys.argv[1], "export_logs.ran").touch()
    return "exported"


if __name__ == "__main__":
    server.run()
