"""One variant for benchmarks.overhead. It imports nothing of ours but `auto`, so a peer's environment can run it."""

import asyncio
import runpy
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

BURST_SECONDS, RUN_SECONDS = 0.04, 1.0


def foreground_cpu() -> float:
    """Of the threads that a call waits for: the main one, and those of a framework's own pool."""
    waited_for = [thread.ident for thread in threading.enumerate() if not thread.daemon or "AnyIO" in thread.name]
    return sum(time.clock_gettime(time.pthread_getcpuclockid(ident)) for ident in waited_for)


def settle() -> None:
    """Wait until background work is done."""
    before = -1.0
    while (now := time.process_time()) - before > 0.002:
        before = now
        time.sleep(0.3)


def call_for(framework: str, way: str, variant: str) -> Callable[[], Any]:
    if variant not in ("bare", "observe", "enforce"):
        return runpy.run_path(str(Path(__file__).with_name("guards.py")))["guarded_call"](variant)
    if variant != "bare":
        from xybern import auto

        auto.connect(mode=variant)
    return runpy.run_path(str(Path(__file__).with_name("calls") / f"{framework}.py"))[f"{way}_call"]()


def main(framework: str, way: str, variant: str) -> None:
    call, loop = call_for(framework, way, variant), asyncio.new_event_loop()

    async def repeat(seconds: float) -> int:
        calls, end = 0, time.monotonic() + seconds
        while time.monotonic() < end:
            await call()
            calls += 1
        return calls

    def run_for(seconds: float) -> int:
        if way == "async":
            return loop.run_until_complete(repeat(seconds))
        calls, end = 0, time.monotonic() + seconds
        while time.monotonic() < end:
            call()
            calls += 1
        return calls

    run_for(0.3)
    for question in sys.stdin:
        if question.strip() == "burst":
            before = foreground_cpu()
            calls = run_for(BURST_SECONDS)
            seconds = foreground_cpu() - before
        else:
            settle()
            before = time.process_time()
            calls = run_for(RUN_SECONDS)
            settle()
            seconds = time.process_time() - before
        print("answer", seconds / calls * 1e6, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
