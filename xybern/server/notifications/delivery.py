"""Every server works through the queue, and each message is claimed by one of them at a time."""

import asyncio
import logging
import random

from xybern.model.admin import Escalation, NotFound
from xybern.server.notifications import messages, outbound
from xybern.server.notifications.messages import Message
from xybern.server.state import ServerState
from xybern.workspace.state import escalations, webhook_queue
from xybern.workspace.state.webhook_queue import Destination, Failure, Notice
from xybern.workspace.storage.store import now_micros, to_datetime
from xybern.workspace.workspace import Workspace

_POLL_EVERY = 0.25  # This is in seconds.
_AFTER_A_FAULT = 5.0
_CLAIM_LASTS = 4 * outbound.TIMEOUT  # After this, its server is taken to have died.
_SHUTDOWN_WAIT = 2.0  # Attempts that are under way get this long at shutdown.
_LONGEST_WAIT = 3600.0

_log = logging.getLogger("xybern.server")


async def run(server_state: ServerState) -> None:
    """Each destination has a task of its own, so that a slow one holds up no other."""
    tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
    closing = asyncio.ensure_future(server_state.closing.wait())
    while not closing.done():
        tasks, pause = {place: task for place, task in tasks.items() if not task.done()}, _POLL_EVERY
        try:
            for place in set(await asyncio.to_thread(_due, server_state)) - tasks.keys():
                tasks[place] = asyncio.create_task(_drain(server_state, *place))
        except Exception as error:
            _log.error("The queue of notifications could not be read: %s", error)
            pause = _AFTER_A_FAULT
        await asyncio.wait([closing], timeout=pause)
    if tasks:
        for unfinished in (await asyncio.wait(tasks.values(), timeout=_SHUTDOWN_WAIT))[1]:
            unfinished.cancel()


async def try_out(server_state: ServerState, workspace: Workspace, destination: Destination) -> Failure | None:
    """Send a test message now."""
    failure = await _send(
        server_state, destination, messages.trial(workspace.name, _dashboard(server_state, destination))
    )
    await asyncio.to_thread(_conclude, workspace, destination, None, failure)
    return failure


async def _drain(server_state: ServerState, name: str, id: str) -> None:
    try:
        workspace = (await asyncio.to_thread(server_state.tenant, name)).workspace
        while not server_state.closing.is_set() and (
            job := await asyncio.to_thread(_next, server_state, workspace, id)
        ):
            notice, destination, message = job
            failure = await _send(server_state, destination, message)
            await asyncio.to_thread(_conclude, workspace, destination, notice, failure)
    except Exception as error:
        _log.error("A notification could not be sent, and will be tried again: %r", error)
        await asyncio.sleep(_AFTER_A_FAULT)


async def _send(server_state: ServerState, destination: Destination, message: Message) -> Failure | None:
    return await outbound.post(
        destination.address.url, *message.request(destination), server_state.notify_internal, destination.kind
    )


def _due(server_state: ServerState) -> list[tuple[str, str]]:
    with server_state.store.reading() as sql:
        return webhook_queue.destinations_due(sql, now_micros())


def _next(server_state: ServerState, workspace: Workspace, id: str) -> tuple[Notice, Destination, Message] | None:
    """The queue is written outside the workspace's own lock, which decisions need."""
    while True:
        with server_state.store.writing(None) as sql:
            notice = webhook_queue.claim(sql, workspace.id, id, now_micros(), _CLAIM_LASTS)
        if notice is None:
            return None
        with workspace.reading() as tx:
            held = escalations.find(tx, notice.escalation)
            try:
                destination = webhook_queue.find(tx, id)
            except NotFound:
                return None
        groups = destination.address.groups
        if _is_news(notice, held) and not (groups and held.requirement.groups.isdisjoint(groups)):
            write = messages.of_escalation if notice.event == "opened" else messages.of_answer
            return notice, destination, write(held, workspace.name, _dashboard(server_state, destination))
        with server_state.store.writing(None) as sql:  # Nobody needs to hear of it any more.
            webhook_queue.finish(sql, notice)


def _is_news(notice: Notice, held: Escalation) -> bool:
    if notice.event == "opened":
        return held.status == "pending"
    is_answered = held.status in ("approved", "spent", "rejected")
    return is_answered and (notice.attempts == 1 or held.expires > to_datetime(now_micros()))


def _conclude(workspace: Workspace, destination: Destination, notice: Notice | None, failure: Failure | None) -> None:
    with workspace.store.writing(None) as sql:
        if notice is not None and (failure is None or failure.final):
            webhook_queue.finish(sql, notice)
        elif notice is not None:
            wait = min(3 ** min(notice.attempts - 1, 10), _LONGEST_WAIT) * random.uniform(1, 1.25)
            webhook_queue.postpone(sql, notice, now_micros() + int(wait * 1e6))
        webhook_queue.note_attempt(sql, workspace.id, destination.id, failure, now_micros())


def _dashboard(server_state: ServerState, destination: Destination) -> str:
    return server_state.public_url or destination.address.dashboard
