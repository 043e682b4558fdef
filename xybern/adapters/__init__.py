"""Each framework has one adapter here. An adapter translates, and never decides.

This module has what an adapter declares. `toolkit` has the rest of the API, which `connect()` does not load.
"""

from xybern.adapters._core.contract import Adapter, Discovery, Found, Framework, Function, Guard, Patch
from xybern.gate.calls import AgentRun, Call, Ending, ToolCall
from xybern.model.agents import Tool

__all__ = [
    "Adapter",
    "AgentRun",
    "Call",
    "Discovery",
    "Ending",
    "Found",
    "Framework",
    "Function",
    "Guard",
    "Patch",
    "Tool",
    "ToolCall",
]
