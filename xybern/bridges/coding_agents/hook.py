"""This is one run of `xybern hook HOST`, from its input to its exit.

Most imports are inside functions, where a broken one is caught like any other failure.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from xybern.bridges.coding_agents import events
from xybern.bridges.coding_agents.hosts import CURSOR, HOSTS
from xybern.bridges.coding_agents.reply import HookReply
from xybern.bridges.strict_json import MAX_MESSAGE
from xybern.exceptions import PolicyBlocked, PolicyEscalated, XybernError

if TYPE_CHECKING:
    from xybern.config import Settings
    from xybern.runtime.backends import Backend

DEADLINE = 50.0  # This many seconds is within the shortest timeout that a host sets by itself.
_MARGIN = 5.0  # This lies between the end of a hold and the deadline.
_BACKLOG = 32  # An embedded workspace may be this many journal segments behind. Its readers catch up.


def run(host: str, deadline: float = DEADLINE, *, home: str | None = None) -> NoReturn:
    reply = HookReply(HOSTS[host], deadline)
    try:
        _govern(reply, home, max(deadline - _MARGIN, deadline / 2))
    except PolicyEscalated as held:
        reply.refuse(f"{held}. Ask the user to approve it, then make the same call again.")
    except PolicyBlocked as refusal:
        reply.refuse(str(refusal))
    except BaseException as error:
        reply.fail(str(error) if isinstance(error, XybernError) else f"{type(error).__name__}: {error}")
    reply.accept()


def _govern(reply: HookReply, home: str | None, longest_hold: float) -> None:
    try:
        settings, backend = _choose_workspace(reply, home, longest_hold)
    finally:
        fields = events.fields_of(_whole_input())  # A host that cannot write its input would run the tool anyway.
        reply.event = fields.get("hook_event_name")  # Even a failure is answered as this event and host need.
        if is_borrowed := reply.host is not CURSOR and "cursor_version" in fields:
            reply.host = CURSOR  # Cursor runs Claude Code's hooks too.
    if is_borrowed and _cursor_has_its_own():
        return
    try:
        reply.replacement = _handle(reply, fields, settings, backend)
    finally:
        _see_to_delivery(backend, reply.enforcing)


def _choose_workspace(reply: HookReply, home: str | None, longest_hold: float) -> tuple[Settings, Backend]:
    """The workspace in the command comes first. The environment counts only where it alone would enforce."""
    from xybern.bridges.coding_agents import variables

    given, longest_hold = variables.current(), min(longest_hold, variables.longest_wait())
    own = variables.installed(home, reply.host.name) if home else given
    variables.use(own)
    opened = _open_workspace(reply, longest_hold)
    if reply.enforcing or own | given == own:
        return opened
    variables.use(own | given)
    reply.enforcing = True
    stricter = _open_workspace(reply, longest_hold)
    if reply.enforcing:
        return stricter
    variables.use(own)
    return opened


def _open_workspace(reply: HookReply, longest_hold: float) -> tuple[Settings, Backend]:
    """Tell `reply` as early as possible that we only observe, so that a later failure changes nothing."""
    from msgspec.structs import replace

    from xybern import config
    from xybern.runtime.backends import open_working_backend

    settings = config.resolve({}, agent=reply.host.name, escalation_wait=longest_hold)
    settings = replace(settings, escalation_wait=min(settings.escalation_wait, longest_hold))
    reply.enforcing = not config.surely_observes(settings)
    backend = open_working_backend(settings)
    backend.close()  # We would not live to hear from its background connection.
    if settings.mode is None:
        backend.decision_point.sync()
    reply.enforcing = config.enforces(settings, backend.decision_point.state().mode)
    return settings, backend


def _whole_input() -> bytes:
    data = sys.stdin.buffer.read(MAX_MESSAGE + 1)
    while len(data) > MAX_MESSAGE and sys.stdin.buffer.read(1 << 20):
        pass
    return data


def _cursor_has_its_own() -> bool:
    from pathlib import Path

    from xybern.bridges.coding_agents import install

    files = install.settings_file(CURSOR, project=False), *map(Path, CURSOR.managed_paths)
    return any(map(install.is_installed, files))


def _handle(reply: HookReply, fields: dict[str, Any], settings: Settings, backend: Backend) -> dict[str, object] | None:
    event = events.read_event(reply.host, fields)
    if isinstance(event, events.ToolEnd):
        from xybern.bridges.coding_agents.finishing import finish

        return finish(reply.host, event, settings, backend)
    if isinstance(event, events.SessionStart):
        from xybern.bridges.coding_agents.finishing import prepare

        prepare(reply.host, event, settings, backend)
    elif isinstance(event, events.Prompt):
        from xybern.bridges.coding_agents.conversation import Conversation

        conversation = Conversation(settings.home, event.origin.conversation)
        if event.text is None or conversation.was_scheduled(event.text):
            conversation.resume(event.origin.turn)
        else:
            conversation.begin(event.origin.turn, event.text)
    elif event is not None:
        from xybern.bridges.coding_agents.judging import judge
        from xybern.runtime.gate_factory import bridge_gate

        gate = bridge_gate(settings, backend)
        reply.enforcing = gate.policy.enforcing
        if event.origin.sub_agent and reply.enforcing and settings.base_url:  # Its hand-off may be in the journal.
            with suppress(XybernError):
                backend.decision_point.catch_up()
        judge(gate, reply.host, event)
    return None


def _see_to_delivery(backend: Backend, enforcing: bool) -> None:
    """Our records are safe in the journal. A process that the host does not wait for takes them further.

    It also fetches a server's Charter, which a hook that is pinned to observe does not wait for.
    """
    try:
        backend.journal.rotate()
        waiting = len(backend.journal.segments())
        if (waiting or not enforcing) if backend.settings.base_url else waiting >= _BACKLOG:
            from subprocess import DEVNULL, Popen

            command = [sys.executable, "-P", "-m", "xybern", "hook", "deliver"]
            environment = os.environ | {"XYBERN_HOME": backend.settings.home}  # We have changed folder.
            Popen(command, env=environment, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
    except OSError:
        pass  # The next hook tries again, and the verdict stands.
