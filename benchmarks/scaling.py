"""A governed call by its arguments, by what the Charter asks of it, and by how many threads or tasks make it."""

import asyncio
import os
import random
import threading
import time
from collections.abc import Callable
from functools import partial
from pydoc_data.topics import topics

import xybern
from benchmarks.harness import CHARTER, scratch, table
from benchmarks.samples import KINDS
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


def best(work: Callable[[], object], calls: int, rounds: int = 5) -> float:
    """Microseconds of the calling thread's CPU."""
    times = []
    for _ in range(rounds):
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

        by_size = []
        for label, size in ("1 MB", 1_000_000), ("30 MB", 30_000_000):
            times = (best(partial(tool, value=make(size, random.Random())), 1, rounds=2) for make in KINDS.values())
            by_size.append([label, *(f"{figure / size * 1000:.1f}" for figure in times)])
        table("The same with a large argument (ms a MB)", ["size", *KINDS], by_size)

        def call() -> object:
            return xybern.authorize("block_ip", {"ip": "203.0.113.7"})

        at_once = [[count, in_threads(call, count), asyncio.run(in_tasks(count))] for count in (1, 4, 16, 64)]
        table("Decisions a second, background work included", ["at once", "threads", "tasks"], at_once)
        connection.gate().flusher.stop()  # before its folder goes


if __name__ == "__main__":
    main()
