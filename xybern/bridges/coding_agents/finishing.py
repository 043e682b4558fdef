"""This module deals with a call that has run: it masks the result, keeps it, and records the outcome."""

import os
from contextlib import suppress

from xybern.bridges.coding_agents import outputs
from xybern.bridges.coding_agents.conversation import Conversation
from xybern.bridges.coding_agents.events import SessionStart, ToolEnd
from xybern.bridges.coding_agents.hosts import Host
from xybern.bridges.coding_agents.results import OpenCall, Results
from xybern.config import Settings
from xybern.journal.journal import JournalFull
from xybern.model.captions import without_caption
from xybern.model.record import Finished
from xybern.runtime.backends import Backend
from xybern.values.form import OverLimit, clean_text

_PRINT_FAILURES = os.path.join(os.path.dirname(__file__), "../../adapters/claude_agent_sdk/failures.sh")


def prepare(host: Host, start: SessionStart, settings: Settings, backend: Backend) -> None:
    """Claude Code lets no hook mask a command that fails. Where that matters, its shell prints the status instead."""
    if start.has_past:
        Conversation(settings.home, start.origin.conversation).note_past()
    if host.name == "claude-code" and (script := os.environ.get("CLAUDE_ENV_FILE")):
        from xybern.runtime.gate_factory import bridge_gate

        policy = bridge_gate(settings, backend).policy
        charter = policy.charter if policy.confirm() else None
        if charter and any(charter.result_filter(agent, "Bash") for agent in (settings.agent, host.spawned[1])):
            with open(_PRINT_FAILURES, "rb") as ours, open(script, "ab") as file:
                file.write(b"\n" + ours.read())


def finish(host: Host, end: ToolEnd, settings: Settings, backend: Backend) -> dict[str, object] | None:
    """Give the answer that replaces the result, if it must be replaced."""
    use, (value, failed) = end.use, outputs.output_of(host, end)
    conversation = Conversation(settings.home, use.origin.conversation)
    results = Results(conversation.folder)
    name, call = results.find(conversation.key_of(use)) or (None, OpenCall(clean_text(use.name), None, None, True))
    agent = clean_text(use.origin.sub_agent or settings.agent)
    answer, is_filtered, is_read = None, False, False

    if call.needs_charter and use.target is None:
        from xybern.runtime.gate_factory import bridge_gate

        policy = bridge_gate(settings, backend).policy
        change = policy.charter and policy.charter.result_filter(agent, call.tool)
        if change and (shown := outputs.masked(end, value, change)) is not value:
            answer = outputs.replacement(host, end, shown)
            is_filtered = answer is not None
            answer, value = (answer, shown if is_filtered else value) if policy.enforcing else (None, value)
        is_read = policy.reads_conversation

    if call.record is not None:
        with suppress(JournalFull):  # The masked result matters more than its outcome.
            backend.journal.append(Finished(call.record, "failed" if failed else "ran", is_filtered, agent))
    with suppress(OSError, OverLimit):  # The call then stays open, and so its result is unknown.
        if is_read:
            parts = outputs.parts_of(host, end, value) or [None]
            results.keep(call.tool, call.step, without_caption(use.name, use.arguments), parts, failed)
        elif use.target is None:
            results.lose(call.tool)
        if name is not None:
            results.close(name)
    return answer
