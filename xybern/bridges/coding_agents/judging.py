"""This module takes a coding agent's tool call through the gate."""

import os
from contextlib import suppress

from xybern.bridges.coding_agents.conversation import Conversation
from xybern.bridges.coding_agents.events import ToolUse
from xybern.bridges.coding_agents.hosts import HOSTS, Host
from xybern.bridges.coding_agents.results import OpenCall, Results
from xybern.bridges.strict_json import Unreadable
from xybern.gate.calls import ToolCall
from xybern.gate.context import Chain, Origin, Scope, Session, Team
from xybern.gate.conversations import is_followed
from xybern.gate.gate import Gate, InterceptionPoint
from xybern.gate.self_protection.places import Level, Places
from xybern.model.names import agent_key
from xybern.model.request import Hop, Request
from xybern.util.steps import drive
from xybern.values.form import clean_text

_SCHEDULERS = ("CronCreate", "ScheduleWakeup")


def judge(gate: Gate, host: Host, use: ToolUse) -> None:
    """Return if the tool may run, and raise if not."""
    try:
        with suppress(FileNotFoundError):
            os.chdir(use.project)  # `under: .` then means the project.
    except OSError as error:
        raise Unreadable(f"The project's folder cannot be entered: {error.strerror}") from None
    _protect_hooks(gate.policy.protection.places, use)
    origin, point = use.origin, InterceptionPoint(lambda call: call, host.name)
    conversation = Conversation(gate.settings.home, origin.conversation)
    conversation.note_past()
    results = Results(conversation.folder)
    session = Session(clean_text(origin.conversation), Origin.CONVERSATION, origin.user and clean_text(origin.user))

    def admit(call: ToolCall, chain: Chain, hops: tuple[Hop, ...]) -> tuple[Request | None, tuple[Hop, ...]]:
        """Give the request, unless the call is skipped, and the hops that the call's target goes on under."""
        team = Team(None, len(hops))
        call.scope = Scope(call.agent, hops, session, chain, team)
        if is_followed(call.scope, gate.policy) or gate.policy.needs_sync:
            _recall(conversation, results, use, chain, session)
        decided = drive(gate.admit(point, (call,), {})).decided
        if call.target is not None:
            hops = team.hops.get(agent_key(call.target), hops)
            conversation.hand(chain, clean_text(call.target), hops)
        return decided[0].request if decided else None, hops

    if use.name in _SCHEDULERS and isinstance(prompt := use.arguments.get("prompt"), str):
        conversation.schedule(prompt)
    agent = clean_text(origin.sub_agent or gate.settings.agent)
    handed = conversation.handed_to(agent) if origin.sub_agent else None
    chain, hops = handed or (conversation.chain(origin.turn), ())
    if origin.sub_agent and handed is None:  # The host started it without a tool call, as for some skills.
        _, hops = admit(ToolCall("handoff", {}, gate.settings.agent, agent), chain, ())
    if conversation.has_used(agent, use.name):  # The workspace has been told of both.
        gate.registry.assume_registered(agent, host.name, use.name)
    call = ToolCall(use.name, use.arguments, agent, use.target, context=use.context, server=use.server)
    request, _ = admit(call, chain, hops)
    record, step = (request.id, request.step) if request else (None, None)
    needs_charter = gate.policy.has_results or gate.policy.reads_conversation
    opened = OpenCall(clean_text(use.name), record, step, needs_charter, use.target is not None)
    results.open(conversation.key_of(use), opened)


def _recall(conversation: Conversation, results: Results, use: ToolUse, chain: Chain, session: Session) -> None:
    """Give the gate the conversation as if this process had followed all of it."""
    transcript = chain.conversations[session.id] = conversation.transcript()
    results.fill(transcript, use.arguments)
    transcript.note_chain(chain.id)
    transcript.lacks_prompts |= chain.prompt is None
    chain.has_gap = False


def _protect_hooks(places: Places, use: ToolUse) -> None:
    """Protect every host's hooks, since one coding agent can start another."""
    projects = {use.project, use.folder, _repository(use.folder)}
    for host in HOSTS.values():
        for folder in {host.user_folder, *(os.path.join(project, host.folder) for project in projects)}:
            for name in host.files:
                places.protect(os.path.join(folder, name), Level.SETTINGS)
            places.protect(folder, Level.FOLDER)
        for path in (*host.managed_paths, *(os.path.join(top, name) for top in projects for name in host.top_files)):
            places.protect(path, Level.SETTINGS)


def _repository(folder: str) -> str:
    """Give the top of the repository that a folder is in, or else the folder."""
    top = os.path.abspath(folder)
    while not os.path.exists(os.path.join(top, ".git")):
        if top == (top := os.path.dirname(top)):
            return folder
    return top
