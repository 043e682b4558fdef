"""The gate of a gateway's process."""

import os
from collections.abc import Mapping
from typing import Any

from xybern import config
from xybern.gate.gate import Gate
from xybern.runtime.backends import open_working_backend
from xybern.runtime.gate_factory import bridge_gate
from xybern.runtime.launch import terminal
from xybern.util.text import say, visible


def open_gate(options: Mapping[str, Any], quiet: bool = False, **defaults: Any) -> Gate:
    settings = config.resolve(options, on_refusal="tell", **defaults)
    backend, at_hand = open_working_backend(settings), os.path.abspath(config.CHARTER_FILE)
    gate = bridge_gate(settings, backend, at_hand if os.path.exists(at_hand) else None)
    mode = "enforce" if gate.policy.confirm() else "observe (records everything, refuses nothing)"
    terminal.offer(lambda: settings)
    if not quiet:
        say(visible(f"xybern  mode        {mode}"))
        say(visible(f"xybern  workspace   {backend.description}"))
    return gate
