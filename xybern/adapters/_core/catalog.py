"""The frameworks that have adapters, and which of them are installed."""

from collections.abc import Sequence
from functools import cache

from xybern.adapters._core import distributions
from xybern.adapters._core.contract import Framework
from xybern.exceptions import ConfigError
from xybern.util.text import suggestion

_ENTRY_POINTS = "xybern.adapters"
_HOSTED = "tools that the model's provider runs"
_REMOTE = "the tools of remote agents"


def _ours(name: str, package: str = "", distributions: Sequence[str] = (), **more: Sequence[str]) -> Framework:
    """Our adapter is named after its framework, and so by default are the package and the distribution."""
    module = name.replace("-", "_")
    lists = {field: tuple(values) for field, values in more.items()}
    return Framework(name, package or module, tuple(distributions or [name]), f"xybern.adapters.{module}", **lists)


_BUILT_IN = (
    _ours(
        "langchain",
        package="langchain_core",
        distributions=["langchain-core"],
        out_of_reach=[_HOSTED],
        goes_with=["langgraph"],
    ),
    _ours("langgraph", goes_with=["langchain"]),
    _ours("crewai", out_of_reach=[_HOSTED, "what remote A2A agents do"]),
    _ours("openai-agents", package="agents", out_of_reach=[_HOSTED]),
    _ours(
        "autogen",
        package="autogen_core",
        distributions=["autogen-core"],
        out_of_reach=[_HOSTED, "the built-in actions of the web and file surfer agents"],
        companions=["autogen_agentchat"],
    ),
    _ours("semantic-kernel", out_of_reach=[_HOSTED]),
    _ours(
        "llamaindex",
        package="llama_index.core",
        distributions=["llama-index-core"],
        out_of_reach=[_HOSTED, "functions that a CodeActAgent's code calls"],
    ),
    _ours("mcp", out_of_reach=["MCP resources and prompts"], goes_with=["fastmcp"]),
    _ours(
        "fastmcp",
        distributions=["fastmcp", "fastmcp-slim"],
        out_of_reach=["the results of FastMCP's background tasks"],
        goes_with=["mcp"],
        companions=["fastmcp_tasks"],
    ),
    _ours("pydantic-ai", distributions=["pydantic-ai-slim"], out_of_reach=[_HOSTED]),
    _ours("google-adk", package="google.adk", out_of_reach=[_HOSTED, _REMOTE]),
    _ours("agent-framework", distributions=["agent-framework-core"], out_of_reach=[_HOSTED, _REMOTE]),
    _ours("smolagents", out_of_reach=["remote executors", "what generated code does without a tool"]),
    _ours("strands", distributions=["strands-agents"], out_of_reach=[_HOSTED, _REMOTE]),
    _ours("agno", out_of_reach=[_HOSTED, _REMOTE]),
    _ours("ag2", out_of_reach=[_HOSTED, "hand-offs from other processes"]),
    _ours("celery", out_of_reach=["Celery workers that are not connected"]),
    _ours("fastapi", distributions=["fastapi", "fastapi-slim"]),
    _ours("claude-agent-sdk", out_of_reach=["Claude sessions that were opened before connect()"], goes_with=["mcp"]),
    _ours("dspy"),
    _ours("haystack", distributions=["haystack-ai"], out_of_reach=[_HOSTED]),
    _ours("a2a", distributions=["a2a-sdk"], out_of_reach=["A2A agents that are not connected"]),
    _ours("temporal", package="temporalio", distributions=["temporalio"], out_of_reach=["activities that are no tool"]),
    _ours("xyodha"),
    _ours("xyberos"),
)


@cache
def frameworks() -> tuple[Framework, ...]:
    found = list(_BUILT_IN)
    for point in distributions.entry_points(_ENTRY_POINTS):
        try:
            framework = point.load()
            if not isinstance(framework, Framework):
                raise TypeError("it is not a xybern.adapters.Framework")
        except Exception as error:
            raise ConfigError(f"The adapter {point.name} ({point.value}) cannot be loaded: {error}") from error
        found.append(framework)
    return tuple(found)


def installed() -> list[tuple[Framework, str]]:
    """This gives each with its version."""
    found = ((framework, distributions.find(framework.distributions)) for framework in frameworks())
    return [(framework, distribution.version) for framework, distribution in found if distribution]


def selected(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """The `frameworks` option, checked and spelled as the catalog spells it."""
    if names is None:
        return None
    known = {framework.name: framework.goes_with for framework in frameworks()} | {"models": ()}
    chosen: list[str] = []
    for given in names:
        name = given.lower().replace("_", "-")
        if name not in known:
            hint = suggestion(name, known) or f" There are: {', '.join(known)}."
            raise ConfigError(f"Unknown in the option frameworks: {given}.{hint}")
        chosen += [name, *known[name]]
    return tuple(chosen)
