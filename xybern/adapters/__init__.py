"""One small module for each framework. An adapter translates; it never decides.

The modules that are not named for a framework are shared:

Declaring   contract, catalog, distributions
Attaching   attach, patching, wrappers, canary
Reading     parameters, validators, functions, messages, shapes
Placing     contexts, holdings, folders, addresses
Following   workflows, resuming, actors, bubbling
"""

from xybern.adapters._core.contract import Adapter, Discovery, Found, Framework, Guard, Patch
from xybern.gate.calls import AgentRun, ToolCall
from xybern.model.agents import Tool

__all__ = ["Adapter", "AgentRun", "Discovery", "Found", "Framework", "Guard", "Patch", "Tool", "ToolCall"]
