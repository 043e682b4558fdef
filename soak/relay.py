"""A TCP relay between ports on loopback, whose connections can be cut and delayed."""

import asyncio
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle

_LOOPBACK = "127.0.0.1"


class Relay:
    """It takes its upstream ports in turn, as a load balancer does."""

    def __init__(self, upstream: Sequence[int]) -> None:
        self.delay = 0.0  # seconds, for each piece in either direction
        self.loses_answers = False  # the request arrives, and the connection is cut as its answer does
        self.is_down = False  # nothing passes in either direction
        self._upstream = cycle(upstream)
        self._open: set[asyncio.StreamWriter] = set()
        self._loop = asyncio.new_event_loop()
        server = self._loop.run_until_complete(asyncio.start_server(self._join, _LOOPBACK, 0))
        self.port: int = server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def cut(self) -> None:
        for writer in self._open.copy():
            self._loop.call_soon_threadsafe(writer.transport.abort)

    def mend(self) -> None:
        self.delay, self.loses_answers, self.is_down = 0.0, False, False

    async def _join(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        try:
            from_server, to_server = await asyncio.open_connection(_LOOPBACK, next(self._upstream))
        except OSError:
            to_client.transport.abort()
            return
        self._open |= {to_client, to_server}
        await asyncio.gather(self._carry(from_client, to_server, False), self._carry(from_server, to_client, True))
        self._open -= {to_client, to_server}

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, is_answer: bool) -> None:
        with suppress(OSError):
            while (data := await reader.read(1 << 18)) and not (self.is_down or (is_answer and self.loses_answers)):
                if self.delay:
                    await asyncio.sleep(self.delay)
                writer.write(data)
                await writer.drain()
        writer.close()
