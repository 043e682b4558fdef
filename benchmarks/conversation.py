"""What following a conversation adds to a call: for each kB of result, and for each decision that reads it."""

import json
import os
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import run, scratch, table

START = "charter: 1\ndefault: allow\nrules:\n  - action: pay\n    then: block\n    "
CHARTERS = {
    "none of it": "unless: {args.account: {like: 'DE*'}}",
    "from": "unless: {args.account: {from: lookup}}",
    "from_text": "when: {args.account: {from_text: read}}",
    "where": "unless: {returned.lookup: {where: {account: {is: {ref: args.account}}}}}",
}
KB = 20
PROSE = ("The quarterly figures are attached, and the meeting has moved to Thursday. " * 14)[:1000]
RECORDS = [{"id": number, "name": f"Supplier {number}", "note": PROSE[:160]} for number in range(5 * KB)]
CALLS, ROUNDS = 100, 30


def microseconds(call: Callable[[int], object], before: Callable[[], object] = lambda: None) -> float:
    """Give the CPU time of one call, in the best of several conversations."""
    import xybern

    rounds = []
    for _ in range(ROUNDS):
        with xybern.session(prompt="Pay this week's invoices"):
            before()
            began = time.thread_time()
            for number in range(CALLS):
                call(number)
            rounds.append(time.thread_time() - began)
    return min(rounds) / CALLS * 1e6


def measure() -> list[float]:
    import xybern
    from xybern import auto

    auto.connect(mode="enforce")
    results = {"empty": "", "text": PROSE * KB, "records": RECORDS}
    read = xybern.protected("read")(lambda kind, page: results[kind])
    lookup = xybern.protected("lookup")(lambda name: {"name": name, "account": "DE89370400440532013000"})
    pay = xybern.protected("pay")(lambda account: None)

    def converse() -> None:
        for page in range(10):
            read("text" if page == 0 else "empty", page)
        lookup("Acme")

    empty, text, records = (microseconds(lambda page, kind=kind: read(kind, page)) for kind in results)
    decision = microseconds(lambda _: pay("DE89370400440532013000"), converse)
    tracemalloc.start()
    with xybern.session(prompt="Read it all"):
        for page in range(5000):
            read("text", page)
    return [empty, (text - empty) / KB, (records - empty) / KB, decision, tracemalloc.get_traced_memory()[1] / 1e6]


def main() -> None:
    rows = []
    for name, condition in CHARTERS.items():
        with scratch() as environment:
            Path(environment["XYBERN_CHARTER"]).write_text(START + condition + os.linesep)
            figures = json.loads(run(environment, __spec__.name, "measure")[0])
        rows.append([name, *(f"{figure:.1f}" for figure in figures)])
    headings = ["The Charter reads", "a call, µs", "text, µs/kB", "objects, µs/kB", "a judged call, µs", "peak MB"]
    table("Following a conversation (the peak is over 100 MB of results)", headings, rows)


if __name__ == "__main__":
    print(json.dumps(measure())) if sys.argv[1:] else main()
