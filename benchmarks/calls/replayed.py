"""LangChain tools that take recorded calls in turn, and give their recorded results. BENCH_CALLS names the file."""

import json
import os
from itertools import cycle
from pathlib import Path
from typing import Any

from langchain_core.tools import StructuredTool
from pydantic import create_model


def sync_call() -> Any:
    calls = json.loads(Path(os.environ["BENCH_CALLS"]).read_bytes())
    result = None

    def body(**arguments: object) -> object:
        return result

    tools = {}
    for call in calls:
        fields = {name: (type(value), ...) for name, value in call["args"].items()}
        if (key := (call["tool"], *fields.items())) not in tools:
            schema = create_model(call["tool"], **fields)
            tools[key] = StructuredTool(name=call["tool"], description="A tool", func=body, args_schema=schema)
        call["invoke"] = tools[key].invoke
    waiting = cycle(calls)

    def call_next() -> object:
        nonlocal result
        call = next(waiting)
        result = call.get("result")
        return call["invoke"](call["args"])

    return call_next
