"""The server erases old content and prunes expired state in each workspace, for as long as it runs."""

import asyncio
import logging

from starlette.concurrency import run_in_threadpool

from xybern.server.state import ServerState
from xybern.workspace import pruning
from xybern.workspace.audit import erasure
from xybern.workspace.storage.store import StoreError

_PERIOD = 1.0  # Sweeps are this many seconds apart, and spend at most as long on a workspace.


async def apply(server_state: ServerState) -> None:
    closing = asyncio.ensure_future(server_state.closing.wait())
    failing: set[str] = set()
    while not closing.done():
        await run_in_threadpool(_sweep_all, server_state, failing)
        await asyncio.wait([closing], timeout=_PERIOD)


def _sweep_all(server_state: ServerState, failing: set[str]) -> None:
    """One workspace's fault must not hold up the others', and is logged once."""
    try:
        with server_state.store.reading() as sql:
            names = {*erasure.due(sql), *pruning.due(sql)}
    except StoreError:  # Requests meet the outage too, and report it.
        return
    for name in names:
        try:
            workspace = server_state.tenant(name).workspace
            erasure.expire(workspace, _PERIOD)
            pruning.prune(workspace, _PERIOD)
            failing.discard(name)
        except Exception as error:
            if name not in failing:
                logging.getLogger("xybern.server").error("What has expired in %s was not removed: %s", name, error)
            failing.add(name)
