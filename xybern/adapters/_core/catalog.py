"""The frameworks that have adapters, and which of them are installed."""

from functools import cache

from xybern.adapters._core import distributions
from xybern.adapters._core.contract import Framework
from xybern.exceptions import ConfigError
from xybern.util.text import suggestion

_ENTRY_POINTS = "xybern.adapters"
_HOSTED = "tools that the model's provider runs"
_REMOTE = "the tools of remote agents"

_BUILT_IN = (
    Framework(
        "langchain", "langchain_core", ("langchain-core",), "xybern.adapters.langchain", (_HOSTED,), ("langgraph",)
    ),
    Framework("langgraph", "langgraph", ("langgraph",), "xybern.adapters.langgraph", (), ("langchain",)),
    Framework("crewai", "crewai", ("crewai",), "xybern.adapters.crewai", (_HOSTED, "what remote A2A agents do")),
    Framework("openai-agents", "agents", ("openai-agents",), "xybern.adapters.openai_agents", (_HOSTED,)),
    Framework(
        "autogen",
        "autogen_core",
        ("autogen-core",),
        "xybern.adapters.autogen",
        (_HOSTED, "the built-in actions of the web and file surfer agents"),
        companions=("autogen_agentchat",),
    ),
    Framework(
        "semantic-kernel", "semantic_kernel", ("semantic-kernel",), "xybern.adapters.semantic_kernel", (_HOSTED,)
    ),
    Framework(
        "llamaindex",
        "llama_index.core",
        ("llama-index-core",),
        "xybern.adapters.llamaindex",
        (_HOSTED, "functions that a CodeActAgent's code calls"),
    ),
    Framework("mcp", "mcp", ("mcp",), "xybern.adapters.mcp", ("MCP resources and prompts",), ("fastmcp",)),
    Framework(
        "fastmcp",
        "fastmcp",
        ("fastmcp", "fastmcp-slim"),
        "xybern.adapters.fastmcp",
        ("the results of FastMCP's background tasks",),
        ("mcp",),
        ("fastmcp_tasks",),
    ),
    Framework(
        "pydantic-ai",
        "pydantic_ai",
        ("pydantic-ai-slim",),
        "xybern.adapters.pydantic_ai",
        (_HOSTED,),
    ),
    Framework("google-adk", "google.adk", ("google-adk",), "xybern.adapters.google_adk", (_HOSTED, _REMOTE)),
    Framework(
        "agent-framework",
        "agent_framework",
        ("agent-framework-core",),
        "xybern.adapters.agent_framework",
        (_HOSTED, _REMOTE),
    ),
    Framework(
        "smolagents",
        "smolagents",
        ("smolagents",),
        "xybern.adapters.smolagents",
        ("remote executors", "what generated code does without a tool"),
    ),
    Framework("strands", "strands", ("strands-agents",), "xybern.adapters.strands", (_HOSTED, _REMOTE)),
    Framework(
        "agno",
        "agno",
        ("agno",),
        "xybern.adapters.agno",
        (_HOSTED, _REMOTE),
    ),
    Framework("ag2", "ag2", ("ag2",), "xybern.adapters.ag2", (_HOSTED, "hand-offs from other processes")),
    Framework("celery", "celery", ("celery",), "xybern.adapters.celery", ("Celery workers that are not connected",)),
    Framework("fastapi", "fastapi", ("fastapi", "fastapi-slim"), "xybern.adapters.fastapi"),
    Framework(
        "claude-agent-sdk",
        "claude_agent_sdk",
        ("claude-agent-sdk",),
        "xybern.adapters.claude_agent_sdk",
        ("Claude sessions that were opened before connect()",),
        ("mcp",),
    ),
    Framework("dspy", "dspy", ("dspy",), "xybern.adapters.dspy"),
    Framework("haystack", "haystack", ("haystack-ai",), "xybern.adapters.haystack", (_HOSTED,)),
    Framework("a2a", "a2a", ("a2a-sdk",), "xybern.adapters.a2a", ("A2A agents that are not connected",)),
    Framework("temporal", "temporalio", ("temporalio",), "xybern.adapters.temporal", ("activities that are no tool",)),
    Framework("xyodha", "xyodha", ("xyodha",), "xybern.adapters.xyodha"),
    Framework("xyberos", "xyberos", ("xyberos",), "xybern.adapters.xyberos"),
)


@cache
def frameworks() -> tuple[Framework, ...]:
    return (*_BUILT_IN, *(_outside(point) for point in distributions.entry_points(_ENTRY_POINTS)))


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


def _outside(point: distributions.EntryPoint) -> Framework:
    try:
        framework = point.load()
        if not isinstance(framework, Framework):
            raise TypeError("it is not a xybern.adapters.Framework")
    except Exception as error:
        raise ConfigError(f"The adapter {point.name} ({point.value}) cannot be loaded: {error}") from error
    return framework
