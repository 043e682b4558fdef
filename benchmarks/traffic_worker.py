"""One variant for benchmarks.traffic. It imports nothing of ours but `auto`, so a peer's environment can run it.

Each line of its input is `burst FILE` or `run FILE`. It makes the calls in that file through LangChain, and prints what
one cost its thread or, in a run, the whole process.
"""

import json
import runpy
import sys
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

RUN_SECONDS = 0.5

settle = runpy.run_path(str(Path(__file__).with_name("overhead_worker.py")))["settle"]
result: object = None


def body(**arguments: object) -> object:
    return result


@lru_cache(maxsize=1)
def calls_in(path: str) -> list[tuple[Callable[[Any], object], Any, object]]:
    from langchain_core.tools import StructuredTool
    from pydantic import create_model

    tools, calls = {}, []
    for call in json.loads(Path(path).read_bytes()):
        fields = {name: (type(value), ...) for name, value in call["args"].items()}
        if (key := (call["tool"], *fields.items())) not in tools:
            schema = create_model(call["tool"], **fields)
            tools[key] = StructuredTool(name=call["tool"], description="A tool", func=body, args_schema=schema)
        calls.append((tools[key].invoke, call["args"], call.get("result")))
    return calls


def make_calls(path: str) -> int:
    global result
    for invoke, arguments, recorded in calls_in(path):
        result = recorded
        invoke(arguments)
    return len(calls_in(path))


def burst(path: str) -> float:
    started = time.thread_time()
    count = make_calls(path)
    return (time.thread_time() - started) / count


def run(path: str) -> float:
    settle()
    count, started, end = 0, time.process_time(), time.monotonic() + RUN_SECONDS
    while time.monotonic() < end:
        count += make_calls(path)
    settle()
    return (time.process_time() - started) / count


def main(variant: str) -> None:
    if variant != "bare":
        from xybern import auto

        auto.connect(mode=variant)
    for line in sys.stdin:
        question, path = line.strip().split(maxsplit=1)
        print("answer", (burst if question == "burst" else run)(path) * 1e6, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
