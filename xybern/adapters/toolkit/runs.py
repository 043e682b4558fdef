"""These follow a run: its request, its scope, and the hand-offs in its workflow or its saved state."""

from xybern.adapters._core import actors, transcripts, workflows
from xybern.adapters._core.interrupts import GRAPH_PAUSE, graph_ending
from xybern.adapters._core.messages import last_request, text_of
from xybern.adapters._core.resuming import (
    BOOKMARK,
    Turn,
    bookmark,
    holders_in,
    in_turn,
    left_in_control,
    recall,
    restore,
)
from xybern.adapters._core.workflows import as_agent, as_stage, current
from xybern.gate.context import SCOPE, Chain, Origin, Scope, Session, Team, carried_on, within
from xybern.model.names import agent_key
from xybern.model.request import ChainState, Hop
