"""A governed call by its arguments, by what the Charter asks of it, and by how many threads or tasks make it."""

import asyncio
import inspect
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from pydoc_data.topics import topics

import xybern
from benchmarks.harness import CHARTER, scratch, table
from xybern.runtime import connection

CALLS = 20_000
SHARED_STATE = """\
  - {action: send, when: {session.did: {has: download}}, then: block}
budgets:
  - {action: pay, sum: args.amount, max: 1000000000, per: agent, window: 1h}
"""
ORDINARY = {
    "an address": {"ip": "203.0.113.7"},
    "a URL": {"url": "https://example.com/orders?page=2"},
    "a file's path": {"path": os.__file__},
    "a command": {"command": "git log --oneline -5 && ls src/"},
    "a query with a credential": {"dsn": "postgres://app:hunter2@db/shop", "query": "SELECT * FROM orders"},
    "an email": {"to": ["a@example.com", "b@example.com"], "subject": "Résumé", "body": topics["pass"]},
}


def repeated(text: str, size: int) -> str:
    return (text * (size // len(text) + 1))[: size * 9 // 10]  # escaping takes up the rest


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
        with open(environment["XYBERN_CHARTER"], "w") as charter:
            charter.write(CHARTER + SHARED_STATE)
        xybern.auto.connect(mode="enforce")
        tool = xybern.protected("store")(lambda **arguments: None)
        by_kind = [[kind, f"{best(partial(tool, **given), 500):.0f}"] for kind, given in ORDINARY.items()]
        for kind, action in ("a rule on history", "send"), ("a budget", "pay"):
            by_kind.append([kind, f"{best(partial(xybern.protected(action)(lambda amount: None), 5), 500):.0f}"])
        table("A @protected call (µs of CPU)", ["with", "µs"], by_kind)

        by_size, manual, source = [], "".join(topics.values()), inspect.getsource(threading) + inspect.getsource(os)
        for size in (100, 10_000, 1_000_000):
            values = repeated(manual, size), repeated(source, size), rows(size)
            times = [best(partial(tool, value=value), max(2, 100_000 // size)) for value in values]
            by_size.append([f"{size:,} bytes", *(f"{figure:,.0f}" for figure in times)])
        table("The same, by the size of its argument", ["size", "prose", "source code", "rows"], by_size)

        def call() -> object:
            return xybern.authorize("block_ip", {"ip": "203.0.113.7"})

        at_once = [[count, in_threads(call, count), asyncio.run(in_tasks(count))] for count in (1, 4, 16, 64)]
        table("Decisions a second, background work included", ["at once", "threads", "tasks"], at_once)
        connection.gate().flusher.stop()  # before its folder goes


if __name__ == "__main__":
    main()
