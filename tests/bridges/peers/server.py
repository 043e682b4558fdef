"""A server on the Python SDK, of either generation. With a port it serves streamable HTTP."""

import sys
from pathlib import Path

try:
    from mcp import types
    from mcp.server.mcpserver import Context, MCPServer

    server, options = MCPServer("files", log_level="ERROR"), {"port": int(sys.argv[-1])} if sys.argv[1:] else {}

    @server.tool()
    async def confirm(context: Context) -> str | types.InputRequiredResult:
        """Asks first."""
        if context.input_responses:
            return "confirmed"
        form = types.ElicitRequestFormParams(message="Sure?", requested_schema={"type": "object", "properties": {}})
        return types.InputRequiredResult(input_requests={"sure": types.ElicitRequest(params=form)})

except ImportError:
    from mcp.server.fastmcp import FastMCP

    server, options = FastMCP("files", log_level="ERROR", port=int(sys.argv[-1]) if sys.argv[1:] else 0), {}


@server.tool()
def write_file(path: str, content: str) -> str:
    """Write a file."""
    Path(path).write_text(content)
    return "written"


@server.tool()
def read_text_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


@server.tool()
def create_directory(path: str) -> str:
    """Make a folder."""
    Path(path).mkdir()
    return "made"


server.run("streamable-http" if sys.argv[1:] else "stdio", **options)
