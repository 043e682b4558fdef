"""Which server a client is talking to."""

from functools import wraps
from typing import Any

from xybern.adapters import Function

_reading: dict[int, Any] = {}  # each running server, by the id of the memory channel that it reads


def noting_streams(run: Function) -> Function:
    @wraps(run)
    async def run_and_note(server: Any, /, read_stream: Any, *args: Any, **kwargs: Any) -> Any:
        channel = id(_channel(read_stream))
        _reading[channel] = server
        try:
            return await run(server, read_stream, *args, **kwargs)
        finally:
            _reading.pop(channel, None)

    return run_and_note


def reading(write_stream: Any) -> Any:
    """The low-level server at the other end, if that is in this process."""
    return _reading.get(id(_channel(write_stream))) if _reading else None


def _channel(stream: Any) -> object:
    return getattr(getattr(stream, "_inner", stream), "_state", stream)
