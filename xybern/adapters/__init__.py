"""One small module for each framework. An adapter translates; it never decides."""

from xybern.adapters.contract import Adapter, Discovery, Found, Framework, Guard, Patch
from xybern.gate.calls import AgentRun, ToolCall
from xybern.model.agents import Tool

__all__ = ["Adapter", "AgentRun", "Discovery", "Found", "Framework", "Guard", "Patch", "Tool", "ToolCall"]
