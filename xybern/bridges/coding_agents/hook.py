"""One run of `xybern hook HOST`, from its input to its exit.

Most imports are inside functions, where a broken one is caught like any other failure.
"""

from __future__ import annotations

import gc
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from xybern.bridges.coding_agents import events
from xybern.bridges.coding_agents.hosts import CURSOR, HOSTS
from xybern.bridges.coding_agents.reply import Reply
from xybern.bridges.strict_json import MAX_MESSAGE
from xybern.exceptions import PolicyBlocked, PolicyEscalated, XybernError

if TYPE_CHECKING:
    from xybern.config import Settings
    from xybern.runtime.backends import Link

DEADLINE = 50.0  # seconds; within the shortest timeout that a host sets by itself
_MARGIN = 5.0  # between the end of a hold and the deadline
_BACKLOG = 32  # journal segments that an embedded workspace may be behind; its readers catch up by themselves


def run(host: str, deadline: float = DEADLINE) -> NoReturn:
    gc.disable()  # importing makes many objects and frees none, and little else happens
    reply = Reply(HOSTS[host], deadline)
    try:
        _govern(reply, max(deadline - _MARGIN, deadline / 2))
    except PolicyEscalated as held:
        reply.refuse(f"{held}. Ask the user to approve it, then make the same call again.")
    except PolicyBlocked as refusal:
        reply.refuse(str(refusal))
    except BaseException as error:
        reply.fail(str(error) if isinstance(error, XybernError) else f"{type(error).__name__}: {error}")
    reply.accept()


def _govern(reply: Reply, longest_hold: float) -> None:
    try:
        settings, link = _open_workspace(reply, longest_hold)
    finally:
        data = _whole_input()  # a host that cannot write its input counts the hook as failed, and goes on
    fields = events.fields_of(data)
    reply.event = fields.get("hook_event_name")
    if reply.host is not CURSOR and "cursor_version" in fields:  # Cursor runs Claude Code's hooks too
        reply.host = CURSOR
        if _cursor_has_its_own():
            return
    try:
        _handle(reply, fields, settings, link)
    finally:
        _see_to_delivery(link, reply.enforcing)


def _open_workspace(reply: Reply, longest_hold: float) -> tuple[Settings, Link]:
    """Tell `reply` as early as possible that we only observe, so that a later failure changes nothing."""
    reply.enforcing = os.environ.get("XYBERN_MODE", "").strip().lower() != "observe"
    from msgspec.structs import replace

    from xybern import config
    from xybern.runtime.backends import open_working_link

    settings = config.resolve({}, agent=reply.host.name, escalation_wait=longest_hold)
    settings = replace(settings, escalation_wait=min(settings.escalation_wait, longest_hold))
    reply.enforcing = not config.surely_observes(settings)
    link = open_working_link(settings)
    link.close()  # its background connection, which we would not live to hear from
    if settings.mode is None:
        link.authority.look()
    reply.enforcing = config.enforces(settings, link.authority.standing().mode)
    return settings, link


def _whole_input() -> bytes:
    data = sys.stdin.buffer.read(MAX_MESSAGE + 1)
    while len(data) > MAX_MESSAGE and sys.stdin.buffer.read(1 << 20):
        pass
    return data


def _cursor_has_its_own() -> bool:
    from xybern.bridges.coding_agents import install

    return install.is_installed(install.settings_file(CURSOR, project=False))


def _handle(reply: Reply, fields: dict[str, Any], settings: Settings, link: Link) -> None:
    event = events.read_event(reply.host, fields)
    if isinstance(event, events.Prompt):
        from xybern.bridges.coding_agents.conversation import Conversation

        Conversation(settings.home, event.origin.conversation).begin(event.origin.turn, event.text)
    elif event is not None:
        from xybern.bridges.coding_agents.judging import judge
        from xybern.runtime.gate_factory import bridge_gate

        gate = bridge_gate(settings, link)
        reply.enforcing = gate.rules.enforcing
        if event.origin.sub_agent and reply.enforcing and settings.base_url:  # its hand-off may be in the journal
            with suppress(XybernError):
                link.authority.catch_up()
        judge(gate, reply.host, event)


def _see_to_delivery(link: Link, enforcing: bool) -> None:
    """Our records are safe in the journal. A process that the host does not wait for takes them further.

    It also fetches a server's Charter, which a hook that is pinned to observe does not wait for.
    """
    try:
        link.journal.rotate()
        waiting = len(link.journal.segments())
        if (waiting or not enforcing) if link.settings.base_url else waiting >= _BACKLOG:
            from subprocess import DEVNULL, Popen

            command = [sys.executable, "-P", "-m", "xybern", "hook", "deliver"]
            environment = os.environ | {"XYBERN_HOME": link.settings.home}  # we have changed folder
            Popen(command, env=environment, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
    except OSError:
        pass  # the next hook tries again, and the verdict stands
