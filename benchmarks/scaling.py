"""A governed call by the size and shape of its arguments, and by the number of threads or tasks that make it."""

import asyncio
import os
import random
import threading
import time
from collections.abc import Callable

import xybern
from benchmarks.harness import scratch, table

CALLS = 20_000
_random = random.Random(7)
_WORDS = ["invoice", "the", "order", "shipped", "to", "warehouse", "on", "Monday", "and/or", "key", "account", "1042"]


def prose(size: int) -> str:
    return " ".join(_random.choices(_WORDS, k=size // 4))[:size]


def rows(size: int) -> list[dict[str, object]]:
    return [{"sku": f"A-{n}", "quantity": n % 9, "price": 4.5} for n in range(max(1, size // 45))]


def best(work: Callable[[], object], calls: int) -> float:
    """Microseconds of the calling thread's CPU."""
    times = []
    for _ in range(5):
        started = time.thread_time()
        for _ in range(calls):
            work()
        times.append((time.thread_time() - started) / calls * 1e6)
    return min(times)


def in_threads(work: Callable[[], object], count: int) -> str:
    threads = [threading.Thread(target=lambda: [work() for _ in range(CALLS // count)]) for _ in range(count)]
    started = time.perf_counter()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return f"{CALLS / (time.perf_counter() - started):,.0f}"


async def in_tasks(count: int) -> str:
    async def work() -> None:
        for _ in range(CALLS // count):
            await xybern.aauthorize("block_ip", {"ip": "203.0.113.7"})
            await asyncio.sleep(0)

    started = time.perf_counter()
    await asyncio.gather(*(work() for _ in range(count)))
    return f"{CALLS / (time.perf_counter() - started):,.0f}"


def main() -> None:
    with scratch() as environment:
        os.environ.update(environment)
        xybern.auto.connect(mode="enforce")
        tool = xybern.protected("store")(lambda value: None)
        by_size = []
        for size in (100, 10_000, 1_000_000):
            values = prose(size), rows(size)
            times = [best(lambda value=value: tool(value), max(2, 100_000 // size)) for value in values]
            by_size.append([f"{size:,} bytes", *(f"{figure:,.0f}" for figure in times)])
        table("A @protected call, by its argument (µs of CPU)", ["size", "text", "rows"], by_size)

        def call() -> object:
            return xybern.authorize("block_ip", {"ip": "203.0.113.7"})

        at_once = [[count, in_threads(call, count), asyncio.run(in_tasks(count))] for count in (1, 4, 16, 64)]
        table("Decisions a second, background work included", ["at once", "threads", "tasks"], at_once)


if __name__ == "__main__":
    main()
