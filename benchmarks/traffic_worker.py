"""One variant for benchmarks.traffic. It imports nothing of ours but `auto`, so a peer's environment can run it.

Each line of its input names a file of calls. It makes them all through LangChain, and prints what one cost.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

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


def main(variant: str) -> None:
    global result
    if variant != "bare":
        from xybern import auto

        auto.connect(mode=variant)
    for line in sys.stdin:
        calls, started = calls_in(line.strip()), time.thread_time()
        for invoke, arguments, recorded in calls:
            result = recorded
            invoke(arguments)
        print("answer", (time.thread_time() - started) / len(calls) * 1e6, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
