"""What the steps of a governed LangChain call cost with no gate round them, adding one at a time.

The last line is the real gate, which also follows sessions, hand-offs, nested layers, kills, holds and forks.
"""

import os
import time
from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool

from benchmarks.calls.langchain import sync_call
from benchmarks.harness import scratch, table
from xybern import auto
from xybern.adapters.langchain import _read_run
from xybern.gate.gate import Gate
from xybern.model.names import chain_id, record_id
from xybern.model.record import Finished, content_of, entry_of
from xybern.model.request import Request
from xybern.runtime import connection
from xybern.values.form import snapshot

ROUNDS, CALLS = 150, 100
STEPS = ("read the call", "copy and mask its arguments", "match them", "write the record", "write the outcome")
Run = Callable[..., Any]


def up_to(last: int, bare: Run, gate: Gate) -> Run:
    rules, append = gate.policy, gate.flusher.journal.append

    def run(*args: Any, **kwargs: Any) -> Any:
        call = _read_run(*args, **kwargs)
        if last >= 1:
            arguments, encoded = snapshot(call.arguments)
            action = Request("agent", call.action, arguments, record_id(), time.time(), "session", chain_id())
            content = content_of(action, encoded)
        if last >= 2:
            match = rules.match(action, encoded)
        if last >= 3:
            append(entry_of(action, content, match.verdict, match.rule, match.reason))
        result = bare(*args, **kwargs)
        if last >= 4:
            append(Finished(action.id, "ran", False, action.agent))
        return result

    return run


def microseconds(call: Callable[[], object]) -> float:
    started = time.thread_time()
    for _ in range(CALLS):
        call()
    return (time.thread_time() - started) / CALLS * 1e6


def main() -> None:
    with scratch() as environment:
        os.environ.update(environment)
        bare, call = BaseTool.run, sync_call()
        auto.connect(mode="enforce")
        gate = connection.gate()
        gate.flusher.stop()
        steps = {step: up_to(number, bare, gate) for number, step in enumerate(STEPS)}
        variants = {"bare": bare, **steps, "the gate": BaseTool.run}
        best = dict.fromkeys(variants, float("inf"))
        for _ in range(ROUNDS):
            for name, run in variants.items():
                BaseTool.run = run
                best[name] = min(best[name], microseconds(call))
    alone = best.pop("bare")
    rows = [[name, f"{taken - alone:.1f}", f"{taken / alone - 1:.2f}"] for name, taken in best.items()]
    table(f"Added to a LangChain call of {alone:.0f} µs, step by step (CPU)", ["as far as", "µs", "ratio"], rows)


if __name__ == "__main__":
    main()
