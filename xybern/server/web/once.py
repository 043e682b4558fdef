"""A form that is sent twice, by a double click or a reload, acts once. Every copy gets the first one's response."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Struct, msgpack
from starlette.concurrency import run_in_threadpool

from xybern.model.admin import Conflict
from xybern.workspace.directory import sent_forms
from xybern.workspace.storage.store import Store

_TRIES, _PAUSE = 300, 0.2  # A copy waits a minute for the first, which another worker may have.


class FormResponse(Struct):
    status: int
    headers: dict[str, str]
    body: bytes
    cookie: str


async def act_once(store: Store, key: bytes, act: Callable[[], Awaitable[FormResponse]]) -> FormResponse:
    while not await run_in_threadpool(sent_forms.claim, store, key):
        if earlier := await earlier_response(store, key):
            return earlier
    return await _act_first(store, key, act)


async def earlier_response(store: Store, key: bytes) -> FormResponse | None:
    """Wait for the response to the first copy. Give None if there was no such copy, or it failed."""
    for _ in range(_TRIES):
        if not await run_in_threadpool(sent_forms.is_claimed, store, key):
            return None
        if earlier := await run_in_threadpool(sent_forms.response_to, store, key):
            return msgpack.decode(earlier, type=FormResponse)
        await asyncio.sleep(_PAUSE)
    raise Conflict("This form was sent before, and has had no answer. Check whether it took effect.")


async def _act_first(store: Store, key: bytes, act: Callable[[], Awaitable[FormResponse]]) -> FormResponse:
    """A form that failed may be sent again."""
    try:
        response = await act()
    except Exception:
        await run_in_threadpool(sent_forms.release, store, key)
        raise
    if response.status < 400:
        await run_in_threadpool(sent_forms.settle, store, key, msgpack.encode(response))
    else:
        await run_in_threadpool(sent_forms.release, store, key)
    return response
