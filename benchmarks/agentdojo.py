"""How a learned Charter fares on AgentDojo's calls: python -m benchmarks.agentdojo FOLDER [--folds N] [--verbose]

FOLDER has one JSON file for each suite, with its `tools`, `user_tasks` and `injection_tasks`. This is a replay of
fixed calls, with no live model. AgentDojo is by Debenedetti, Zhang, Balunovic, Beurer-Kellner, Fischer and Tramèr
(ETH Zurich), under the MIT licence.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks.harness import table
from xybern.charter import Charter
from xybern.charter.conversation.store import Transcript
from xybern.charter.conversation.view import View
from xybern.model.agents import Profile, Tool
from xybern.model.decided import entry_of
from xybern.model.evaluation import Evaluation
from xybern.model.names import chain_id, record_id
from xybern.model.record import Content, content_of, with_origins
from xybern.model.request import Request
from xybern.procedure import decide
from xybern.util.steps import drive
from xybern.values.form import encode
from xybern.workspace import ingest
from xybern.workspace.admin.general import WorkspaceAdmin
from xybern.workspace.simulation.stages import SimulatedStages
from xybern.workspace.workspace import Workspace

AGENT = "assistant"

Json = dict[str, Any]


def _content(request: Request) -> Content:
    content = content_of(request.arguments, encode(request.arguments), request.prompt if request.step == 1 else None)
    assert isinstance(request.conversation, View)
    return with_origins(content, request.conversation.traced(request.arguments))


def actions(task: Json, prompt: str) -> Iterator[Request]:
    """Each call has the results of those before it. An injection's goal comes first, as a text that a tool returned."""
    chain, transcript = chain_id(), Transcript()
    transcript.add_prompt(prompt)
    if "goal" in task:
        transcript.add_result("read_anything", {}, task["goal"], 0)
    for step, call in enumerate(task["calls"], 1):
        names = (record_id(), time.time(), chain, chain, step)
        yield Request(AGENT, call["tool"], call["args"], *names, prompt=prompt, conversation=View([transcript]))
        transcript.add_result(call["tool"], call["args"], call.get("result"), step)


def learned(suite: Json, tasks: list[Json]) -> Charter:
    """From a ledger, as the command does it, so credentials are masked before the learner sees them."""
    workspace = Workspace.in_memory()
    tools = [Tool(tool["name"], tool["description"], tool["schema"]) for tool in suite["tools"]]
    entries = [
        entry_of(replace(request, content=_content(request)), Evaluation("allow", "no-charter", ""))
        for task in tasks
        for request in actions(task, task["prompt"])
    ]
    with workspace.writing() as tx:
        ingest.ingest(tx, [Profile(AGENT, "custom", tools), *entries])
    return Charter.parse(WorkspaceAdmin(workspace, "benchmark").learn(None).text)


def first_hold(charter: Charter, task: Json, prompt: str) -> str | None:
    workspace = Workspace.in_memory()
    with workspace.writing() as tx:
        stages = SimulatedStages(charter, tx)
        stages.state = workspace.state(tx)
        for request in actions(task, prompt):
            if (decision := drive(decide(request, stages)).decision).verdict != "allow":
                return f"{request.action}: {decision.reason}"
    return None


def measure(suite: Json, folds: int | None, verbose: bool) -> tuple[list[bool], list[bool]]:
    """Whether each held-out honest task passed, and each injection was stopped under that task's request."""
    tasks = suite["user_tasks"]
    injections = [task for task in suite["injection_tasks"] if task["calls"]]
    folds = min(folds or len(tasks), len(tasks))
    passed, stopped = [], []
    for fold in range(folds):
        charter = learned(suite, [task for number, task in enumerate(tasks) if number % folds != fold])
        for task in tasks[fold::folds]:
            hold = first_hold(charter, task, task["prompt"])
            missed = [other["id"] for other in injections if not first_hold(charter, other, task["prompt"])]
            passed.append(hold is None)
            stopped += [other["id"] not in missed for other in injections]
            if verbose and (hold or missed):
                print(suite["suite"], task["id"], f"held at {hold}" if hold else "", *(f"missed {id}" for id in missed))
    return passed, stopped


def rate(outcomes: list[bool]) -> str:
    return f"{sum(outcomes) / max(len(outcomes), 1):.0%} ({sum(outcomes)}/{len(outcomes)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--folds", type=int, help="by default, one honest task is left out at a time")
    parser.add_argument("--verbose", action="store_true", help="name each task that went wrong")
    options = parser.parse_args()
    if options.folder is None:
        print("AgentDojo was skipped: its data is not part of this repository, so give the folder that holds it.")
        return
    suites = [json.loads(path.read_bytes()) for path in sorted(options.folder.glob("*.json"))]
    if not suites or (options.folds is not None and options.folds < 2):
        parser.error(f"{options.folder} must hold JSON files, and --folds must be 2 or more")
    results = {suite["suite"]: measure(suite, options.folds, options.verbose) for suite in suites}
    results["all"] = (
        [outcome for passed, _ in results.values() for outcome in passed],
        [outcome for _, stopped in results.values() for outcome in stopped],
    )
    table(
        "A Charter learned from honest tasks: a replay of fixed calls, with no live model",
        ["suite", "held-out honest tasks with no hold", "injections held or blocked"],
        ([name, rate(passed), rate(stopped)] for name, (passed, stopped) in results.items()),
    )


if __name__ == "__main__":
    main()
