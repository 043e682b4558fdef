"""Passing a model's reply on to the program. The two loops are the same, but for their awaits."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterable
from itertools import chain

from xybern.model_calls.exchange import ModelExchange
from xybern.util.steps import adrive, drive

# These send a follow-up request with the given body, and give its reply, or None if that failed.
Resend = Callable[[bytes], Iterable[bytes] | None]
AsyncResend = Callable[[bytes], Awaitable[AsyncIterator[bytes] | None]]


def relay(exchange: ModelExchange, chunks: Iterable[bytes], resend: Resend) -> Generator[bytes, None, None]:
    try:
        while True:
            for chunk in chain(chunks, [None]):
                for item in exchange.feed(chunk):
                    if isinstance(item, bytes):
                        yield item
                    else:
                        drive(exchange.decide(item))
            if (body := drive(exchange.follow_up())) is None or (answer := resend(body)) is None:
                break
            chunks = answer
            exchange.next_round()
        yield from exchange.ending()
    finally:
        exchange.close()


async def arelay(
    exchange: ModelExchange, chunks: AsyncIterator[bytes], resend: AsyncResend
) -> AsyncGenerator[bytes, None]:
    try:
        while True:
            chunk: bytes | None = b""
            while chunk is not None:
                chunk = await anext(chunks, None)
                for item in exchange.feed(chunk):
                    if isinstance(item, bytes):
                        yield item
                    else:
                        await adrive(exchange.decide(item))
            if (body := await adrive(exchange.follow_up())) is None or (answer := await resend(body)) is None:
                break
            chunks = answer
            exchange.next_round()
        for ending in exchange.ending():
            yield ending
    finally:
        exchange.close()
