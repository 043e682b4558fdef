"""These put the gate in front of a function, where a plain `Guard` does not fit."""

from xybern.adapters._core import patching
from xybern.adapters._core.wrappers import (
    guarded_context,
    guarded_lazily,
    guarded_like,
    then_raise_if_ended,
    unless_ended,
    unwrapping,
)
from xybern.gate import active
from xybern.gate.gate import InterceptionPoint
from xybern.gate.instrument.wrappers import guarded
from xybern.gate.permit import Permit
from xybern.gate.replays import WORKFLOW, Workflow
from xybern.util.steps import adrive, in_asyncio
